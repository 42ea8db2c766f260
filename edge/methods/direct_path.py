"""The default method: a small network picks the bins that hold direct sound, to be steered.

Geometry stays outside the network, so one model serves any array in any room.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.features import packing, steering
from hearwhere.edge.features.background import Steady
from hearwhere.edge.features.direct_path import (
    BINS,
    FRAMES,
    SETTINGS,
    STEERED_BINS,
    DirectPathFeatures,
)
from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import load_model, require_settings
from hearwhere.edge.jit import kernel
from hearwhere.edge.methods.base import BAND_HZ, Estimator, Method, Options, SpatialSpectrum
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.edge.rig.model import Rig, Subarray

LEAST_LOG_WEIGHT = -4.0
# After this much bare background the cues' history has settled, and nothing runs until a sound.
_SETTLING_STEPS = 12


class WeightedBins(Estimator):
    """`weigh` maps the front end's output to (1, log weight/log sharpness, frame, bin)."""

    _voices: Floats | None = None

    def __init__(
        self, subarray: Subarray, speed_of_sound: float, weigh: Callable[[Floats], Floats]
    ) -> None:
        self.grid = direction_grid(subarray.mics, subarray.facing)
        self._front = front = DirectPathFeatures(subarray.mics, self.grid, speed_of_sound)
        self._found = front.loudness, front.normalized, front.stft, front.whitener.steering
        self._weigh = weigh
        self._offsets_m = self.grid.leads_m(subarray.mics, np.diag(self.grid.acuity > 0))
        self._rows: tuple[Any, ...] = (
            np.empty((STEERED_BINS, len(self.grid.points)), np.float32),
            *np.empty((2, STEERED_BINS), np.int64),
            np.empty((STEERED_BINS, len(subarray.mics)), np.complex64),
        )
        self.forget(keep_steady=False)

    def estimate(self, samples: Floats) -> SpatialSpectrum:
        """See `Estimator`."""
        front = self._front
        front.study(samples)
        if front.still_steps > _SETTLING_STEPS:
            front.adapt()
            return self._first_rows(0)
        front.describe()
        if self._streaming and front.is_fading():
            self._pass_over()
            return self._first_rows(0)
        if self.top_hz < math.inf:
            front.loudness[:, int(self.top_hz / BAND_HZ) :] = 0
        return self._first_rows(self._fill_rows())

    def _pass_over(self) -> None:
        """Keep up the history of a step that the network does not see."""

    def _fill_rows(self) -> int:
        return _steer(self._weigh(self._front.inputs), *self._found, *self._rows)

    def restart(self) -> None:
        """See `Estimator`."""
        self._front.restart()

    def forget(self, keep_steady: bool) -> None:
        """See `Estimator`."""
        self._front.forget(keep_steady)
        self._streaming = True  # a clip is heard whole, since it may have few steps
        self.restart()
        scores, bands, times, spectra = self._rows
        learnt = self._front.background
        steady = Steady(*learnt.direction, self._offsets_m, learnt.at_floor)

        @functools.cache
        def first_rows(count: int) -> SpatialSpectrum:
            rows = scores[:count], bands[:count], times[:count], spectra[:count]
            voices = None if self._voices is None else self._voices[:count]
            return SpatialSpectrum(*rows, steady, voices)

        self._first_rows = first_rows

    def study(self, samples: Floats) -> None:
        """See `Estimator`."""
        self._front.study(samples)

    def rewind(self) -> None:
        """See `Estimator`."""
        self._front.rewind()
        self._streaming = False
        self.restart()


class VoicedBins(WeightedBins):
    """For a network that also tells voices. Its input and output are those of `packing`."""

    def __init__(
        self, subarray: Subarray, speed_of_sound: float, network: Callable[[Floats], Floats]
    ) -> None:
        self._packer = packing.Packer()
        self._voices: Floats = np.empty(STEERED_BINS, np.float32)
        self._logs = np.zeros((1, 2, FRAMES, BINS), np.float32)
        super().__init__(subarray, speed_of_sound, network)
        diffuse = packing.diffuse_sameness(subarray.mics, self._front.wavenumbers)
        self._unpacking = self._packer.inputs, diffuse, self._logs, self._voices

    def restart(self) -> None:
        """See `Estimator`."""
        super().restart()
        self._packer.restart()

    def _pass_over(self) -> None:
        self._packer(self._front)
        self._packer.voice.fade()

    def _fill_rows(self) -> int:
        outputs = self._weigh(self._packer(self._front))
        return _steer_with_voices(outputs, *self._unpacking, *self._found, *self._rows)


@kernel
def _steer(
    logs: Floats,
    loudness: Floats,
    normalized: Floats,
    stft: Floats,
    vectors: Floats,
    scores: Floats,
    bands: Ints,
    times: Ints,
    spectra: Complexes,
) -> int:
    chosen = np.empty(len(scores), np.int64)
    chosen = chosen[: steering.choose_bins(logs[0, 0], loudness, LEAST_LOG_WEIGHT, chosen)]
    steering.misfits(normalized, vectors, chosen, scores)
    steering.weigh_misfits(logs[0], chosen, scores)
    steering.describe_bins(stft, chosen, bands, times, spectra)
    return chosen.size


@kernel
def _steer_with_voices(
    outputs: Floats,
    inputs: Floats,
    diffuse: Floats,
    logs: Floats,
    voices: Floats,
    loudness: Floats,
    normalized: Floats,
    stft: Floats,
    vectors: Floats,
    scores: Floats,
    bands: Ints,
    times: Ints,
    spectra: Complexes,
) -> int:
    packing.unpack(outputs, inputs, diffuse, logs)
    count = _steer(logs, loudness, normalized, stft, vectors, scores, bands, times, spectra)
    packing.voice_chances(outputs, bands, times, count, voices)
    return count


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    model = load_model(options.model, "direct-path", SETTINGS)
    tells_voices = model.metadata.settings.get("cues") != 1  # those of release 0.2.0 do not
    if tells_voices:
        require_settings(model, packing.SETTINGS)
    bins = VoicedBins if tells_voices else WeightedBins
    network = open_backend(model, options.backend)
    return Method(
        estimator=lambda subarray: bins(subarray, rig.speed_of_sound, network.infer),
        errors=model_errors(model),
        learns_background=True,
    )
