"""`fsgcc-svd`: the part of the FS-GCC matrix that all bands agree on (Cobos and others, 2019)."""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.low_rank import rank_one
from hearwhere.edge.features.pairs import PairStep
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.correlations import Cleaner, pair_method
from hearwhere.edge.methods.error_model import shipped_errors
from hearwhere.edge.rig.model import Rig


def clean(step: PairStep) -> Floats:
    """The matrix's rank-one part, over the lags that the pair can have."""
    cleaned = np.zeros(step.matrix.shape, np.float32)
    cleaned[:, step.near] = rank_one(step.matrix[:, step.near])
    return cleaned


CLEANER = Cleaner(clean, power=1.0)


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    return pair_method(rig, CLEANER, shipped_errors("fsgcc-svd", options.model))
