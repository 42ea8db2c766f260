"""What RViz and Foxglove draw."""

import math
from collections.abc import Iterator, Sequence

from hearwhere.edge.ros.geometry import Fields, pose, stamp, vector
from hearwhere.edge.speech import is_noise

_ARROW, _SPHERE, _CYLINDER, _SPHERE_LIST, _TEXT = 0, 2, 3, 7, 9
_DELETE_ALL = 3
_LIFETIME = stamp(0.5)  # so that nothing is left standing if the lines stop
_ARROW_M = 1.0
_OUTSIDE_ELLIPSE = 0.05
_COLOURS = ((0.12, 0.47, 0.71), (1.0, 0.5, 0.05), (0.17, 0.63, 0.17), (0.84, 0.15, 0.16))


def source_markers(
    header: Fields, source: Fields, seat: int, origin: Sequence[float], is_speaker: bool
) -> Iterator[Fields]:
    """A bearing from `origin` and its mirror, or a position with its 95% ellipse; and the id."""
    strength = 1.0 if source["active"] else 0.3

    def marker(name: str, kind: int, where: Fields, size: Fields, opacity: float = 1.0) -> Fields:
        colour = _colour(*_COLOURS[seat], strength * opacity)
        return _marker(header, name, seat, kind, where, size, colour) | {"lifetime": _LIFETIME}

    azimuth = math.radians(source["azimuth_deg"])
    elevation = math.radians(source["elevation_deg"] or 0.0)
    shaft = vector(_ARROW_M, 0.04, 0.04)
    yield marker("bearing", _ARROW, pose(origin, azimuth, elevation), shaft)
    if source["mirror_deg"] is not None:
        mirror = pose(origin, math.radians(source["mirror_deg"]), elevation)
        yield marker("mirror", _ARROW, mirror, shaft, 0.35)
    if source["position"] and source["covariance"]:
        x, y, z = source["position"]
        (xx, xy), (_, yy) = source["covariance"]
        mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        scale = -2 * math.log(_OUTSIDE_ELLIPSE)
        length, width = (2 * math.sqrt(scale * max(mean + s, 1e-6)) for s in (spread, -spread))
        along = pose((x, y, z), math.atan2(2 * xy, xx - yy) / 2)
        yield marker("position", _SPHERE, pose((x, y, z)), vector(0.15, 0.15, 0.15))
        yield marker("ellipse", _CYLINDER, along, vector(length, width, 0.01), 0.35)
    else:
        level = _ARROW_M * math.cos(elevation)
        x, y = origin[0] + level * math.cos(azimuth), origin[1] + level * math.sin(azimuth)
        z = origin[2] + _ARROW_M * math.sin(elevation)
    label = marker("id", _TEXT, pose((x, y, z + 0.25)), vector(0, 0, 0.2))
    no_voice = is_noise(source.get("speech"))
    yield label | {"text": f"{source['id']}{':speaker' * is_speaker}{':noise' * no_voice}"}


def microphone_marker(header: Fields, mics: Sequence[Sequence[float]]) -> Fields:
    """A dot for each, which moves with the header's frame."""
    size, colour = vector(0.015, 0.015, 0.015), _colour(0.0, 0.75, 1.0, 1.0)
    dots = _marker(header, "microphones", 0, _SPHERE_LIST, pose((0, 0, 0)), size, colour)
    return dots | {"points": [vector(*mic) for mic in mics], "frame_locked": True}


def eraser(header: Fields) -> Fields:
    """Removes every marker that its topic has shown."""
    return {"header": header, "action": _DELETE_ALL, "pose": pose((0, 0, 0))}


def _marker(
    header: Fields, name: str, id_: int, kind: int, where: Fields, size: Fields, colour: Fields
) -> Fields:
    return {
        "header": header,
        "ns": name,
        "id": id_,
        "type": kind,
        "pose": where,
        "scale": size,
        "color": colour,
    }


def _colour(red: float, green: float, blue: float, opacity: float) -> Fields:
    return {"r": red, "g": green, "b": blue, "a": opacity}
