"""`fsgcc-wsvd`: `fsgcc-svd` after noisy bands are turned down (Cobos and others, 2019)."""

from dataclasses import replace

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.low_rank import band_weights
from hearwhere.edge.features.pairs import PairStep
from hearwhere.edge.methods import fsgcc_svd
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.correlations import Cleaner, pair_method
from hearwhere.edge.methods.error_model import shipped_errors
from hearwhere.edge.rig.model import Rig


def clean(step: PairStep) -> Floats:
    """The weighted matrix's rank-one part."""
    weighted = step.matrix * band_weights(step.bands, step.cross)
    return fsgcc_svd.clean(replace(step, matrix=weighted))


CLEANER = Cleaner(clean, power=0.5)


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    return pair_method(rig, CLEANER, shipped_errors("fsgcc-wsvd", options.model))
