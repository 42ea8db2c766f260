"""Drafting a rig from an ODAS configuration, in ODAS's own axes."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from hearwhere.edge.capture.cards import parse_address
from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.checks import CLOSEST_M
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.shape import distances, principal_axes
from hearwhere.edge.seats import SEATS
from hearwhere.edge.setup.draft import ArrayDraft, Draft
from hearwhere.edge.setup.odas_file import (
    Cone,
    Interface,
    Microphone,
    OdasConfig,
    Raw,
    Target,
    read_odas,
)
from hearwhere.edge.setup.survey import all_boards, survey

_FORMATS = {16: "S16_LE", 24: "S24_LE", 32: "S32_LE"}
_NEAR_LEVEL = 0.5  # the sine of an elevation
_SAME_PLACE_M = 0.0006
_LINE_SLIVER_DEG = 30  # a line resolves nothing narrower at its ends
_ONE_SIDE_DEG = 150  # a narrower mask would hide a line's mirror image too


def draft_from_odas(path: Path, device: str | None = None) -> Draft:
    """One array with the file's microphones, channels, format, blind sectors and fixed targets."""
    config = read_odas(path)
    notes = [f"From ODAS's {path.name}. Its thresholds and tracker settings are not needed."]
    mics = _usable_mics(config, path, notes)
    places = np.array([mic.mu for mic in mics.values()])
    general = config.general
    filters = [*general.spatialfilters, *filter(None, [general.spatialfilter])]

    table: dict[str, Any] = {"name": "array1"}
    if device := device or _device(config.raw.interface, notes):
        table["device"] = device
    axes, spreads = principal_axes(places, np.eye(3))
    heard = _heard(filters, list(mics.values()))
    turn = _turn(axes, spreads, heard)
    if turn:
        places = places * ([1, -1, -1] if "roll_deg" in turn else [-1, -1, 1]) + 0.0
        notes.append("It is turned over, so that its front is the side that ODAS searched.")
    if board := _same_board(list(mics), places, config.raw.nChannels):
        table["board"] = board
        notes += filter(None, [all_boards()[board].caution])
    else:
        table |= {"mics": places.tolist(), "channels": list(mics)}
        table["device_channels"] = config.raw.nChannels
    table |= _stream(config.raw, notes)
    table |= {"position": [0.0, 0.0, 0.0], "yaw_deg": 0.0, **turn}

    if not len(heard):
        notes.append("ODAS's spatial filters let no direction pass, so they are left out.")
    elif np.abs(heard[:, 2]).min() > _NEAR_LEVEL:
        notes.append("ODAS ignored level sounds. Masks have no elevation, so those are heard now.")
    masks = _line_masks(heard, axes, notes) if spreads[1] == 0 else _blind_sectors(heard)
    speed = general.speedofsound.mu if general.speedofsound else None
    beams = [_beam(target) for target in config.sst.target[:SEATS]]
    if len(config.sst.target) > SEATS:
        notes.append(f"Only the first {SEATS} of ODAS's fixed targets have become beams.")
    return Draft(str(path), [ArrayDraft(table, notes)], speed, masks, beams)


def _beam(target: Target) -> dict[str, Any]:
    elevation = math.atan2(target.z, math.hypot(target.x, target.y))
    return {
        "name": re.sub(r"[^\w. -]", "_", target.tag, flags=re.ASCII)[:64] or "target",
        "azimuth_deg": round(math.degrees(math.atan2(target.y, target.x)), 1),
        "elevation_deg": round(math.degrees(elevation), 1),
    }


def _usable_mics(config: OdasConfig, path: Path, notes: list[str]) -> dict[int, Microphone]:
    """By channel, from 0."""
    numbers, mics = config.mapping.map, config.general.mics
    if len(numbers) != len(mics) or len(set(numbers)) < len(numbers):
        raise InputError(
            f"{path}: mapping.map is {numbers}, but general.mics has {len(mics)} microphones. "
            "Give each its own channel."
        )
    if max(numbers) > config.raw.nChannels:
        raise InputError(
            f"{path}: mapping.map uses channel {max(numbers)}, but raw.nChannels is "
            f"{config.raw.nChannels}. Correct one of them."
        )
    shared = (distances(np.array([mic.mu for mic in mics])) < CLOSEST_M).sum(axis=1) > 1
    if (~shared).sum() < 2:
        raise InputError(f"{path}: general.mics coincide. Give each its own mu, in metres.")
    if shared.any():
        notes.append(
            f"ODAS's channels {np.array(numbers)[shared].tolist()} (from 1) share a place, which "
            "cannot be right, so they are left out."
        )
    return {n - 1: mic for n, mic, out in zip(numbers, mics, shared, strict=True) if not out}


