"""A streaming short-time Fourier transform."""

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats
from hearwhere.edge.jit import kernel


class Stft:
    """Hann-windowed frames that end at each multiple of `hop` within a step.

    A frame that reaches before a dropout or past the end of the audio is zero: the cut would sound
    like a click from broadside. The window is raised to the power `taper`.
    """

    def __init__(self, mic_count: int, length: int, hop: int, taper: float = 1.0) -> None:
        self._hop = hop
        hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)
        self._window = (hann**taper).astype(np.float32)
        self._recent = np.zeros((mic_count, length - hop + STEP_SAMPLES), np.float32)
        self._frames = np.zeros((mic_count, STEP_SAMPLES // hop, length), np.float32)
        self._unbroken = 0

    def restart(self) -> None:
        """The next samples do not follow the last ones."""
        self._unbroken = 0

    def frames(self, samples: Floats) -> Floats:
        """A step's frames (mic, frame, sample), which the next call overwrites."""
        _cut_frames(samples, self._unbroken, self._hop, self._window, self._recent, self._frames)
        self._unbroken += samples.shape[1]
        return self._frames

    def __call__(self, samples: Floats) -> Complexes:
        """Spectra (mic, frame, bin) of a step's samples; only the last step may be short."""
        frames = self.frames(samples)
        # NumPy keeps to single precision only when it scales. SciPy's would cost 25 MB.
        spectra = np.fft.rfft(frames, norm="forward").astype(np.complex64, copy=False)
        spectra *= frames.shape[2]
        return spectra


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
