"""`direct-path` with a hand-made onset weight in place of its network: the ablation."""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.cues import OVER_FLOOR, OVER_PEAK
from hearwhere.edge.features.direct_path import BINS, FRAMES
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.direct_path import WeightedBins
from hearwhere.edge.methods.error_model import shipped_errors
from hearwhere.edge.rig.model import Rig


def onset_weights(inputs: Floats) -> Floats:
    """Trust a bin as it rises over its decaying peak and over the background, up to 11 dB each."""
    cues = np.minimum(inputs[0], 0.3)
    logs = np.full((1, 2, FRAMES, BINS), 2.5, np.float32)
    logs[0, 0] = 12 * cues[OVER_PEAK] + 6 * cues[OVER_FLOOR] - 5.5
    return logs


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    return Method(
        estimator=lambda subarray: WeightedBins(subarray, rig.speed_of_sound, onset_weights),
        errors=shipped_errors("onset-weight", options.model),
        learns_background=True,
    )
