"""Carrying tracks into the rig's new frame when it moves."""

import numpy as np

from hearwhere.edge.conventions import Floats, Record, Records
from hearwhere.edge.fusion.measurements import moments, predicted
from hearwhere.edge.fusion.pose import Motion
from hearwhere.edge.fusion.posterior import sample_posterior
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import motion
from hearwhere.edge.tracking.track import PLACES, is_active, measurements_of

_TIMING_ERROR = 0.4  # of each step's change of DOA, for poses that are early or late
_REPEATED_STEPS = 6  # a wrong side or range errs the same way step after step


@kernel
def keep_places(track: Record, places: Floats, weights: Floats) -> None:
    """Give a track equally likely places from a posterior's, by systematic resampling."""
    index, reached = 0, weights[0]
    for kept in range(PLACES):
        while reached < (kept + 0.5) / PLACES and index < weights.size - 1:
            index += 1
            reached += weights[index]
        for axis in range(3):
            track.places[axis, kept] = places[axis, index]
    track.has_places = True


@kernel
def carry(
    tracks: Records, moved: Motion, sensors: Floats, prior: Floats, parameters: Record
) -> None:
    """Move each track's places, and its DOAs with them."""
    cos, sin, equal = np.cos(moved[0]), np.sin(moved[0]), np.full(PLACES, 1 / PLACES)
    for track in tracks:
        track.turned += moved[0] * is_active(track)
        if not track.has_places:
            places, weights, _ = sample_posterior(
                measurements_of(track, sensors, parameters), prior
            )
            keep_places(track, places, weights)
        before, after = track.places.copy(), track.places[:]
        for n in range(PLACES):
            after[0, n] = cos * before[0, n] - sin * before[1, n] + moved[1]
            after[1, n] = sin * before[0, n] + cos * before[1, n] + moved[2]
        for subarray in range(len(sensors)):
            if track.visibility[subarray] > 0:
                sensor, state = sensors[subarray], track.filters[subarray]
                change, variance = moments(
                    predicted(sensor, after) - predicted(sensor, before), equal
                )
                variance = _REPEATED_STEPS * variance + _TIMING_ERROR**2 * float(change @ change)
                motion.shift(state, change, variance)
                motion.estimate(state, sensor, track.estimates[subarray])
