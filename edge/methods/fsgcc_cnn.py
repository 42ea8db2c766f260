"""`fsgcc-cnn`: a U-Net takes noise and echoes out of the FS-GCC (Comanducci and others).

One model serves every spacing: it is told the pair's span, and sees a wide pair tile by tile.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.pairs import SETTINGS, PairStep
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import ModelFile, load_model
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.correlations import Cleaner, pair_method
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.edge.rig.model import Rig


def open_cleaner(options: Options) -> tuple[Cleaner, ModelFile]:
    """The network, which gives the magnitudes of the direct sound alone, and its file."""
    model = load_model(options.model, "fsgcc-cnn", SETTINGS)
    network = open_backend(model, options.backend)

    def clean(step: PairStep) -> Floats:
        return np.hstack([np.maximum(network.infer(tile)[0, 0], 0) for tile in step.tiles()])

    return Cleaner(clean, power=2.0), model


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    cleaner, model = open_cleaner(options)
    return pair_method(rig, cleaner, model_errors(model))
