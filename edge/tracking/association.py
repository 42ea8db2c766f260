"""Joint probabilistic data association (Fortmann, Bar-Shalom and Scheffe, 1983).

A subarray has few peaks, so the sum over all joint events is exact: it runs through the tracks,
forwards and backwards, with the set of peaks that are taken as its state.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.jit import kernel


@kernel
def marginals(weights: Floats) -> Floats:
    """Association probabilities (track, peak or none), from each track's own weights for them.

    No peak has two tracks, and a peak that has none weighs 1.
    """
    tracks, peaks = weights.shape[0], weights.shape[1] - 1
    sets = 1 << peaks
    # The weight of all that the tracks from one on can do, once a set of peaks is taken.
    rest = np.ones((tracks + 1, sets))
    for track in range(tracks - 1, -1, -1):
        for taken in range(sets):
            total = weights[track, peaks] * rest[track + 1, taken]
            for peak in range(peaks):
                if not taken >> peak & 1:
                    total += weights[track, peak] * rest[track + 1, taken | 1 << peak]
            rest[track, taken] = total
    probabilities, reached = np.zeros(weights.shape), np.zeros(sets)
    reached[0] = 1 / rest[0, 0]
    for track in range(tracks):
        for taken in range(sets - 1, -1, -1):  # larger sets first, so that `reached` can be reused
            for peak in range(peaks):
                if not taken >> peak & 1:
                    weight = reached[taken] * weights[track, peak]
                    probabilities[track, peak] += weight * rest[track + 1, taken | 1 << peak]
                    reached[taken | 1 << peak] += weight
            reached[taken] *= weights[track, peaks]
            probabilities[track, peaks] += reached[taken] * rest[track + 1, taken]
    return probabilities
