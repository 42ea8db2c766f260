"""Drafting a rig from an ODAS configuration, in ODAS's own axes."""

from pathlib import Path
from typing import Any

import numpy as np

from hearwhere.edge.capture.cards import parse_address
from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.checks import CLOSEST_M
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.shape import distances, principal_axes
from hearwhere.edge.setup.draft import ArrayDraft, Draft
from hearwhere.edge.setup.odas_file import Cone, Interface, Microphone, OdasConfig, read_odas
from hearwhere.edge.setup.survey import all_boards, survey

_FORMATS = {16: "S16_LE", 24: "S24_LE", 32: "S32_LE"}
_SAME_PLACE_M = 0.0006
_ONE_SIDE_DEG = 150  # a narrower mask would hide a line's mirror image too


def draft_from_odas(path: Path, device: str | None = None) -> Draft:
    """One array with the file's microphones, channels, format and blind sectors."""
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
    turn = _turn(axes, spreads, filters, list(mics.values()))
    if turn:
        places = places * ([1, -1, -1] if "roll_deg" in turn else [-1, -1, 1]) + 0.0
        notes.append("It is turned over, so that its front is the side that ODAS searched.")
    if board := _same_board(list(mics), places, config.raw.nChannels):
        table["board"] = board
        notes += filter(None, [all_boards()[board].caution])
    else:
        table |= {"mics": places.tolist(), "channels": list(mics)}
        table |= {"device_channels": config.raw.nChannels, "rate": config.raw.fS}
        table |= {"format": _FORMATS[config.raw.nBits]} if config.raw.nBits in _FORMATS else {}
    table |= {"position": [0.0, 0.0, 0.0], "yaw_deg": 0.0, **turn}

    masks = _blind_sectors(filters, list(mics.values()))
    if spreads[1] == 0 and any((end - start) % 360 < _ONE_SIDE_DEG for start, end in masks):
        notes.append(f"ODAS ignored the azimuths {masks}. Add an [area] if you still want that.")
        masks = []
    speed = general.speedofsound.mu if general.speedofsound else None
    return Draft(str(path), [ArrayDraft(table, notes)], speed, masks)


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


def _turn(
    axes: Floats, spreads: Floats, filters: list[Cone], mics: list[Microphone]
) -> dict[str, float]:
    """The half turn, if any, that makes a line or a flat board face where ODAS listened."""
    front = axes[1] if spreads[1] == 0 else axes[2]
    ahead, behind = _heard(np.array([front, -front]), filters, mics)
    if spreads[2] > 0 or ahead or not behind:
        return {}
    return {"roll_deg" if abs(front[2]) > 0.1 else "yaw_deg": 180.0}


def _blind_sectors(filters: list[Cone], mics: list[Microphone]) -> list[list[int]]:
    azimuths, elevations = np.meshgrid(np.radians(np.arange(360)), np.radians([-30, 0, 30]))
    level = np.cos(elevations)
    directions = np.dstack([level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)])
    heard = _heard(directions, filters, mics).any(axis=0)
    starts, ends = (np.flatnonzero(~heard & np.roll(heard, step)) for step in (1, -1))
    return [[int(start), int(min(ends, key=lambda end: (end - start) % 360))] for start in starts]


def _heard(directions: Floats, filters: list[Cone], mics: list[Microphone]) -> Bools:
    """Whether all filters and two microphones pass each of (..., 3) directions at half gain."""

    def inside(cone: Cone) -> Bools:
        least = np.cos(np.radians(min(sum(cone.angle) / 2, 180))) * np.linalg.norm(cone.direction)
        return np.asarray(directions @ cone.direction >= least - 1e-9)

    by_pair = np.sum([inside(mic) for mic in mics], axis=0) >= 2
    return np.asarray(np.all([by_pair, *map(inside, filters)], axis=0))
