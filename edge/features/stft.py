"""A streaming short-time Fourier transform."""

from typing import Any

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats
from hearwhere.edge.jit import kernel

_NUMPY_2 = int(np.__version__.partition(".")[0]) >= 2


class Stft:
    """Hann-windowed frames that end at each multiple of `hop` within a step.

    A frame that reaches before a gap or past the end of the audio is zero: the cut would sound
    like a click from broadside.
    """

    def __init__(
        self, mic_count: int, length: int, hop: int, tapered: bool = True, reuse: bool = False
    ) -> None:
        self._hop = hop
        hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)
        self._window = length * (hann if tapered else np.ones(length)).astype(np.float32)
        self._recent = np.zeros((mic_count, length - hop + STEP_SAMPLES), np.float32)
        self._frames = np.zeros((mic_count, STEP_SAMPLES // hop, length), np.float32)
        self.unbroken = 0  # samples since the last gap
        spectra = np.zeros((*self._frames.shape[:2], length // 2 + 1), np.complex64)
        self._out: dict[str, Any] = {"out": spectra} if reuse and _NUMPY_2 else {}

    def restart(self) -> None:
        """The next samples do not follow the last ones."""
        self.unbroken = 0

    def __call__(self, samples: Floats) -> Complexes:
        """Spectra (mic, frame, bin) of a step's samples; only the last step may be short.

        With `reuse`, the next call may overwrite them.
        """
        _cut_frames(samples, self.unbroken, self._hop, self._window, self._recent, self._frames)
        self.unbroken += samples.shape[1]
        # NumPy keeps to single precision only when it scales; the window makes up for that.
        return np.fft.rfft(self._frames, norm="forward", **self._out).astype(
            np.complex64, copy=False
        )


@kernel
def _cut_frames(
    samples: Floats, unbroken: int, hop: int, window: Floats, recent: Floats, frames: Floats
) -> None:
    mics, frame_count, length = frames.shape
    overlap, count = length - hop, samples.shape[1]
    for mic in range(mics):
        line, new = recent[mic], samples[mic]
        kept, fresh = line[STEP_SAMPLES:], line[overlap:]
        for n in range(overlap):
            line[n] = kept[n]
        for n in range(count):
            fresh[n] = new[n]
        for frame in range(frame_count):
            start, out = frame * hop, frames[mic, frame]
            whole = start + unbroken >= overlap and start + hop <= count
            gain, source = np.float32(whole), line[start:]
            for n in range(length):
                out[n] = source[n] * window[n] * gain
