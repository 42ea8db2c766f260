"""The shape of a set of microphones: its axes, and its compact subarrays."""

import numpy as np

from hearwhere.edge.conventions import Floats, Ints

# Up to this width, a talker half a metre away is still about a plane wave.
COMPACT_M = 0.35


def distances(mics: Floats) -> Floats:
    """(mic, mic) distances."""
    return np.asarray(np.linalg.norm(mics[:, None] - mics, axis=-1))


def principal_axes(mics: Floats, facing: Floats) -> tuple[Floats, Floats]:
    """Axes (3, 3) as rows, widest first, and the RMS spread along each: 0 if too thin to use.

    `facing` holds the array's own x, y and z axes as rows. They choose a line's front, which is its
    second axis and level, and a flat board's, which is its third.
    """
    centred = mics - mics.mean(axis=0)
    variances, columns = np.linalg.eigh(centred.T @ centred / len(mics))
    spreads, axes = np.sqrt(np.abs(variances[::-1])), columns.T[::-1].copy()
    spreads[1:][spreads[1:] < max(0.1 * spreads[0], 0.002)] = 0
    if spreads[1] == 0:
        level = np.cross(axes[0], [0.0, 0.0, 1.0])
        if np.linalg.norm(level) > 1e-6:
            axes[1] = _towards(level / np.linalg.norm(level), facing)
            axes[2] = np.cross(axes[0], axes[1])
    else:
        axes[2] = _towards(axes[2], facing[[2, 0, 1]])
    return axes, spreads


def _towards(axis: Floats, preferences: Floats) -> Floats:
    """`axis` or its opposite: whichever agrees with the first preference that tells them apart."""
    agreement = next(dot for dot in preferences @ axis if abs(dot) > 0.1)
    return axis if agreement > 0 else -axis


def compact_subarrays(mics: Floats) -> list[Ints]:
    """Split a wide array into subarrays that each see a plane wave, none of one microphone."""
    everyone = np.arange(len(mics))
    if len(mics) < 4 or distances(mics).max() <= COMPACT_M:
        return [everyone]
    along = mics @ principal_axes(mics, np.eye(3))[0][0]
    order = np.argsort(along)

    def widest_half(cut: int) -> float:
        return float(max(distances(mics[rows]).max() for rows in (order[:cut], order[cut:])))

    spacings = distances(mics)
    nearest = np.argsort(spacings, axis=1)[:, 1]

    def strands(cut: int) -> bool:
        """Whether the cut leaves a microphone much further from company than it was."""
        side = np.isin(everyone, order[:cut])
        company = np.where(
            side[:, None] == side, spacings + np.diag(np.full(len(mics), np.inf)), np.inf
        )
        return bool((company.min(axis=1) > np.maximum(2 * spacings[everyone, nearest], 0.1)).any())

    cut = min(range(2, len(mics) - 1), key=lambda cut: (strands(cut), widest_half(cut)))
    halves = np.sort(order[:cut]), np.sort(order[cut:])
    return [half[rows] for half in halves for rows in compact_subarrays(mics[half])]
