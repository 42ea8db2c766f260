"""The `sbl` baseline: multi-frequency sparse Bayesian learning, fitted anew to each step."""

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.covariance import unit_power
from hearwhere.edge.features.sparse_bayes import source_powers
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.error_model import shipped_errors
from hearwhere.edge.methods.narrowband import Narrowband
from hearwhere.edge.rig.model import Rig, Subarray

# A fixed number, not a run to convergence, so that a step takes a bounded time.
ITERATIONS = 15


def score(spectra: Complexes, _matrices: Floats, steering: Floats) -> Floats:
    """See `narrowband.Score`. The bins share their powers, so speech's spectrum is flattened."""
    return source_powers(unit_power(spectra), steering, ITERATIONS)


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""

    def estimator(subarray: Subarray) -> Narrowband:
        # The work for a bin grows with the square of the microphones, so more get fewer bins.
        return Narrowband(
            subarray, rig.speed_of_sound, score, stride=max(2, len(subarray.mics) // 2)
        )

    return Method(estimator=estimator, errors=shipped_errors("sbl", options.model))
