"""The inputs and the memory of the network that tells voices from other sounds.

A voice shows in its harmonics, which 8 ms frames are too short to resolve. A second transform
across ten of those frames (a zoom FFT) splits each bin in four, as a 44 ms frame would.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.direct_path import BINS
from hearwhere.edge.features.steering import EDGE_BINS
from hearwhere.edge.jit import kernel

ROWS = 4  # the network answers for each quarter of a step
BANDS, BINS_A_BAND = 30, 2  # all bins but those at the edges
MEMORY = 16  # numbers that each band keeps
_ZOOM, _LONG_FRAMES, _SPAN = 4, 2, 10
_FINE = _ZOOM * _LONG_FRAMES
# A bin's cues are the fine spectrum twice, its level in each row, the fine spectrum of earlier
# steps, which shows what is a held note, and three of its level.
_POWERS = _FINE + ROWS + _ZOOM
_CUES = _POWERS + 3
HEARD = _CUES * BINS_A_BAND + 2  # the cues of a band's bins, and its place in the spectrum
# A band's inputs are what it heard, its memory, and the mean memory of all bands.
INPUT_SHAPE = (BANDS, HEARD + 2 * MEMORY)
# Its outputs are the log odds of a voice (row, bin), log factors for the bins' weights (row, bin),
# and what to remember.
ANSWERS = ROWS * BINS_A_BAND
OUTPUT_SHAPE = (BANDS, 2 * ANSWERS + MEMORY)
MEMORY_RANGE = 4.0  # of the outputs; the memory itself stays within 1
MEMORY_RATES = np.geomspace(1, 0.12, MEMORY).astype(np.float32)

_MEAN_RATE, _FINE_RATE = np.float32(0.2), np.float32(0.5)
_TINY = np.float32(1e-30)


def _zoom_turns() -> Floats:
    """(re/im, fine bin, frame, bin). At a hop of half a frame, odd bins change sign each frame."""
    frames, offsets = np.arange(_SPAN)[:, None], (np.arange(_ZOOM) + 0.5) / _ZOOM - 0.5
    window = np.sin(np.pi * (frames + 1) / (_SPAN + 1)) ** 2
    bins = np.arange(BINS) + offsets[:, None, None]
    turns = window / np.linalg.norm(window) * np.exp(-1j * np.pi * bins * frames)
    return np.array([turns.real, turns.imag], np.float32)


_TURNS = _zoom_turns()
_NO_OUTPUTS = np.zeros(OUTPUT_SHAPE, np.float32)


class VoiceFeatures:
    """Keeps `inputs`, of `INPUT_SHAPE`, up to date from the first microphone."""

    def __init__(self, inputs: Floats | None = None) -> None:
        self.inputs = np.zeros(INPUT_SHAPE, np.float32) if inputs is None else inputs
        place = np.linspace(0, 1, BANDS)
        self.inputs[:, HEARD - 2], self.inputs[:, HEARD - 1] = 2 * place - 1, np.exp(-6 * place)
        self._past = np.zeros((2 + _ZOOM, BINS), np.float32)
        self.state = _TURNS, self._past, self.inputs  # for `describe`

    def fade(self) -> None:
        """Let the memory lapse for a step. Kept as it is, it would take a motor for a voice."""
        remember(_NO_OUTPUTS, self.inputs)

    def restart(self) -> None:
        """Forget all that was heard."""
        self._past[:] = 0
        self.inputs[:, HEARD:] = 0


@kernel
def describe(stft: Floats, turns: Floats, past: Floats, inputs: Floats) -> None:
    """Fill the cues from a step's spectra (re/im, mic, frame, bin). None depends on the gain.

    `past` (last level/mean level/fine spectrum, bin) is the history, and zero after a dropout.
    """
    frames = stft.shape[2]
    cues, level = np.zeros((_CUES, BINS), np.float32), np.zeros(BINS, np.float32)
    sum_re, sum_im = np.empty(BINS, np.float32), np.empty(BINS, np.float32)
    for cue in range(_FINE):
        first, fine = cue // _ZOOM * (frames - _SPAN), cue % _ZOOM
        sum_re[:] = 0
        sum_im[:] = 0
        for frame in range(_SPAN):
            re, im = stft[0, 0, first + frame], stft[1, 0, first + frame]
            cos, sin = turns[0, fine, frame], turns[1, fine, frame]
            for k in range(BINS):
                sum_re[k] += re[k] * cos[k] - im[k] * sin[k]
                sum_im[k] += re[k] * sin[k] + im[k] * cos[k]
        for k in range(BINS):
            cues[cue, k] = sum_re[k] * sum_re[k] + sum_im[k] * sum_im[k]
    for frame in range(frames):
        re, im = stft[0, 0, frame], stft[1, 0, frame]
        row = cues[_FINE + frame * ROWS // frames]
        for k in range(BINS):
            power = (re[k] * re[k] + im[k] * im[k]) * np.float32(ROWS / frames)
            row[k] += power
            level[k] += power * np.float32(1 / ROWS)
    for fine in range(_ZOOM):
        kept = past[2 + fine]
        for k in range(BINS):
            cues[_FINE + ROWS + fine, k] = kept[k]
        for k in range(BINS):
            now = np.float32(0.5) * (cues[fine, k] + cues[_ZOOM + fine, k])
            kept[k] += _FINE_RATE * (now - kept[k])
    for k in range(BINS):
        level[k] = np.sqrt(np.sqrt(level[k]))
    overall = np.float32(0)
    for k in range(EDGE_BINS, BINS - EDGE_BINS):
        overall += level[k] * np.float32(1 / (BINS - 2 * EDGE_BINS))
    for cue in range(_POWERS):
        for k in range(BINS):
            cues[cue, k] = _contrast(np.sqrt(np.sqrt(cues[cue, k])), level[k])
    last, mean = past[0], past[1]
    if mean[BINS // 7] == 0:
        for k in range(BINS):
            last[k] = mean[k] = level[k]
    for k in range(BINS):
        cues[_CUES - 3, k] = _contrast(level[k], last[k])
        cues[_CUES - 2, k] = _contrast(level[k], mean[k])
        cues[_CUES - 1, k] = _contrast(level[k], overall)
    for k in range(BINS):
        last[k] = level[k]
        mean[k] += _MEAN_RATE * (level[k] - mean[k])
    for band in range(BANDS):
        first = EDGE_BINS + band * BINS_A_BAND
        for cue in range(_CUES):
            for own in range(BINS_A_BAND):
                inputs[band, cue * BINS_A_BAND + own] = cues[cue, first + own]


@kernel
def _contrast(a: np.float32, b: np.float32) -> np.float32:
    return (a - b) / (a + b + _TINY)


@kernel
def remember(outputs: Floats, inputs: Floats) -> None:
    """Move the memory in the next step's `inputs` towards what the network's `outputs` ask."""
    mean, one = np.zeros(MEMORY, np.float32), np.float32(1)
    for band in range(BANDS):
        asked, kept = outputs[band, 2 * ANSWERS :], inputs[band, HEARD:]
        for n in range(MEMORY):
            target = min(max(asked[n] * np.float32(1 / MEMORY_RANGE), -one), one)
            kept[n] += MEMORY_RATES[n] * (target - kept[n])
            mean[n] += kept[n] * np.float32(1 / BANDS)
    for band in range(BANDS):
        for n in range(MEMORY):
            inputs[band, HEARD + MEMORY + n] = mean[n]
