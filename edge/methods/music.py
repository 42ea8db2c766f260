"""The `music` baseline. Speech is sparse, so each frequency of a step is given one source."""

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.beams import music_spectra
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.error_model import shipped_errors
from hearwhere.edge.methods.narrowband import Narrowband
from hearwhere.edge.rig.model import Rig


def score(_spectra: Complexes, matrices: Floats, steering: Floats) -> Floats:
    """See `narrowband.Score`."""
    return music_spectra(matrices, steering)


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    return Method(
        estimator=lambda subarray: Narrowband(subarray, rig.speed_of_sound, score),
        errors=shipped_errors("music", options.model),
    )
