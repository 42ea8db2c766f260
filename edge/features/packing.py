"""The one input and the one output of `direct-path`'s model, which holds two networks.

Each is the weight network's part and then the voice network's, laid out as their convolutions
want them, because reordering within the model would cost a tenth of its time.
"""

import math

import numpy as np

from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.features import direct_path, voice
from hearwhere.edge.features.cues import OVER_FLOOR
from hearwhere.edge.features.direct_path import BINS, FOLD, FRAMES, HOP, DirectPathFeatures
from hearwhere.edge.features.steering import EDGE_BINS
from hearwhere.edge.features.voice import ANSWERS, BINS_A_BAND, ROWS
from hearwhere.edge.jit import kernel

SETTINGS = {**direct_path.SETTINGS, "cues": 2}
INNER_BINS = BINS - 2 * EDGE_BINS
# Both are (plane and frame within a row, row, bin). The last two inputs are the common mode's.
# The last output is added to the log weights of bins that are no voice.
CUES_SHAPE = (direct_path.INPUT_SHAPE[1] * FOLD, ROWS, INNER_BINS)
LOGS_SHAPE = (2 * FOLD + 1, ROWS, INNER_BINS)
CUES_SIZE, LOGS_SIZE = math.prod(CUES_SHAPE), math.prod(LOGS_SHAPE)
INPUT_SHAPE = (1, CUES_SIZE + math.prod(voice.INPUT_SHAPE))
COMMON_CUES = 2
SURE_ODDS = 3.0  # the log odds from which a bin is weighed as a voice, or as none

_COMMON_DECAY = np.float32(0.5)  # each step
# A bin that is no voice loses its weight as the channels' differences fall from a tenth of what
# echoes alone would give, to a fortieth. These are fourth roots, as in `_sameness`.
_ROOM_HEARD, _NO_ROOM, _MUTED = np.float32(0.1**0.25), np.float32(0.025**0.25), np.float32(8)
_TINY, _ONE = np.float32(1e-30), np.float32(1)


class Packer:
    """Each call overwrites `inputs`, of which `cues` and `voice.inputs` are views."""

    def __init__(self) -> None:
        self.inputs = np.zeros(INPUT_SHAPE, np.float32)
        self.cues = self.inputs[0, :CUES_SIZE].reshape(CUES_SHAPE)
        self.voice = voice.VoiceFeatures(self.inputs[0, CUES_SIZE:].reshape(voice.INPUT_SHAPE))
        self._powers = np.zeros((2, BINS), np.float32)

    def restart(self) -> None:
        """Forget all that was heard."""
        self.voice.restart()
        self._powers[:] = 0

    def __call__(self, front: DirectPathFeatures) -> Floats:
        """The input for the step that `front` has just described."""
        _pack(front.inputs, front.stft, self._powers, self.cues, *self.voice.state)
        if front.brief:  # this cue is otherwise never negative, so it can carry the news
            self.cues[-1] -= 1
        return self.inputs


@kernel
def _pack(
    planes: Floats,
    stft: Floats,
    powers: Floats,
    cues: Floats,
    turns: Floats,
    past: Floats,
    voice_inputs: Floats,
) -> None:
    source, target, common = planes.ravel(), cues.ravel(), _common_mode(stft, powers)
    for channel in range(CUES_SHAPE[0] - COMMON_CUES):
        for row in range(ROWS):
            frame = channel // FOLD * FRAMES + row * FOLD + channel % FOLD
            for k in range(INNER_BINS):
                value = source[frame * BINS + EDGE_BINS + k]
                target[(channel * ROWS + row) * INNER_BINS + k] = value
    for row in range(ROWS):
        for k in range(INNER_BINS):
            cues[-2, row, k] = common[row, EDGE_BINS + k]
        for k in range(INNER_BINS):
            cues[-1, row, k] = common[ROWS, EDGE_BINS + k]
    voice.describe(stft, turns, past, voice_inputs)


@kernel
def _common_mode(stft: Floats, powers: Floats) -> Floats:
    """How nearly the same all channels are (row, bin), and in one more row, over the last steps.

    Noise that comes by wire or through the board stays the same in all. A sound from broadside
    does so only until its first echo. `powers` (all/differences, bin) carries the history.
    """
    total, apart = np.zeros((ROWS + 1, BINS), np.float32), np.zeros((ROWS + 1, BINS), np.float32)
    for part in range(2):
        for mic in range(stft.shape[1]):
            own, other = stft[part, mic].ravel(), stft[part, mic - 1].ravel()
            for row in range(ROWS):
                for k in range(BINS):
                    power = differences = np.float32(0)
                    for frame in range(FOLD):
                        n = (row * FOLD + frame) * BINS + k
                        power += own[n] * own[n]
                        differences += (own[n] - other[n]) * (own[n] - other[n])
                    total[row, k] += power
                    apart[row, k] += differences
    for which, sums in enumerate((total, apart)):
        for k in range(BINS):
            kept = powers[which, k] * _COMMON_DECAY
            for row in range(ROWS):
                kept += sums[row, k]
            powers[which, k] = sums[ROWS, k] = kept
    for row in range(ROWS + 1):
        for k in range(BINS):
            total[row, k] = _sameness(total[row, k], apart[row, k])
    return total


