"""From measurements to values with deviations. Nothing here touches a file or a device."""
