"""The methods' stage: each subarray's channels in, and its spatial spectrum out."""

import numpy as np

from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.features.level import LevelMeter
from hearwhere.edge.frontend.playback import ECHO_BAND_HZ
from hearwhere.edge.frontend.stage import Channels
from hearwhere.edge.methods.base import BAND_HZ, Method, SpatialSpectrum
from hearwhere.edge.rig.model import Subarray

_DIRECTION_KEPT = 0.99
_FROM_LOUDSPEAKER = 0.6  # a row's score in the loudspeaker's direction, over its best


class EstimatorBank:
    """An estimator for each subarray, which is made anew when its microphones change."""

    def __init__(self, method: Method, subarrays: tuple[Subarray, ...], keep_steady: bool) -> None:
        self._method, self._subarrays = method, subarrays
        self._estimators = [method.estimator(subarray) for subarray in subarrays]
        self.forget(keep_steady)

    @property
    def grids(self) -> list[Grid]:
        """What each subarray's spectrum is a function of."""
        return [estimator.grid for estimator in self._estimators]

    def spectra(self, channels: Channels) -> dict[int, SpatialSpectrum]:
        """By subarray, for those that have audio."""
        self._follow(channels)
        spectra = {}
        for index, samples in enumerate(channels.samples):
            if samples is not None:
                spectra[index] = self._estimators[index].estimate(samples)
                spectra[index].power = self._meters[index](samples)
        for index, bands in channels.echo_bands.items():
            spectra[index] = self._playback_filters[index](spectra[index], bands)
        return spectra

    def study(self, channels: Channels) -> None:
        """Learn the background from a step of a clip that will be heard after `rewind`."""
        self._follow(channels)
        for estimator, samples in zip(self._estimators, channels.samples, strict=True):
            if samples is not None:
                estimator.study(samples)

    def rewind(self) -> None:
        """Go back to the start of the clip that was studied."""
        for estimator in self._estimators:
            estimator.rewind()

    def forget(self, keep_steady: bool) -> None:
        """Start on other audio. With `keep_steady`, steady sounds are to count as sources."""
        self._keep_steady = keep_steady
        self._playback_filters = [_PlaybackFilter() for _ in self._estimators]
        self._meters = [LevelMeter(keep_steady) for _ in self._estimators]
        for estimator in self._estimators:
            estimator.forget(keep_steady)

    def _follow(self, channels: Channels) -> None:
        if channels.subarrays is not self._subarrays:
            for index, subarray in enumerate(channels.subarrays):
                if subarray is not self._subarrays[index]:
                    self._estimators[index] = self._method.estimator(subarray)
                    self._estimators[index].forget(self._keep_steady)
            self._subarrays = channels.subarrays
        for estimator, dropout in zip(self._estimators, channels.after_dropout, strict=True):
            estimator.top_hz = channels.top_hz
            if dropout:
                estimator.restart()


class _PlaybackFilter:
    """Learns the direction of the robot's loudspeaker, so that people can talk over it."""

    def __init__(self) -> None:
        self._direction: Floats = np.zeros(0)  # a score for each point of the grid

    def __call__(self, spectrum: SpatialSpectrum, echo_bands: Bools) -> SpatialSpectrum:
        """The rows that lie neither in bands that the echo fills, nor in its direction."""
        scores = spectrum.scores
        if spectrum.bands is None:
            echo = np.full(len(scores), echo_bands.any())
        else:
            bands = spectrum.bands // round(ECHO_BAND_HZ / BAND_HZ)
            echo = echo_bands[np.minimum(bands, len(echo_bands) - 1)]
        if self._direction.shape != scores.shape[1:]:
            self._direction = np.zeros(scores.shape[1])
        if echo.all() and len(echo):
            self._direction = _DIRECTION_KEPT * self._direction + scores.sum(axis=0)
        elif self._direction.any():
            echo |= scores[:, self._direction.argmax()] > _FROM_LOUDSPEAKER * scores.max(axis=1)
        kept = spectrum.only(np.flatnonzero(~echo))
        kept.loudspeaker = int(self._direction.argmax()) if self._direction.any() else None
        return kept
