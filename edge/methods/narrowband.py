"""The estimator that the classic baselines share: each frequency of a step gives one row."""

from collections.abc import Callable

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats
from hearwhere.edge.features.beams import unit_steering
from hearwhere.edge.features.covariance import coherence, covariances
from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.methods.base import BAND_HZ, Estimator, SpatialSpectrum
from hearwhere.edge.rig.model import Subarray

FRAME, HOP = 256, 128
FIRST_BIN, END_BIN = 5, 117  # 312 to 7,250 Hz
_LEAST_COHERENCE = 0.08  # beyond what chance gives: about a broadband source 4 dB under the noise

# From spectra (mic, frame, bin), their `covariances` and `unit_steering`, to (bin, direction).
Score = Callable[[Complexes, Floats, Floats], Floats]


class Narrowband(Estimator):
    """Uses every `stride`th bin. A step that holds only the microphones' own noise is silent."""

    def __init__(
        self, subarray: Subarray, speed_of_sound: float, score: Score, stride: int = 1
    ) -> None:
        self.grid = direction_grid(subarray.mics, subarray.facing)
        self._score = score
        self._stft = Stft(len(subarray.mics), FRAME, HOP)
        self._bins = slice(FIRST_BIN, END_BIN, stride)
        frequencies_hz = np.fft.rfftfreq(FRAME, 1 / RATE_HZ)[self._bins]
        self._bands = (frequencies_hz / BAND_HZ).astype(np.int64)
        wavenumbers = 2 * np.pi * frequencies_hz / speed_of_sound
        self._steering = unit_steering(wavenumbers, self.grid.leads_m(subarray.mics))
        self._silence = SpatialSpectrum(np.zeros((0, len(self.grid.points)), np.float32))

    def estimate(self, samples: Floats) -> SpatialSpectrum:
        """See `Estimator`."""
        spectra = np.ascontiguousarray(self._stft(samples)[:, :, self._bins])
        frames = np.count_nonzero(
            spectra[:, :, 0].any(axis=0)
        )  # those that a dropout cuts are zero
        if frames == 0:
            return self._silence
        matrices = covariances(spectra)
        # One frame is always coherent, so nothing tells it from noise.
        if frames > 1 and (coherence(matrices) * frames - 1) / (frames - 1) < _LEAST_COHERENCE:
            return self._silence
        return SpatialSpectrum(self._score(spectra, matrices, self._steering), self._bands)

    def restart(self) -> None:
        """See `Estimator`."""
        self._stft.restart()
