"""The phase of each microphone and bin: the input of Chakrabarty and Habets's CNN (JSTSP 2019)."""

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.features.place_map import BINS
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Rig


class PhaseMap:
    """Raw phases, or with `relative` the cosine and sine of each step from microphone to next.

    Steps stay within an array, so they depend on neither the talker's phase nor a board's clock.
    An array's first microphone is compared with its last.
    """

    def __init__(self, rig: Rig, relative: bool) -> None:
        counts = [len(array.mics) for array in rig.arrays]
        rows = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        self._previous = np.concatenate([np.roll(own, 1) for own in rows])
        self._relative = relative
        self.shape = (1 + relative, sum(counts), BINS)

    def __call__(self, spectra: Complexes) -> Floats:
        """(frame, *shape), from 0 to 1, for spectra (mic, frame, DC and bins)."""
        spectra = np.ascontiguousarray(spectra)
        return _steps(spectra, self._previous) if self._relative else _phases(spectra)


@kernel
def _phases(spectra: Complexes) -> Floats:
    mics, frames, _ = spectra.shape
    out = np.empty((frames, 1, mics, BINS), np.float32)
    for frame in range(frames):
        for mic in range(mics):
            for k in range(BINS):
                value = spectra[mic, frame, k + 1]
                out[frame, 0, mic, k] = 0.5 + np.arctan2(value.imag, value.real) / (2 * np.pi)
    return out


@kernel
def _steps(spectra: Complexes, previous: Ints) -> Floats:
    mics, frames, _ = spectra.shape
    out = np.empty((frames, 2, mics, BINS), np.float32)
    for frame in range(frames):
        for mic in range(mics):
            for k in range(BINS):
                step = spectra[mic, frame, k + 1] * np.conj(spectra[previous[mic], frame, k + 1])
                re, im = np.float64(step.real), np.float64(step.imag)
                scale = 0.5 / np.sqrt(re * re + im * im + 1e-60)
                out[frame, 0, mic, k], out[frame, 1, mic, k] = 0.5 + re * scale, 0.5 + im * scale
    return out