def _device(interface: Interface, notes: list[str]) -> str | None:
    names = {"soundcard": f"hw:{interface.card},{interface.device}"}
    name = (names | {"soundcard_name": interface.devicename}).get(interface.type)
    if not name:
        notes.append(f"ODAS's input was of type {interface.type}: add a device, or use --input.")
        return None
    address = parse_address(name)
    if address is None or not (address.card or "").isdigit():
        return name
    for found in survey():
        if address.find([found.card]):
            notes.append(f"ODAS's card {address.card} is {found.title} just now.")
            return found.name_for(address.pcm)
    notes.append(
        f"There is no card {address.card} here, and card numbers change between boots: take "
        "the device's name from `edge-localize devices`."
    )
    return name


def _same_board(channels: list[int], places: Floats, width: int) -> str | None:
    """The profile with these microphones, which also knows its playback channel and rotation."""
    for name, board in all_boards().items():
        if board.device_channels == width and sorted(board.channels or []) == sorted(channels):
            known = build_rig({"array": [{"board": name}]})
            offsets = known.mics[np.argsort(known.columns)] - places[np.argsort(channels)]
            if np.abs(offsets).max() < _SAME_PLACE_M:
                return name
    return None


def _stream(raw: Raw, notes: list[str]) -> dict[str, Any]:
    """The rate and format, which a profile may leave open, and a headerless recording needs."""
    if raw.nBits not in _FORMATS:
        notes.append(f"There is no format with ODAS's {raw.nBits} bits, so the device's is used.")
        return {"rate": raw.fS}
    packed = raw.nBits == 24 and raw.interface.type == "file"  # ODAS reads three bytes a sample
    return {"rate": raw.fS, "format": "S24_3LE" if packed else _FORMATS[raw.nBits]}


def _turn(axes: Floats, spreads: Floats, heard: Floats) -> dict[str, float]:
    """The half turn, if any, that makes a line or a flat board face where ODAS listened."""
    front = axes[1] if spreads[1] == 0 else axes[2]
    areas, sides = np.hypot(heard[:, 0], heard[:, 1]), heard @ front
    if spreads[2] > 0 or areas[sides > 0].sum() >= 0.5 * areas[sides < 0].sum():
        return {}
    return {"roll_deg" if abs(front[2]) > 0.1 else "yaw_deg": 180.0}


def _line_masks(heard: Floats, axes: Floats, notes: list[str]) -> list[list[int]]:
    """A line measures only a direction's cone, and reports the level direction on it."""
    along = heard @ axes[0]
    across = np.copysign(np.sqrt(np.maximum(1 - along**2, 0)), heard @ axes[1])
    level, mirrored = (np.c_[along, side * across] @ axes[:2] for side in (1, -1))

    def wide_sectors(directions: Floats) -> list[list[int]]:
        return [mask for mask in _blind_sectors(directions) if _width(mask) >= _LINE_SLIVER_DEG]

    masks = wide_sectors(level)
    if all(_width(mask) >= _ONE_SIDE_DEG for mask in masks):
        return masks
    if (on_both_sides := wide_sectors(np.vstack([level, mirrored]))) != masks:
        notes.append(f"ODAS ignored the azimuths {masks}. Add an [area] if you still want that.")
    return on_both_sides


def _width(mask: list[int]) -> int:
    return (mask[1] - mask[0]) % 360


def _blind_sectors(directions: Floats) -> list[list[int]]:
    """The azimuths at which nothing is heard, at any elevation."""
    azimuths = np.degrees(np.arctan2(directions[:, 1], directions[:, 0])).round() % 360
    heard = np.isin(np.arange(360), azimuths)
    starts, ends = (np.flatnonzero(~heard & np.roll(heard, step)) for step in (1, -1))
    return [[int(start), int(min(ends, key=lambda end: (end - start) % 360))] for start in starts]


def _heard(filters: list[Cone], mics: list[Microphone]) -> Floats:
    """Of (direction, 3) a degree apart, those that all filters and two microphones pass by half."""
    azimuths, elevations = np.radians(np.mgrid[0:360, -89.5:90]).reshape(2, -1)
    level = np.cos(elevations)
    directions = np.c_[level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)]

    def inside(cone: Cone) -> Bools:
        least = np.cos(np.radians(min(sum(cone.angle) / 2, 180))) * np.linalg.norm(cone.direction)
        return np.asarray(directions @ cone.direction >= least - 1e-9)

    by_pair = np.sum([inside(mic) for mic in mics], axis=0) >= 2
    return np.asarray(directions[np.all([by_pair, *map(inside, filters)], axis=0)])
