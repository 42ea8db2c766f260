"""The pipeline's clock and array types.

Inside the package, units are metres, seconds and radians; degrees appear only under names that
end in `_deg`. Audio is `(mic, sample)`, spectra are `(mic, frame, bin)`, positions are `(mic, 3)`.
A direction points from the array towards the source, so a microphone at `r` hears a plane wave
from direction `d` earlier than the origin does, by `r . d / c`.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 16_000
STEP_SAMPLES = 1024
STEP_S = STEP_SAMPLES / RATE_HZ
BACKLOG_STEPS = round(60 / STEP_S)  # of audio that may wait for a busy reader

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
# A structured array, and one of its entries. Kernels read their fields as attributes.
Records: TypeAlias = Any
Record: TypeAlias = Any
