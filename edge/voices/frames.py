"""Separation's STFT: its sizes, and the way back to samples."""

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats
from hearwhere.edge.jit import kernel

# Half this hop scored no better, and both half and twice this frame scored worse.
FRAME, HOP = 1024, 512
BINS = FRAME // 2  # DC is left out, so bin k is at (k + 1) / FRAME of the rate
STEP_FRAMES = STEP_SAMPLES // HOP
HISTORY_STEPS = 18  # a talker who begins under another may be confirmed a second late
RING = (HISTORY_STEPS + 1) * STEP_FRAMES  # the oldest frame has one before it too
_WINDOW = np.sin(np.pi * np.arange(FRAME) / FRAME).astype(np.float32)


def synthesize(spectra: Complexes, tail: Floats) -> Floats:
    """Samples (signal, sample) from spectra (signal, frame, bin) that include DC.

    They end one hop before the last frame does. `tail` (signal, HOP) carries the rest to the next.
    """
    return _overlap_add(np.fft.irfft(spectra).astype(np.float32, copy=False), tail)


@kernel
def _overlap_add(frames: Floats, tail: Floats) -> Floats:
    out = np.empty((len(frames), frames.shape[1] * HOP), np.float32)
    for signal in range(len(frames)):
        for frame in range(frames.shape[1]):
            own, piece, rest = frames[signal, frame], out[signal, frame * HOP :], tail[signal]
            for n in range(HOP):
                piece[n] = rest[n] + own[n] * _WINDOW[n]
                rest[n] = own[HOP + n] * _WINDOW[HOP + n]
    return out
