"""Geometry that is well-formed but cannot be what the user meant."""

import math
from typing import Any

import numpy as np

from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.radians import plain_radians
from hearwhere.edge.rig.schema import MAX_MICS, ArrayKeys, BeamKeys, MaskKeys
from hearwhere.edge.rig.shape import distances, principal_axes

CLOSEST_M = 0.003
_WIDEST_SUBARRAY_M = 0.9  # a wider pair's delay would be a third of a frame
_WIDEST_ARRAY_M = 12.0
_FARTHEST_M = 100.0
_HIGHEST_M = 20.0
_NARROWEST_MASK_DEG = 2.0
_UNITS = "Lengths are in metres: 26 mm is 0.026."


def check_lone_microphones(arrays: Any) -> None:
    """Refuse an `[[array]]` for each microphone. `arrays` has not been validated yet."""
    for index, table in enumerate(arrays if isinstance(arrays, list) else []):
        match table:
            case {"mics": [_] | [int() | float(), int() | float(), int() | float()]} | {
                "ula": {"count": 1}
            }:
                raise InputError(
                    f"array[{index}] has one microphone, which cannot tell a direction. Put all "
                    "the microphones of a device in one [[array]], with the [x, y, z] of each in "
                    "its mics."
                )


def check_angles(table: ArrayKeys) -> None:
    """Refuse radians in place of degrees."""
    # Calibration writes two decimals, and so may really mean 1.57. It leaves these other traces.
    measured = "yaw_std_deg" in table.model_fields_set or any(
        round(length, 3) != length for length in table.position
    )
    for key in ("yaw_deg", "pitch_deg", "roll_deg"):
        value = getattr(table, key)
        if degrees := plain_radians(value, least_decimals=3 if measured else 2):
            raise InputError(
                f"array {table.name!r}: {key} is {value:g}, which is {degrees}° in radians. Write "
                f"{key} = {degrees}, or {value:.1f} if you do mean so small an angle."
            )


def check_mask(mask: MaskKeys) -> None:
    """Likewise. A sliver with fractions at its ends would mask nothing."""
    start, end = ends = mask.azimuth_deg
    sliver = abs(end - start) < _NARROWEST_MASK_DEG and (start % 1 or end % 1)
    if max(map(abs, ends)) < math.tau + 0.01 and (sliver or any(map(plain_radians, ends))):
        raise InputError(
            f"mask.azimuth_deg is {list(ends)}, which is in radians. Write degrees: "
            f"[{math.degrees(start):.0f}, {math.degrees(end):.0f}]."
        )


def check_beam(beam: BeamKeys) -> None:
    """Likewise."""
    for key in ("azimuth_deg", "elevation_deg"):
        if degrees := plain_radians(value := getattr(beam, key)):
            raise InputError(f"beam.{key} is {value:g}, which is in radians. Write {degrees}.")


def check_geometry(rig: Rig) -> None:
    """Raise `InputError` at the first fault."""
    if len(rig.mics) > MAX_MICS:
        raise InputError(f"it has {len(rig.mics)} microphones; the limit is {MAX_MICS}. Use fewer.")
    _check_lengths(rig)
    _check_coincidence(rig)
    _check_area(rig)
    shapes = [principal_axes(subarray.mics, subarray.facing) for subarray in rig.subarrays]
    if all(spreads[1] == 0 and abs(axes[0, 2]) > 0.95 for axes, spreads in shapes):
        raise InputError(
            "every array is an upright line, which cannot tell azimuth. z is up: "
            "lay mics along x or y."
        )
    if sum((end - start) % 360 or 360 * (end != start) for start, end in rig.masks_deg) >= 360:
        raise InputError(
            "the masks cover 360 degrees or more. Each runs counter-clockwise from its first "
            "azimuth_deg to its second: swap or narrow them."
        )


def _check_lengths(rig: Rig) -> None:
    for subarray in rig.subarrays:
        array = rig.arrays[subarray.array]
        width, whole = distances(subarray.mics).max(), distances(array.mics).max()
        if width > _WIDEST_SUBARRAY_M or whole > _WIDEST_ARRAY_M:
            raise InputError(
                f"array {array.name!r}: its mics or ula spacing put neighbouring microphones "
                f"{width / (len(subarray.mics) - 1):.3g} m apart, too far to be one array. {_UNITS}"
            )
        if np.abs(array.centre).max() > _FARTHEST_M or abs(array.centre[2]) > _HIGHEST_M:
            raise InputError(
                f"array {array.name!r}: position {array.position.tolist()} is over "
                f"{_FARTHEST_M:g} m out or {_HIGHEST_M:g} m up. {_UNITS}"
            )


def _check_coincidence(rig: Rig) -> None:
    owners = [(array.name, index) for array in rig.arrays for index in range(len(array.mics))]
    for first, second in np.argwhere(np.triu(distances(rig.mics) < CLOSEST_M, 1)):
        (name, index), (other, other_index) = owners[first], owners[second]
        if name == other:
            raise InputError(
                f"array {name!r}: microphones {index} and {other_index} coincide (under 3 mm "
                f"apart). Correct mics or the ula spacing. {_UNITS}"
            )
        raise InputError(
            f"arrays {name!r} and {other!r} have microphones that coincide. "
            "Give each array its own position."
        )


def _check_area(rig: Rig) -> None:
    for key, span in (("x", rig.area_x), ("y", rig.area_y), ("z", rig.area_z)):
        if span is None:
            continue
        limit = _HIGHEST_M if key == "z" else _FARTHEST_M
        if max(map(abs, span)) > limit:
            raise InputError(
                f"area.{key} is {list(span)}, beyond the limit of {limit:g} m. {_UNITS}"
            )
        if span[0] > span[1] or (key != "z" and span[1] - span[0] < 0.1):
            raise InputError(f"area.{key} is {list(span)}, which is empty. Write [low, high].")
