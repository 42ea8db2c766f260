"""The server-sent events that the page draws: the rig's layout, then one for each step.

Scores go out on their own grids, and the browser lays them on the plan, which spares the robot.
"""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import STEP_S, Floats
from hearwhere.edge.features.grid import PLACE_SCALE_M, Grid, Kind
from hearwhere.edge.fusion.floor_map import plan_extent
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.localizer import Step
from hearwhere.edge.methods.base import SpatialSpectrum
from hearwhere.edge.rig.model import Rig

Place = tuple[float, float]

_QUIETEST_DB = -120


def layout_event(layout: Layout, truth: Sequence[Place]) -> bytes:
    """What stays the same until a microphone fails or recovers."""
    rig = layout.rig
    arrays = [
        {
            "name": array.name,
            "mics": array.mics.round(4).tolist(),
            "channels": array.columns.tolist(),
        }
        for array in rig.arrays
    ]
    return _event(
        "layout",
        {
            "arrays": arrays,
            "extent": [float(edge) for edge in plan_extent(rig)],
            "area": [rig.area_x, rig.area_y],
            "heights": rig.talker_heights,
            "masks_deg": rig.masks_deg,
            "grids": [_lattice(grid) for grid in layout.grids],
            "truth": truth,
            "step_s": STEP_S,
        },
    )


def step_event(rig: Rig, step: Step, line: bytes) -> bytes:
    """The step's line, each microphone's level, and the scores if they point to a source."""
    found = step.evidence.detections
    chance = found.groups[0]["chance"] if len(found.groups) else 0.0
    heard = found.spectra.items() if chance else ()
    return _event(
        "step",
        {
            "line": orjson.Fragment(line.rstrip()),
            "levels_db": _levels_db(rig, step.evidence.block),
            "chance": round(float(chance), 3),
            "scores": [(grid, _scores(own)) for grid, own in heard if len(own.scores)],
        },
    )


def _event(name: str, fields: dict[str, Any]) -> bytes:
    data = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data)


def _lattice(grid: Grid) -> dict[str, Any]:
    """`cells` places each point in a box of `shape` cells that starts at `corner`."""
    corner, is_place = grid.points.min(axis=0), grid.kind == Kind.PLACE
    indices = np.rint((grid.points - corner) / grid.spacing).astype(int)
    shape, scale = (indices.max(axis=0) + 1).tolist(), PLACE_SCALE_M if is_place else 1.0
    return {
        "kind": grid.kind.name.lower(),
        "origin": grid.origin.tolist(),
        "axes": grid.axes.tolist(),
        "corner": (corner * scale).tolist(),
        "spacing": float(grid.spacing * scale),
        "shape": shape,
        "cells": np.ravel_multi_index(tuple(indices.T), shape),
    }


def _scores(spectrum: SpatialSpectrum) -> str:
    """One byte for each point, from the lowest score to the highest, in Base64."""
    total = np.ones(len(spectrum.scores), np.float32) @ spectrum.scores
    total -= total.min()
    total *= 255 / (total.max() + 1e-20)
    return b64encode(total.astype(np.uint8).tobytes()).decode()


def _levels_db(rig: Rig, block: Block) -> Floats:
    """RMS over full scale for each channel, without its offset. NaN, sent as null, if lost."""
    centred = block.samples - block.samples[:, :1]  # exact, where the offset dwarfs the sound
    count = max(centred.shape[1], 1)
    power = np.einsum("cs,cs->c", centred, centred) / count - (centred.sum(axis=1) / count) ** 2
    levels: Floats = np.rint(10 * np.log10(np.maximum(power, 10 ** (_QUIETEST_DB / 10))))
    for device, valid in zip(rig.devices, block.valid, strict=True):
        if not valid:
            levels[device.columns] = np.nan
    return levels
