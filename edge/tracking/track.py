"""One source over time, as a record that kernels keep from step to step.

Each subarray's DOA is filtered on its own, and the fix is made afresh from those. So a range that
nothing measures stays unknown, however long the source is heard.
"""

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats, Record
from hearwhere.edge.fusion.grouping import MAX_SUBARRAYS
from hearwhere.edge.fusion.measurements import COLUMNS, measurement_at
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import motion

ACTIVE_STEPS = round(0.55 / STEP_S)  # pauses between words are shorter
PLACES = 32

# What may be at a track's place in a step. The first three are a source.
SOUNDING, BETWEEN_WORDS, PAUSED, ECHO, NOTHING, HYPOTHESES = range(6)

TRACK = np.dtype(
    [
        ("id", "i8"),  # 0 while it is tentative
        ("silence", "i8"),  # steps since it was last heard
        ("overlap", "i8"),  # steps for which it has been where an older track is
        ("hidden", "?"),  # its fix is outside the area, or masked
        ("has_places", "?"),
        ("hypotheses", "f8", HYPOTHESES),
        # The rest is by subarray.
        ("visibility", "f8", MAX_SUBARRAYS),  # probability that the filter follows this source
        ("ranks", "i8", MAX_SUBARRAYS),  # of the peak that it took in this step, or -1
        ("noise", "f8", (MAX_SUBARRAYS, 2)),  # its recent peaks' usual deviation, and their weight
        ("estimates", "f8", (MAX_SUBARRAYS, motion.COLUMNS)),
        ("filters", "f8", (MAX_SUBARRAYS, motion.MODELS, motion.COLUMNS)),
        ("fixed_from", "f8", (MAX_SUBARRAYS, 4)),  # the DOA and deviation of the last fix, or zeros
        ("places", "f8", (3, PLACES)),  # equally likely ones, for when the rig moves
    ],
    align=True,
)


@kernel
def existence(track: Record) -> float:
    """The probability that a source is there."""
    return float(talking(track) + track.hypotheses[PAUSED])


@kernel
def talking(track: Record) -> float:
    """The probability that a source is there and is active."""
    return float(track.hypotheses[SOUNDING] + track.hypotheses[BETWEEN_WORDS])


@kernel
def is_active(track: Record) -> bool:
    """Whether it has been heard in the last half second."""
    return bool(track.silence <= ACTIVE_STEPS)


@kernel
def sees(track: Record, subarray: int) -> bool:
    """Whether a subarray's filter counts. The best always does."""
    visibility = track.visibility[subarray]
    return bool(visibility > 0.5 or (visibility > 0 and visibility >= track.visibility.max()))


@kernel
def deviation(track: Record, subarray: int, parameters: Record) -> float:
    """Of a subarray's DOA, with the room's bias, which averaging cannot remove."""
    bias = parameters.room_bias * track.noise[subarray, 0]
    return float(np.sqrt(track.estimates[subarray, motion.P_DOA] + bias**2))


@kernel
def measurements_of(track: Record, sensors: Floats, parameters: Record) -> Floats:
    """The filtered DOAs, as fusion takes them."""
    rows, count = np.empty((len(sensors), COLUMNS)), 0
    for subarray in range(len(sensors)):
        if sees(track, subarray):
            sigma = deviation(track, subarray, parameters)
            row = measurement_at(sensors[subarray], track.estimates[subarray], sigma)
            for column in range(COLUMNS):
                rows[count, column] = row[column]
            count += 1
    return rows[:count]
