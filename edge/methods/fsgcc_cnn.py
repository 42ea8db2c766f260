"""`fsgcc-cnn`: a U-Net takes noise and echoes out of the FS-GCC (Comanducci and others).

One model serves every spacing: it is told the pair's span, and sees a wide pair tile by tile.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.pairs import SETTINGS, PairStep
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import load_model
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.correlations import pair_method
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.edge.rig.model import Rig


class Denoiser:
    """The `Cleaner` of a model file."""

    def __init__(self, options: Options) -> None:
        self.model = load_model(options.model, "fsgcc-cnn", SETTINGS)
        self._network = open_backend(self.model, options.backend)

    def __call__(self, step: PairStep) -> Floats:
        """The magnitudes (band, lag) that the direct sound alone would give."""
        return np.hstack([np.maximum(self._network.infer(tile)[0, 0], 0) for tile in step.tiles()])


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    denoiser = Denoiser(options)
    return pair_method(rig, denoiser, model_errors(denoiser.model))
