"""From a rig file to a `Rig`."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError, naming
from hearwhere.edge.rig.boards import load_board
from hearwhere.edge.rig.checks import (
    check_angles,
    check_beam,
    check_geometry,
    check_lone_microphones,
    check_mask,
)
from hearwhere.edge.rig.model import Array, Beam, Device, Rig, Slots
from hearwhere.edge.rig.schema import (
    MAX_CHANNELS,
    RIG_VERSION,
    ArrayKeys,
    BeamKeys,
    BoardKeys,
    HardwareKeys,
    RigKeys,
    read_toml,
    validate,
)


def load_rig(path: str | os.PathLike[str]) -> Rig:
    """Read and check a rig file."""
    return build_rig(read_toml(Path(path)), str(path))


def build_rig(tables: dict[str, Any], origin: str = "rig") -> Rig:
    """Check the tables of a rig file. Messages name `origin`."""
    version = tables.get("version", RIG_VERSION)
    if isinstance(version, int) and version != RIG_VERSION:
        raise InputError(
            f"{origin}: version is {version}, but this hearwhere reads version {RIG_VERSION}. "
            "Correct it, or upgrade hearwhere."
        )
    with naming(origin):
        check_lone_microphones(tables.get("array"))
    keys = validate(RigKeys, tables, origin)
    with naming(origin):
        rig = _assemble(keys, origin)
        check_geometry(rig)
    return rig


def speed_of_sound(temperature_c: float) -> float:
    """In dry air, m/s."""
    return 331.3 * math.sqrt(1 + temperature_c / 273.15)


def rotation(yaw_deg: float, pitch_deg: float = 0.0, roll_deg: float = 0.0) -> Floats:
    """Roll about x, then pitch about y, then yaw about z, all fixed axes, as in ROS."""
    angles = np.radians([yaw_deg, pitch_deg, roll_deg])
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
    yaw = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    pitch = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    return np.asarray(yaw @ pitch @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]]))


def _assemble(keys: RigKeys, origin: str) -> Rig:
    if keys.speed_of_sound is not None and keys.temperature_c is not None:
        raise InputError("speed_of_sound and temperature_c are both given. Keep one.")
    tables = [_with_board(table, index) for index, table in enumerate(keys.array)]
    for table in tables:
        check_angles(table)
    for mask in keys.mask:
        check_mask(mask)
    names = [table.name for table in tables]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two arrays have the name {name!r}. Rename one.")

    devices: list[Device] = []
    arrays: dict[str | None, Array] = {}
    playback: set[int] = set()
    for index, name in enumerate(dict.fromkeys(table.device for table in tables)):
        sharing = [table for table in tables if table.device == name]
        channels = _channels(sharing)
        device = _device(sharing, channels, sum(device.width for device in devices))
        devices.append(device)
        for table, own in zip(sharing, channels, strict=True):
            arrays[table.name] = _array(table, index, [device.first_column + c for c in own])
            if table.playback_channel is not None:
                playback.add(device.first_column + table.playback_channel)
    temperature_c = 20.0 if keys.temperature_c is None else keys.temperature_c
    return Rig(
        origin=origin,
        arrays=tuple(arrays[name] for name in names),
        devices=tuple(devices),
        speed_of_sound=keys.speed_of_sound or speed_of_sound(temperature_c),
        area_x=keys.area.x,
        area_y=keys.area.y,
        area_z=keys.area.z,
        masks_deg=tuple(mask.azimuth_deg for mask in keys.mask),
        playback_columns=tuple(sorted(playback)),
        beams=tuple(_beam(table, index) for index, table in enumerate(keys.beam)),
    )


def _beam(table: BeamKeys, index: int) -> Beam:
    check_beam(table)
    x, y, z = rotation(table.azimuth_deg, -table.elevation_deg)[:, 0].tolist()
    return Beam(table.name or f"beam{index + 1}", (x, y, z))


def _with_board(table: ArrayKeys, index: int) -> ArrayKeys:
    """The table with a name, and its board's keys wherever it has none of its own."""
    filled: dict[str, Any] = {"name": table.name or f"array{index + 1}"}
    if table.mics is not None and table.ula is not None:
        raise InputError(f"array {filled['name']!r} has both mics and ula. Keep one.")
    if table.board is not None:
        with naming(f"array {filled['name']!r}"):
            board, given = load_board(table.board), set(table.model_fields_set)
        given |= {"mics", "ula"} if given & {"mics", "ula"} else set()
        filled |= {key: getattr(board, key) for key in HardwareKeys.model_fields.keys() - given}
        if board.rotates and table.channels and filled.get("playback_channel") is not None:
            offset = _numbering_offset(board, table.channels) or 0
            filled["playback_channel"] += offset
            filled["playback_channel"] %= board.device_channels or MAX_CHANNELS
        if table.channels is not None and filled.get("playback_channel") in table.channels:
            filled["playback_channel"] = None
    elif table.mics is None and table.ula is None:
        raise InputError(f"array {filled['name']!r} has no microphones. Give mics, ula or board.")
    return table.model_copy(update=filled)


