"""How loud a step is, less what never stops."""

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats
from hearwhere.edge.jit import kernel

_STEADY_STEPS = round(4.0 / STEP_S)
_LEAST_SHARE = 0.1  # of the power, since a faint source is lost in the background's own changes


class LevelMeter:
    """For one subarray. The background is the quietest of the last four seconds' steps."""

    def __init__(self, keep_steady: bool) -> None:
        self._recent, self._keep_steady = np.zeros(_STEADY_STEPS), keep_steady

    def __call__(self, samples: Floats) -> float:
        """The mean square of a step's samples (mic, sample), without DC or the background."""
        return _power(samples, self._recent, self._keep_steady)


@kernel
def _power(samples: Floats, recent: Floats, keep_steady: bool) -> float:
    power = 0.0
    mics, count = samples.shape
    for mic in range(mics):
        total = squares = np.float32(0)
        first = samples[mic, 0]  # taken off, so that a large offset costs no precision
        for n in range(count):
            sample = samples[mic, n] - first
            total += sample
            squares += sample * sample
        power += (squares - total * total / count) / samples.size
    floor = power
    for step in range(recent.size - 1, 0, -1):
        recent[step] = recent[step - 1]
        floor = min(floor, recent[step])
    recent[0] = power
    return power if keep_steady else max(power - floor, _LEAST_SHARE * power)
