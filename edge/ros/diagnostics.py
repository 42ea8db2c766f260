"""A line's health as DiagnosticStatus messages."""

from collections.abc import Sequence

from hearwhere.edge.ros.geometry import Fields

# rclpy would take the number 1 for a length, and report a warning as one zero byte: OK.
OK, WARN, ERROR = b"\x00", b"\x01", b"\x02"


def status(name: str, level: bytes, message: str, values: Fields | None = None) -> Fields:
    """A DiagnosticStatus."""
    return {
        "level": level,
        "name": f"hearwhere: {_text(name)}",
        "message": _text(message),
        "hardware_id": "hearwhere",
        "values": [{"key": _text(k), "value": _text(v)} for k, v in (values or {}).items()],
    }


def daemon_status(health: Fields, lately_dropped: bool) -> Fields:
    """Its counts are since the start, so only a recent rise is a warning."""
    level, message = OK, "Listening"
    if lost := health.get("lost_devices"):
        level, message = ERROR, f"No audio from {_text(lost)}"
    elif health.get("stale_poses"):
        level, message = WARN, "Odometry has stopped"
    elif lately_dropped:
        level, message = WARN, "Audio was dropped"
    elif failing := health.get("failing_outputs"):
        level, message = WARN, f"Cannot write to {_text(failing)}"
    return status("daemon", level, message, {k: v for k, v in health.items() if v is not None})


def array_status(name: str, faults: dict[str, str]) -> Fields:
    """`faults` says why each microphone is left out."""
    values = {f"microphone {mic}": fault for mic, fault in faults.items()}
    message = ", ".join(f"{mic} is {fault}" for mic, fault in values.items())
    return status(
        f"array {name}", WARN if faults else OK, message or "All microphones work", values
    )


def _text(value: object) -> str:
    """A ROS string ends at a NUL."""
    words: Sequence[object] = value if isinstance(value, list) else [value]
    return ", ".join(map(str, words)).replace("\0", "\N{REPLACEMENT CHARACTER}")
