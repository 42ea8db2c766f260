"""One source over time, as a record that kernels keep from step to step.

Each subarray's view is filtered on its own, and the fix is made afresh from those. So a range that
nothing measures stays unknown, however long the source is heard.
"""

import math

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats, Record, Records
from hearwhere.edge.fusion.grouping import MAX_SUBARRAYS
from hearwhere.edge.fusion.measurements import (
    COLUMNS,
    POINT,
    PRECISION,
    measurement_at,
    moments,
    predicted,
)
from hearwhere.edge.fusion.numerics import copy_into
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import bearing_filter

NEVER = -(1 << 40)
_ACTIVE_STEPS = round(0.55 / STEP_S)
_CREDIT_KEPT = math.exp(-STEP_S / 0.4)
_TOLL = 0.8  # so that a run of middling peaks, as echoes give, adds up to little
_BELIEVED, _WAKING_CREDIT = 0.7, 0.8
_WALKING_PACE = 0.08  # in a subarray's coordinates: about radians a second
_STALE_STEPS = round(3.0 / STEP_S)  # behind the other subarrays
_IDLE_STEPS = 8  # between fixes in silence, which let the stated uncertainty grow
_WIDENING = 0.75  # how much less a change of a measurement's deviation may be than one of its point

TRACK = np.dtype(
    [
        ("serial", "i8"),  # counts trials too
        ("id", "i8"),  # 0 until confirmed
        ("credit", "f8"),  # recent evidence that the source is real, in nats
        ("doubt", "f8"),  # steps in which it looked like a phantom
        ("pace", "f8"),
        ("born", "i8"),  # this and the next three are steps
        ("heard", "i8"),
        ("walked", "i8"),
        ("heard_by", "i8", MAX_SUBARRAYS),  # NEVER for a subarray with no filter
        ("detection", "i8"),  # that it took in this step, or -1
        ("filters", "f8", (MAX_SUBARRAYS, 2, bearing_filter.COLUMNS)),
        ("foreseen", "f8", (MAX_SUBARRAYS, 4)),  # by the fix: a point and its deviation, or zeros
        ("measurements", "f8", (MAX_SUBARRAYS, COLUMNS)),  # that the fix was made from
        ("look_count", "i8"),
        ("renewed", "i8"),  # the step of those measurements
        ("reported", "?"),  # its fix is in the area, and not masked
        ("background", "?"),  # the steady background comes from it, if that was asked in this step
    ],
    align=True,
)


@kernel
def begin(track: Record, serial: int, step: int) -> None:
    """Make `track` a new trial, with no filters yet."""
    track.serial, track.id, track.credit, track.doubt, track.pace = serial, 0, 0.0, 0.0, 0.0
    track.born = track.heard = step
    track.walked, track.look_count, track.reported, track.background = NEVER, 0, False, False
    for subarray in range(MAX_SUBARRAYS):
        track.heard_by[subarray], track.foreseen[subarray, 3] = NEVER, 0.0


@kernel
def is_active(track: Record, step: int) -> bool:
    """Whether it is sounding, pauses between words included."""
    return bool(step - track.heard <= _ACTIVE_STEPS)


@kernel
def witnesses(track: Record, since: int) -> int:
    """How many subarrays have heard it since a step."""
    count = 0
    for subarray in range(MAX_SUBARRAYS):
        count += track.heard_by[subarray] >= since
    return count


@kernel
def gap(track: Record, other: Record, subarray: int) -> float:
    """How far apart a subarray sees the two; NaN unless it sees both."""
    if min(track.heard_by[subarray], other.heard_by[subarray]) == NEVER:
        return np.nan
    return bearing_filter.gap(track.filters[subarray], other.filters[subarray])


@kernel
def predict(track: Record) -> None:
    """Move on by a step."""
    track.credit, track.detection, track.background = track.credit * _CREDIT_KEPT, -1, False
    for subarray in range(MAX_SUBARRAYS):
        if track.heard_by[subarray] != NEVER:
            bearing_filter.predict(track.filters[subarray])


