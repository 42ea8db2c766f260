"""The rig that a model was trained for, and how far a rig may stray from it."""

import itertools
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from hearwhere.edge.errors import InputError
from hearwhere.edge.features.place_map import PlaceMap
from hearwhere.edge.inference.model_file import ModelFile
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances

CENTRE_TOLERANCE_M = 0.05
SHAPE_TOLERANCE = 0.05  # of an array's width, for each microphone about the array's centre

_Mics = Annotated[list[tuple[float, float, float]], Field(min_length=1)]


class TiedGeometry(BaseModel):
    """Stored as a model's `geometry`."""

    arrays: list[_Mics]  # in the rig's frame
    clocks: list[int]  # for each array; equal where they shared a sample clock in training
    places: PlaceMap


def tied_geometry(model: ModelFile, rig: Rig) -> TiedGeometry:
    """What `model` was trained for. Refuses a `rig` that is not nearly the same."""
    method = model.metadata.method
    remedy = (
        f"Train one with `edge-train {method} {rig.origin} --room X Y Z --speech FOLDER` and give "
        "it as --model, or use --method direct-path, which needs no training."
    )
    try:
        geometry = TiedGeometry.model_validate(model.metadata.geometry)
    except ValidationError as error:
        raise InputError(f"{model.path}: it does not say which rig it is for. {remedy}") from error
    if difference := _difference(geometry, rig):
        raise InputError(f"{model.path}: it was trained for another rig: {difference}. {remedy}")
    return geometry


def _difference(geometry: TiedGeometry, rig: Rig) -> str | None:
    counts, trained_counts = [len(a.mics) for a in rig.arrays], list(map(len, geometry.arrays))
    if counts != trained_counts:
        return f"its arrays have {trained_counts} microphones, but this rig's have {counts}"
    for array, trained in zip(rig.arrays, map(np.array, geometry.arrays), strict=True):
        shift = np.linalg.norm(array.centre - trained.mean(axis=0))
        if shift > CENTRE_TOLERANCE_M:
            return (
                f"array {array.name!r} is {100 * shift:.1f} cm from its place in training, "
                f"and {100 * CENTRE_TOLERANCE_M:.0f} cm are allowed"
            )
        slips = array.mics - array.centre - (trained - trained.mean(axis=0))
        slip, allowed = (
            np.linalg.norm(slips, axis=1).max(),
            SHAPE_TOLERANCE * distances(trained).max(),
        )
        if slip > allowed:
            return (
                f"the spacing or yaw of array {array.name!r} moves a microphone by "
                f"{1000 * slip:.1f} mm, and {1000 * allowed:.1f} mm are allowed"
            )
    clocks = zip(rig.arrays, geometry.clocks, strict=False)
    for (first, clock), (second, other) in itertools.combinations(clocks, 2):
        if clock == other and first.device != second.device:
            return f"arrays {first.name!r} and {second.name!r} shared a device in training"
    return None
