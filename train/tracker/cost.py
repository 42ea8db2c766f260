"""What the tracker's mistakes cost, as it replays an example.

The suite's measures are restated on each subarray's DOA. That needs no position posterior, so a
replay is one compiled call, and a fit can try thousands of parameter sets.
"""

import numpy as np

from hearwhere.edge.conventions import Floats, Ints, Record, Records
from hearwhere.edge.fusion.measurements import KIND, LINE
from hearwhere.edge.fusion.sources import MAX_SOURCES
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import table
from hearwhere.edge.tracking.track import confidence, deviation, is_active, sees
from hearwhere.train.evaluation.scoring import GHOST_DEG, MISS_DEG, SILENT_AFTER_S
from hearwhere.train.tracker.examples import Example

TERMS = ("error", "ghost", "surplus", "slip", "confidence", "spread", "dropped")
_ERROR, _GHOST, _SURPLUS, _SLIP, _CONFIDENCE, _SPREAD, _DROPPED = range(len(TERMS))
# In units of a talker who is missed for one step.
WEIGHTS = np.array([1.0, 1.5, 0.4, 80.0, 0.4, 0.015, 0.05])

_MISS, _GHOST_ANGLE = np.radians(MISS_DEG), np.radians(GHOST_DEG)
_SETTLED_STEPS = 4  # for which a track follows someone before that is taken for their id
_PAUSE_S = 6.0  # through which a track should be held
_ROOM_M = 2.0  # the deviation of a position that nothing measures


def example_costs(example: Example, parameters: Record) -> Floats:
    """The sum over its steps of each of `TERMS`."""
    return _replay(*table.empty_table(), *example, parameters)


@kernel
def _replay(
    live: Records,
    memory: Records,
    counts: Ints,
    peaks: Records,
    sensors: Floats,
    truths: Floats,
    silences_s: Floats,
    parameters: Record,
) -> Floats:
    costs, listening = np.zeros(len(TERMS)), np.ones(len(sensors), np.bool_)
    followers = np.zeros((truths.shape[1], 3), np.int64)  # settled id, latest id, and its steps
    for step in range(len(peaks)):
        table.advance(live, memory, counts, peaks[step], listening, sensors, parameters)
        tracks, silences = live[: counts[table.LIVE]], silences_s[step]
        errors = np.full((len(silences), len(tracks)), np.inf)
        shown = 0
        for row in range(len(tracks)):
            shown += tracks[row].id > 0
            if tracks[row].id and is_active(tracks[row]):
                least = np.inf
                for source in range(len(silences)):
                    if silences[source] < SILENT_AFTER_S:
                        errors[source, row] = _error(
                            tracks[row], truths[step, source], sensors, parameters
                        )
                        least = min(least, errors[source, row])
                stated = confidence(tracks[row], parameters)
                chance = stated if least < _GHOST_ANGLE else 1 - stated
                costs[_GHOST] += least >= _GHOST_ANGLE
                costs[_CONFIDENCE] -= np.log(chance + 0.01) - np.log(1.01)
        costs[_SURPLUS] += shown > np.isfinite(silences).sum()
        costs[_DROPPED] += shown < min(np.sum(silences < _PAUSE_S), MAX_SOURCES)
        missed = np.sum(silences == 0)
        while errors.size and errors.min() < _MISS:  # the closest pairs first
            source, row = divmod(int(np.argmin(errors)), len(tracks))
            if silences[source] == 0:
                missed -= 1
                costs[_ERROR] += errors[source, row] / _MISS
                costs[_SLIP] += _slips(followers, source, tracks[row].id)
                costs[_SPREAD] += _spread(tracks[row], truths[step, source], sensors, parameters)
            errors[source], errors[:, row] = np.inf, np.inf
        costs[_ERROR] += missed
    return costs


@kernel
def _angle(doa: Floats, truth: Floats, sensor: Floats) -> float:
    """Between two of a line's cones, or two of a board's azimuths."""
    if sensor[KIND] == LINE:
        return float(abs(np.arcsin(min(max(doa[0], -1.0), 1.0)) - np.arcsin(truth[0])))
    across, along = doa[0] * truth[1] - doa[1] * truth[0], doa[0] * truth[0] + doa[1] * truth[1]
    return float(abs(np.arctan2(across, along)))


@kernel
def _error(track: Record, truth: Floats, sensors: Floats, parameters: Record) -> float:
    """An angle. With several subarrays, the position's error, with a metre as a ghost's angle."""
    if len(sensors) == 1:
        return _angle(track.estimates[0], truth[0, 0], sensors[0])
    xx, xy, yy, pull_x, pull_y, astray = _ROOM_M**-2, 0.0, _ROOM_M**-2, 0.0, 0.0, 0
    count = 0
    for subarray in range(len(sensors)):
        if sees(track, subarray):
            doa, own = track.estimates[subarray], truth[subarray]
            count += 1
            if _angle(doa, own[0], sensors[subarray]) > _MISS:  # too far for a linear solution
                astray += 1
                continue
            weight = deviation(track, subarray, parameters) ** -2
            for axis in range(2):
                x, y, offset = own[1, axis], own[2, axis], weight * (doa[axis] - own[0, axis])
                xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
                pull_x, pull_y = pull_x + x * offset, pull_y + y * offset
    if count - astray < 2:
        return np.inf
    determinant = xx * yy - xy * xy
    off_m = np.hypot(yy * pull_x - xy * pull_y, xx * pull_y - xy * pull_x) / determinant
    return float(_GHOST_ANGLE * (np.sqrt(off_m**2 + (xx + yy) / determinant / 2) + 0.3 * astray))


@kernel
def _slips(followers: Ints, source: int, id_: int) -> int:
    """Note the id that follows a source. It slips if it is new to them, or was another's."""
    own = followers[source]
    own[2] = own[2] + 1 if own[1] == id_ else 1
    own[1] = id_
    if own[2] < _SETTLED_STEPS or own[0] == id_:
        return 0
    slipped = own[0] > 0 or (followers[:, 0] == id_).any()
    own[0] = id_
    return int(slipped)


@kernel
def _spread(track: Record, truth: Floats, sensors: Floats, parameters: Record) -> float:
    """How unlikely a lone line's error is under its stated deviation, with Student's t tails."""
    if len(sensors) > 1 or sensors[0, KIND] != LINE:
        return 0.0
    sigma, error = deviation(track, 0, parameters), track.estimates[0, 0] - truth[0, 0, 0]
    return float(np.log(sigma / 1e-3) + 3 * np.log(1 + (error / sigma) ** 2 / 5))