@kernel
def log_odds(track: Record, detection: Record, peaks: Records, models: Floats) -> float:
    """That `detection` is this source rather than another."""
    total = 0.0
    for subarray in range(len(peaks)):
        # A subarray that has not heard the source has only what the fix foresees.
        unheard, foreseen = track.heard_by[subarray] == NEVER, track.foreseen[subarray]
        if detection.ranks[subarray] < 0 or (unheard and foreseen[3] == 0):
            continue
        peak, state = peaks[subarray, detection.ranks[subarray]], track.filters[subarray]
        if unheard:
            bearing_filter.start(state, foreseen, foreseen[3])
        odds = bearing_filter.odds(state, peak.point[:], peak.sigma, models[subarray, PRECISION:])
        total += math.log(peak.chance * odds + 1.02 - peak.chance)
    return total


@kernel
def update(track: Record, detection: Record, peaks: Records, models: Floats, step: int) -> None:
    """Take in a detection of this source."""
    belief = 0.0
    for subarray in range(len(peaks)):
        if detection.ranks[subarray] < 0:
            continue
        peak, state = peaks[subarray, detection.ranks[subarray]], track.filters[subarray]
        if track.heard_by[subarray] != NEVER:
            acuity = models[subarray, PRECISION:]
            own = bearing_filter.update(state, peak.point[:], peak.sigma, peak.chance, acuity)
            if own > 0.5:
                track.heard_by[subarray] = step
        elif peak.chance > 0.5 or subarray == detection.lead:
            bearing_filter.start(state, peak.point[:], peak.sigma)
            own, track.heard_by[subarray] = peak.chance, step
        else:
            continue
        belief = max(belief, own * (peak.chance > 0.3))
    track.credit += max(-math.log(1.005 - detection.chance) - _TOLL, 0) * min(2 * belief, 1.0)
    if belief > _BELIEVED and (is_active(track, step) or track.credit > _WAKING_CREDIT):
        track.heard = step


@kernel
def take_stock(track: Record, step: int) -> None:
    """Note whether it walks, and drop the filters of subarrays that no longer hear it."""
    track.pace = 0.0
    for subarray in range(MAX_SUBARRAYS):
        if track.heard_by[subarray] != NEVER:
            track.pace = max(track.pace, bearing_filter.speed(track.filters[subarray]))
            if track.heard - track.heard_by[subarray] > _STALE_STEPS and witnesses(track, 0) > 1:
                track.heard_by[subarray] = NEVER
    if track.pace > _WALKING_PACE and is_active(track, step):
        track.walked = step


@kernel
def renew_looks(track: Record, models: Floats, slack: float, step: int) -> bool:
    """Renew `measurements`, unless none has moved by `slack` deviations or changed its width."""
    idle = track.detection < 0 and track.walked < step and step - track.renewed < _IDLE_STEPS
    if idle and slack > 0 and track.look_count > 0:
        return False
    measurements = [
        measurement_at(models[subarray], *bearing_filter.estimate(track.filters[subarray]))
        for subarray in range(len(models))
        if track.heard_by[subarray] != NEVER
    ]
    changed = len(measurements) != track.look_count
    for row, measurement in enumerate(measurements):
        old, squared = track.measurements[row], 0.0
        for axis in range(3):
            squared += (
                (measurement[POINT + axis] - old[POINT + axis]) * measurement[PRECISION + axis]
            ) ** 2
        widening = abs(old[PRECISION] / measurement[PRECISION] - 1)
        changed |= squared >= slack**2 or widening > _WIDENING * slack
    if changed:
        track.look_count, track.renewed = len(measurements), step
        for row, measurement in enumerate(measurements):
            copy_into(track.measurements[row], measurement)
    return bool(changed)


@kernel
def foresee(track: Record, models: Floats, places: Floats, weights: Floats) -> None:
    """Note where a fix's weighted places lie for the subarrays that have not heard the source."""
    for subarray in range(len(models)):
        track.foreseen[subarray, 3] = 0
        if track.heard_by[subarray] == NEVER and weights.size:
            point, variance = moments(predicted(models[subarray], places), weights)
            copy_into(track.foreseen[subarray], point)
            track.foreseen[subarray, 3] = np.sqrt(variance + 0.03**2)
