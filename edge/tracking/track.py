"""One source over time, as a record that kernels keep from step to step.

Each listener's view is filtered on its own, and the fix is made afresh from those. So a range that
nothing measures stays unknown, however long the source is heard.
"""

import math

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats, Record, Records
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import bearing_filter
from hearwhere.edge.tracking.fusion import MAX_SENSORS
from hearwhere.edge.tracking.looks import COLUMNS, POINT, PRECISION, expected, look_at, moments
from hearwhere.edge.tracking.numerics import copy_into

NEVER = -(1 << 40)
_ACTIVE_STEPS = round(0.55 / STEP_S)
_CREDIT_KEPT = math.exp(-STEP_S / 0.4)
_TOLL = 0.8  # so that a run of middling peaks, as echoes give, adds up to little
_BELIEVED, _WAKING_CREDIT = 0.7, 0.8
_WALKING_PACE = 0.08  # in a listener's coordinates: about radians a second
_STALE_STEPS = round(3.0 / STEP_S)  # behind the other listeners
_IDLE_STEPS = 8  # between fixes in silence, which let the stated uncertainty grow
_WIDENING = 0.75  # how much less a change of a look's deviation may be than one of its point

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
        ("heard_by", "i8", MAX_SENSORS),  # NEVER for a listener with no filter
        ("detection", "i8"),  # that it took in this step, or -1
        ("filters", "f8", (MAX_SENSORS, 2, bearing_filter.COLUMNS)),
        ("foreseen", "f8", (MAX_SENSORS, 4)),  # by the fix: a point and its deviation, or zeros
        ("looks", "f8", (MAX_SENSORS, COLUMNS)),  # that the fix was made from
        ("look_count", "i8"),
        ("renewed", "i8"),  # the step of those looks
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
    for sensor in range(MAX_SENSORS):
        track.heard_by[sensor], track.foreseen[sensor, 3] = NEVER, 0.0


@kernel
def is_active(track: Record, step: int) -> bool:
    """Whether it is sounding, pauses between words included."""
    return bool(step - track.heard <= _ACTIVE_STEPS)


@kernel
def witnesses(track: Record, since: int) -> int:
    """How many listeners have heard it since a step."""
    count = 0
    for sensor in range(MAX_SENSORS):
        count += track.heard_by[sensor] >= since
    return count


@kernel
def gap(track: Record, other: Record, sensor: int) -> float:
    """How far apart a listener sees the two; NaN unless it sees both."""
    if min(track.heard_by[sensor], other.heard_by[sensor]) == NEVER:
        return np.nan
    return bearing_filter.gap(track.filters[sensor], other.filters[sensor])


@kernel
def predict(track: Record) -> None:
    """Move on by a step."""
    track.credit, track.detection, track.background = track.credit * _CREDIT_KEPT, -1, False
    for sensor in range(MAX_SENSORS):
        if track.heard_by[sensor] != NEVER:
            bearing_filter.predict(track.filters[sensor])


@kernel
def log_odds(track: Record, detection: Record, peaks: Records, blanks: Floats) -> float:
    """That `detection` is this source rather than another."""
    total = 0.0
    for sensor in range(len(peaks)):
        # A listener that has not heard the source has only what the fix foresees.
        unheard, foreseen = track.heard_by[sensor] == NEVER, track.foreseen[sensor]
        if detection.ranks[sensor] < 0 or (unheard and foreseen[3] == 0):
            continue
        peak, state = peaks[sensor, detection.ranks[sensor]], track.filters[sensor]
        if unheard:
            bearing_filter.start(state, foreseen, foreseen[3])
        odds = bearing_filter.odds(state, peak.point[:], peak.sigma, blanks[sensor, PRECISION:])
        total += math.log(peak.chance * odds + 1.02 - peak.chance)
    return total


@kernel
def update(track: Record, detection: Record, peaks: Records, blanks: Floats, step: int) -> None:
    """Take in a detection of this source."""
    belief = 0.0
    for sensor in range(len(peaks)):
        if detection.ranks[sensor] < 0:
            continue
        peak, state = peaks[sensor, detection.ranks[sensor]], track.filters[sensor]
        if track.heard_by[sensor] != NEVER:
            acuity = blanks[sensor, PRECISION:]
            own = bearing_filter.update(state, peak.point[:], peak.sigma, peak.chance, acuity)
            if own > 0.5:
                track.heard_by[sensor] = step
        elif peak.chance > 0.5 or sensor == detection.lead:
            bearing_filter.start(state, peak.point[:], peak.sigma)
            own, track.heard_by[sensor] = peak.chance, step
        else:
            continue
        belief = max(belief, own * (peak.chance > 0.3))
    track.credit += max(-math.log(1.005 - detection.chance) - _TOLL, 0) * min(2 * belief, 1.0)
    if belief > _BELIEVED and (is_active(track, step) or track.credit > _WAKING_CREDIT):
        track.heard = step


@kernel
def take_stock(track: Record, step: int) -> None:
    """Note whether it walks, and drop the filters of listeners that no longer hear it."""
    track.pace = 0.0
    for sensor in range(MAX_SENSORS):
        if track.heard_by[sensor] != NEVER:
            track.pace = max(track.pace, bearing_filter.speed(track.filters[sensor]))
            if track.heard - track.heard_by[sensor] > _STALE_STEPS and witnesses(track, 0) > 1:
                track.heard_by[sensor] = NEVER
    if track.pace > _WALKING_PACE and is_active(track, step):
        track.walked = step


@kernel
def renew_looks(track: Record, blanks: Floats, slack: float, step: int) -> bool:
    """Renew `looks`, unless none has moved by `slack` deviations or changed its width."""
    idle = track.detection < 0 and track.walked < step and step - track.renewed < _IDLE_STEPS
    if idle and slack > 0 and track.look_count > 0:
        return False
    looks = [
        look_at(blanks[sensor], *bearing_filter.estimate(track.filters[sensor]))
        for sensor in range(len(blanks))
        if track.heard_by[sensor] != NEVER
    ]
    changed = len(looks) != track.look_count
    for row, look in enumerate(looks):
        old, squared = track.looks[row], 0.0
        for axis in range(3):
            squared += ((look[POINT + axis] - old[POINT + axis]) * look[PRECISION + axis]) ** 2
        widening = abs(old[PRECISION] / look[PRECISION] - 1)
        changed |= squared >= slack**2 or widening > _WIDENING * slack
    if changed:
        track.look_count, track.renewed = len(looks), step
        for row, look in enumerate(looks):
            copy_into(track.looks[row], look)
    return bool(changed)


@kernel
def foresee(track: Record, blanks: Floats, places: Floats, weights: Floats) -> None:
    """Note where a fix's weighted places lie for the listeners that have not heard the source."""
    for sensor in range(len(blanks)):
        track.foreseen[sensor, 3] = 0
        if track.heard_by[sensor] == NEVER and weights.size:
            point, variance = moments(expected(blanks[sensor], places), weights)
            copy_into(track.foreseen[sensor], point)
            track.foreseen[sensor, 3] = np.sqrt(variance + 0.03**2)
