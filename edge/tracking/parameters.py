"""The tracker's parameters. `edge-train tracker` fits them, within these bounds.

A DOA is in direction cosines, which are about radians. A density is relative to that of one peak
that falls anywhere in a subarray's view.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hearwhere.edge.conventions import Record
from hearwhere.edge.errors import InputError


class Parameter(NamedTuple):
    """A row of the table."""

    name: str
    unit: str
    low: float
    high: float
    meaning: str


# fmt: off
PARAMETERS = tuple(Parameter(*row) for row in (
    # Motion.
    ("wander", "rad/√s", 1e-3, 0.05, "process noise of a source that stands"),
    ("walking_speed", "rad/s", 0.05, 0.8, "RMS rate of the DOA of a source that walks"),
    ("walking_time", "s", 0.5, 20, "how long that rate stays the same"),
    ("lively_speed", "rad/s", 0.3, 3, "RMS rate of the DOA of a source that sways or darts"),
    ("lively_time", "s", 0.1, 5, "how long that rate stays the same"),
    ("setting_off", "1/s", 1e-5, 1, "rate of change to each faster motion model"),
    ("settling", "1/s", 0.01, 3, "rate of change to each slower one"),
    ("moving_at_birth", "", 0.001, 0.9, "probability that a new source moves"),
    # Measurement.
    ("noise_scale", "", 0.5, 2, "a peak's deviation over that which the error model states"),
    ("tails", "", 2, 50, "degrees of freedom of the innovation's Student's t"),
    ("room_bias", "", 0.1, 1, "share of a peak's deviation that averaging does not remove"),
    ("evidence_power", "", 0.3, 3, "tempering of the odds that the error model gives a peak"),
    ("evidence_scale", "", 0.05, 50, "likelihood ratio of a peak with even odds"),
    # Activity and existence.
    ("emission", "", 0.2, 0.98, "probability that someone who is talking sounds in a step"),
    ("detection", "", 0.2, 0.98, "probability that a subarray then has a peak for it"),
    ("pausing", "1/s", 0.02, 5, "rate at which talking stops"),
    ("resuming", "1/s", 1e-3, 0.08, "rate at which it starts again; more would cut the hold short"),
    ("leaving", "1/s", 0.05, 5, "rate at which a silent source that was moving is lost"),
    ("birth", "density", 1e-5, 1, "new sources in a step"),
    ("confirmation", "", 0.4, 0.99, "existence probability at which a track gets an id"),
    ("confidence_odds", "", 0.2, 20, "true odds that a track with an id exists, over the filter's"),
    ("same_place", "rad", 0.01, 0.1, "deviation of the DOA of someone who speaks again"),
    # Clutter.
    ("clutter", "density", 0.01, 30, "false peaks in a step, in a quiet room"),
    ("reverberation", "", 0.1, 300, "more of those while a source sounds, over `clutter`"),
    ("echo_birth", "density", 1e-4, 10, "new echo paths in a step, while a source is active"),
    ("echo_detection", "", 0.02, 0.95, "probability that an echo path gives a peak"),
    ("echo_at_rest", "", 1e-3, 0.5, "probability of an echo from a silent source's direction"),
    # Several subarrays.
    ("grouping_gain", "density", 0.003, 30, "of a peak that is grouped with a track's peaks"),
    ("losing", "1/s", 0.01, 3, "rate at which a subarray's filter loses a source that sounds"),
    ("misgrouping", "", 0.01, 1, "weight of a peak that is grouped with peaks of other sources"),
))
# fmt: on
_RECORD = np.dtype([(parameter.name, "f8") for parameter in PARAMETERS])


def parameter_record(values: Mapping[str, float]) -> Record:
    """The form in which kernels take them."""
    try:
        return np.array([tuple(values[parameter.name] for parameter in PARAMETERS)], _RECORD)[0]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The model's tracker parameters are incomplete: {error}. Run `edge-train tracker`."
        ) from error