@kernel
def _sameness(power: np.float32, differences: np.float32) -> np.float32:
    """1 for equal channels, and 0 from where their differences are 6 dB under their power."""
    return max(
        _ONE - np.sqrt(np.sqrt(np.float32(4) * (differences + _TINY) / (power + _TINY))),
        np.float32(0),
    )


def diffuse_sameness(mics: Floats, wavenumbers: Floats) -> Floats:
    """What `_common_mode` would give each inner bin in a diffuse field, were it not clipped."""
    spacings = np.linalg.norm(mics - np.roll(mics, 1, axis=0), axis=1)
    coherence = np.sinc(np.outer(wavenumbers[EDGE_BINS:-EDGE_BINS], spacings) / np.pi).mean(axis=1)
    return np.asarray(1 - (8 * (1 - coherence)) ** 0.25, np.float32)


@kernel
def _muting(cues: Floats, diffuse: Floats) -> Floats:
    """What each bin's log weight loses, unless it is a voice, for having come through no room."""
    muting, zero = np.empty(INNER_BINS, np.float32), np.float32(0)
    risen = muted = zero
    for k in range(INNER_BINS):
        room = (_ONE - cues[-1, 0, k]) / (_ONE - diffuse[k])
        muting[k] = min(max((_ROOM_HEARD - room) / (_ROOM_HEARD - _NO_ROOM), zero), _ONE)
        rise = zero
        for row in range(ROWS):
            rise = max(rise, cues[(OVER_FLOOR + 1) * FOLD - 1, row, k])
        risen, muted = risen + rise * rise, muted + rise * rise * muting[k]
    # In a thump's faint bins the microphones' hiss passes for a room, so they follow the rest.
    everywhere = min(np.float32(3) * muted / (risen + _ONE) - np.float32(0.75), _ONE)
    for k in range(INNER_BINS):
        muting[k] = _MUTED * max(muting[k], everywhere)
    return muting


@kernel
def unpack(outputs: Floats, inputs: Floats, diffuse: Floats, logs: Floats) -> None:
    """Fill `logs` (1, weight/sharpness, frame, bin), and the memory in the next step's `inputs`.

    `diffuse` is the array's `diffuse_sameness`.
    """
    folded = outputs[0, :LOGS_SIZE].reshape(LOGS_SHAPE)
    answers = outputs[0, LOGS_SIZE:].reshape(voice.OUTPUT_SHAPE)
    factors, odds = np.empty(INNER_BINS, np.float32), np.empty(INNER_BINS, np.float32)
    muting = _muting(inputs[0, :CUES_SIZE].reshape(CUES_SHAPE), diffuse)
    zero, half = np.float32(0), np.float32(0.5)
    for row in range(ROWS):
        for band in range(voice.BANDS):
            for own in range(BINS_A_BAND):
                k, answer = band * BINS_A_BAND + own, row * BINS_A_BAND + own
                odds[k], factors[k] = answers[band, answer], answers[band, ANSWERS + answer]
        for k in range(INNER_BINS):
            no_voice = min(max(half - odds[k] * np.float32(0.5 / SURE_ODDS), zero), _ONE)
            muted = max(no_voice + no_voice - _ONE, zero) * muting[k]
            factors[k] += no_voice * folded[2 * FOLD, row, k] - muted
        for frame in range(FOLD):
            weights = logs[0, 0, row * FOLD + frame, EDGE_BINS:]
            sharpness = logs[0, 1, row * FOLD + frame, EDGE_BINS:]
            for k in range(INNER_BINS):
                weights[k] = folded[frame, row, k] + factors[k]
            for k in range(INNER_BINS):
                sharpness[k] = folded[FOLD + frame, row, k]
    voice.remember(answers, inputs[0, CUES_SIZE:].reshape(voice.INPUT_SHAPE))


@kernel
def voice_chances(outputs: Floats, bands: Ints, times: Ints, count: int, chances: Floats) -> None:
    """For the first `count` bins, which `describe_bins` has placed: the probability of a voice."""
    answers = outputs[0, LOGS_SIZE:].reshape(voice.OUTPUT_SHAPE)
    for n in range(count):
        band, own = divmod(bands[n] - EDGE_BINS, BINS_A_BAND)
        row = (times[n] - 1) // (FOLD * HOP)
        chances[n] = _ONE / (_ONE + np.exp(-answers[band, row * BINS_A_BAND + own]))