def _local_mics(table: HardwareKeys) -> Floats:
    if table.ula is None:
        return np.array(table.mics, dtype=np.float64)
    steps = np.arange(table.ula.count) - (table.ula.count - 1) / 2
    return np.outer(steps, [0, table.ula.spacing, 0])


def _channels(sharing: list[ArrayKeys]) -> list[list[int]]:
    """Each array's channels on their common device; those that name none take the free ones."""
    named = [channel for table in sharing for channel in table.channels or []]
    named += {table.playback_channel for table in sharing if table.playback_channel is not None}
    for channel in named:
        if named.count(channel) > 1:
            raise InputError(
                f"channels: channel {channel} of {sharing[0].device or 'the device'} is used "
                "twice. Give each microphone its own channel, or each board its own device."
            )
    free = (channel for channel in range(1 << 10) if channel not in named)
    return [
        [next(free) for _ in _local_mics(table)] if table.channels is None else table.channels
        for table in sharing
    ]


def _device(sharing: list[ArrayKeys], channels: list[list[int]], first_column: int) -> Device:
    label = sharing[0].device or "the device"

    def agreed(key: str) -> Any:
        values = {getattr(table, key) for table in sharing} - {None}
        if len(values) > 1:
            raise InputError(f"the arrays on {label} differ in {key}: {sorted(values)}. Use one.")
        return next(iter(values), None)

    used = [channel for own in channels for channel in own]
    highest = max(used + [table.playback_channel or 0 for table in sharing])
    width = agreed("device_channels") or highest + 1
    if highest >= width:
        raise InputError(
            f"channel {highest} is used, but {label} has {width} channels (0-{width - 1}). "
            "Channels count from 0; correct channels or device_channels."
        )
    rate_hz, mixer = agreed("rate"), {}
    for table in sharing:
        for control, value in (table.mixer or {}).items():
            filled = value.replace("{channels}", str(width))
            mixer[control] = filled.replace("{rate}", str(rate_hz or RATE_HZ))
    board = next((load_board(table.board) for table in sharing if table.board), None)
    return Device(
        name=sharing[0].device,
        width=width,
        first_column=first_column,
        rate_hz=rate_hz,
        format=agreed("format"),
        mixer=tuple(mixer.items()),
        slots=_slots(board, width, used, sharing[0].device) if agreed("rotates") else None,
        firmware=board.firmware if board else "",
        caution=board.caution if board else "",
    )


def _numbering_offset(board: BoardKeys, used: list[int]) -> int | None:
    """How far the rig's channel numbers are rotated from the profile's; None if that is unclear.

    Users count the channels of a rotating board as they once saw them arrive.
    """
    own = board.channels or range(len(_local_mics(board)))
    width = board.device_channels or MAX_CHANNELS
    fitting = [n for n in range(width) if all((channel - n) % width in own for channel in used)]
    return fitting[0] if len(fitting) == 1 or 0 in fitting else None


def _slots(board: BoardKeys | None, width: int, used: list[int], name: str | None) -> Slots | None:
    """From the profile, since the rig may use only some of the microphones."""
    label = name or "the device"
    if board is not None and board.device_channels not in (None, width):
        return None  # another driver, or a recording of the microphones alone
    places = [] if board is None else _local_mics(board).tolist()
    channels = (board and board.channels) or range(len(places))
    highest = max([*channels, *board.empty_channels]) if board else width
    if board is None or highest >= width or not len(places) == len(channels) < width:
        raise InputError(
            f"the rotation of {label} cannot be undone. That needs a board whose profile has "
            "more device_channels than microphones, and counts channels from 0; otherwise "
            "set rotates = false."
        )
    if (offset := _numbering_offset(board, used)) is None and name is not None:
        raise InputError(
            f"the channels of {label} rotate, and {used} do not say which microphones are meant. "
            f"Count them as the profile does, {list(channels)}, or set rotates = false."
        )
    empty = tuple(board.empty_channels)
    return Slots(tuple(channels), tuple(map(tuple, places)), empty, offset or 0)


def _array(table: ArrayKeys, device: int, columns: list[int]) -> Array:
    mics = _local_mics(table)
    lists = {"channels": columns, "gains_db": table.gains_db, "delays_us": table.delays_us}
    for key, values in lists.items():
        if values is not None and len(values) != len(mics):
            raise InputError(
                f"array {table.name!r}: {key} has {len(values)} entries for {len(mics)} "
                "microphones. Give one for each."
            )
    if max(table.inverted, default=0) >= len(mics):
        raise InputError(
            f"array {table.name!r}: inverted is {table.inverted}, but its microphones are "
            f"0-{len(mics) - 1}. Count them from 0, in the order of mics."
        )
    return Array(
        name=str(table.name),
        device=device,
        columns=np.array(columns),
        local_mics=mics,
        position=np.array(table.position),
        rig_from_array=rotation(table.yaw_deg, table.pitch_deg, table.roll_deg),
        gains_db=np.array(table.gains_db or np.zeros(len(mics))),
        delays_us=np.array(table.delays_us or np.zeros(len(mics))),
        signs=np.where(np.isin(np.arange(len(mics)), table.inverted), -1.0, 1.0),
        position_std_m=table.position_std_m,
        yaw_std=float(np.radians(table.yaw_std_deg)),
    )
