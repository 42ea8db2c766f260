"""One source over time, as a record that kernels keep from step to step.

Each subarray's DOA is filtered on its own, and the fix is made afresh from those. So a range that
nothing measures stays unknown, however long the source is heard.
"""

import numpy as np

from hearwhere.edge.conventions import STEP_S, Floats, Record, Records
from hearwhere.edge.fusion.character import ACTIVE_SHARE, log_odds
from hearwhere.edge.fusion.grouping import MAX_SUBARRAYS
from hearwhere.edge.fusion.measurements import COLUMNS, measurement_at
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking import motion

_ACTIVE_STEPS = round(0.55 / STEP_S)  # pauses between words are shorter
_ACTIVE_STEPS_TALKED_OVER = round(0.85 / STEP_S)  # since another source masks some of the words
PLACES = 32
_LEVEL_STEPS = 8  # of sound, over which a level is averaged
_FAINT_RATE = 0.03  # such steps end words, but many in a row mean that it has become quieter
# Steps of one sound are alike, so each counts for a part, and the old ones fade.
_VOICE_GAIN, _VOICE_KEPT = 0.4, 0.96
# The network doubts a voice more often than it imagines one, and most of all in noise.
_VOICE_BIAS, _FAINT_BIAS = 0.1, 1.1
_SURELY_VOICE = 4.0

# What may be at a track's place in a step. The first three are a source.
SOUNDING, BETWEEN_WORDS, PAUSED, ECHO, NOTHING, HYPOTHESES = range(6)

TRACK = np.dtype(
    [
        ("id", "i8"),  # 0 while it is tentative
        ("silence", "i8"),  # steps since it was last heard
        ("overlap", "i8"),  # steps for which it has been where an older track is
        ("hidden", "?"),  # it is clutter, or its fix is outside the area or masked
        ("talked_over", "?"),  # another source was active when it was last heard
        ("settled", "?"),  # it is held, and its motion is decided
        ("spoke", "?"),  # it has surely been a voice
        ("clutter", "?"),  # it is a noise that the clutter map knows
        ("in_room", "?"),  # its DOA has changed as the rig turned, so it is not on the rig
        ("has_places", "?"),
        ("hypotheses", "f8", HYPOTHESES),
        ("restlessness", "f8"),  # the share of its recent sound in which it moved
        ("watched", "i8"),  # steps of sound that this rests on
        ("turned", "f8"),  # by the rig, while it was active
        ("voice", "f8"),  # log odds, or NaN if the method cannot tell
        ("power", "f8"),  # its mean square at the microphones, when it was last heard
        ("heard", "i8"),  # steps, since it was last held
        # The rest is by subarray.
        ("visibility", "f8", MAX_SUBARRAYS),  # probability that the filter follows this source
        ("ranks", "i8", MAX_SUBARRAYS),  # of the peak that it took in this step, or -1
        ("noise", "f8", (MAX_SUBARRAYS, 2)),  # its recent peaks' usual deviation, and their weight
        ("estimates", "f8", (MAX_SUBARRAYS, motion.COLUMNS)),
        ("filters", "f8", (MAX_SUBARRAYS, motion.MODELS, motion.COLUMNS)),
        ("first_doas", "f8", (MAX_SUBARRAYS, 3)),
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
def confidence(track: Record, parameters: Record) -> float:
    """Its existence, calibrated. The filter is wary, since a ghost costs more than a wait."""
    odds = parameters.confidence_odds * existence(track)
    return float(odds / (odds + 1 - min(existence(track), 1.0)))


@kernel
def talking(track: Record) -> float:
    """The probability that a source is there and is active."""
    return float(track.hypotheses[SOUNDING] + track.hypotheses[BETWEEN_WORDS])


@kernel
def is_active(track: Record) -> bool:
    """Whether it has been heard lately, so that it is not merely held."""
    return bool(
        track.silence <= (_ACTIVE_STEPS_TALKED_OVER if track.talked_over else _ACTIVE_STEPS)
    )


@kernel
def characterize(track: Record, peaks: Records) -> None:
    """Take in the level and the voice of the peaks (subarray, rank) that it has just taken."""
    voice, power, faint, count = 0.0, 0.0, 0.0, 0
    for subarray in range(len(peaks)):
        if track.ranks[subarray] >= 0:
            peak = peaks[subarray, track.ranks[subarray]]
            voice, power, count = voice + peak.voice, power + peak.power, count + 1
            faint += peak.faint * (peak.background == 0)
    if count:
        track.heard += 1
        rate = 1 / min(track.heard, _LEVEL_STEPS)
        if track.heard > 1 and power < count * ACTIVE_SHARE * track.power:
            rate = _FAINT_RATE
        track.power += rate * (power / count - track.power)
        bias = _VOICE_BIAS + _FAINT_BIAS * (faint / count) ** 2
        track.voice = _VOICE_KEPT * track.voice + _VOICE_GAIN * (log_odds(voice / count) + bias)
        if track.voice < -_SURELY_VOICE:  # so that someone who speaks from there is soon known
            track.voice = -_SURELY_VOICE
        track.spoke |= track.voice > _SURELY_VOICE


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
