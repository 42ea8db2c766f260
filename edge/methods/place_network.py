"""What `sslide` and `phase-cnn` share: a network, trained for one room, draws a map each frame."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Complexes, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.features.covariance import coherence, covariances
from hearwhere.edge.features.place_map import FRAME, PlaceMap
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import ModelFile
from hearwhere.edge.methods.base import Estimator, Method, SpatialSpectrum
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.edge.methods.tied_geometry import tied_geometry
from hearwhere.edge.rig.model import Rig

FRAMES = STEP_SAMPLES // FRAME  # a step's frames are one batch
_LEAST_COHERENCE = 0.1  # beyond what chance gives the microphones' own noise
_FIRST_BIN = 2  # a DC offset leaks this far, and is as coherent as a talker
_FAINTEST = 3e-5  # in a bin: under 16-bit rounding, and over what float32 makes of a constant


class Features(Protocol):
    """Turns spectra (mic, frame, DC and bins) into a network's input (frame, *shape)."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one frame's input."""
        ...

    def __call__(self, spectra: Complexes) -> Floats:
        """Values from 0 to 1."""
        ...


MakeFeatures = Callable[[Rig, PlaceMap, dict[str, Any]], Features]


class PlaceNetwork:
    """A model and its features, for a rig that the model accepts."""

    def __init__(self, rig: Rig, model: ModelFile, make: MakeFeatures, backend: str) -> None:
        places = tied_geometry(model, rig).places
        # Features follow the rig as it is now, so a calibration is used and not just tolerated.
        self._features = make(rig, places, model.metadata.settings)
        shapes = (FRAMES, *self._features.shape), (FRAMES, 1, places.rows, places.columns)
        if shapes != (model.input_shape, model.output_shape):
            raise InputError(f"{model.path}: its network and metadata disagree. Train it again.")
        self.grid = places.grid(rig.mics)
        self._network = open_backend(model, backend)

    def __call__(self, spectra: Complexes) -> Floats:
        """(frame, place) for a step's spectra. It is overwritten by the next call."""
        return self._network.infer(self._features(spectra)).reshape(FRAMES, -1)


class FrameMaps(Estimator):
    """Each frame's map is a row of spectrum. A step of the microphones' own noise gives none."""

    def __init__(self, rig: Rig, network: PlaceNetwork) -> None:
        self.grid, self._network = network.grid, network
        self._stft = Stft(len(rig.mics), FRAME, FRAME)
        self._cuts = np.cumsum([len(array.mics) for array in rig.arrays])[:-1]
        self._silence = SpatialSpectrum(np.zeros((0, len(self.grid.points)), np.float32))

    def estimate(self, samples: Floats) -> SpatialSpectrum:
        """See `Estimator`."""
        spectra = self._stft(samples)
        frames = np.flatnonzero(np.abs(spectra[:, :, _FIRST_BIN:]).max(axis=(0, 2)) > _FAINTEST)
        if len(frames) == 0 or not self._sounding(spectra, len(frames)):
            return self._silence
        # An INT8 or fused sigmoid may round to just under zero.
        return SpatialSpectrum(np.abs(self._network(spectra)[frames]))

    def restart(self) -> None:
        """See `Estimator`."""
        self._stft.restart()

    def _sounding(self, spectra: Complexes, frames: int) -> bool:
        # One frame is always coherent, so nothing tells it from noise.
        least = (1 + _LEAST_COHERENCE * (frames - 1)) / frames if frames > 1 else 0.5
        arrays = np.split(np.ascontiguousarray(spectra[:, :, _FIRST_BIN:]), self._cuts)
        return any(coherence(covariances(own)) > least for own in arrays)


def place_method(rig: Rig, model: ModelFile, make: MakeFeatures, backend: str) -> Method:
    """The method whose network is `model`."""
    network = PlaceNetwork(rig, model, make, backend)
    return Method(lambda _: FrameMaps(rig, network), model_errors(model), whole_rig=True)
