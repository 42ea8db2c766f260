"""The `srp-phat` baseline: the power of a beam steered over spectra that keep only their phase."""

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.beams import pair_powers, phase_transform
from hearwhere.edge.features.covariance import covariances
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.error_model import shipped_errors
from hearwhere.edge.methods.narrowband import Narrowband
from hearwhere.edge.rig.model import Rig


def score(spectra: Complexes, _matrices: Floats, steering: Floats) -> Floats:
    """See `narrowband.Score`. A plane wave scores 1 for each frame."""
    return pair_powers(covariances(phase_transform(spectra)) / len(spectra), steering)


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    return Method(
        estimator=lambda subarray: Narrowband(subarray, rig.speed_of_sound, score),
        errors=shipped_errors("srp-phat", options.model),
    )
