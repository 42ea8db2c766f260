"""Finding copied, inverted, late and swapped channels from the sound that an array hears."""
