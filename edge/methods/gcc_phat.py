"""`gcc-phat`: each pair's whitened cross-correlation as it is (Knapp and Carter, 1976)."""

from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.correlations import pair_method
from hearwhere.edge.methods.error_model import shipped_errors
from hearwhere.edge.rig.model import Rig


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    return pair_method(rig, None, shipped_errors("gcc-phat", options.model))
