"""What SSLIDE's decoders should draw: range-compensated surfaces (eq. 3), and the talker (4, 5)."""

import numpy as np
import torch

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.surfaces import ArraySurface, Surfaces

SIGMA_M = 0.25
_PATH_LEVEL = 0.7  # a peak along range that is this high, of the highest, is a path


def exponential_targets(cells: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """(frame, 1, row, column): exp(-d^2 / sigma^2), for cells (row, column, 3) and (frame, 3)."""
    squared = (cells[..., :2] - places[:, None, None, :2]).square().sum(dim=-1)
    return (-squared / SIGMA_M**2).exp()[:, None]


def least_ranges(array: ArraySurface, polar: Floats) -> Floats:
    """(frame,): the range of the nearest path, which the paper takes for the direct one."""
    profile = polar.max(axis=1)
    peaks = (profile >= np.roll(profile, 1, axis=1)) & (profile >= np.roll(profile, -1, axis=1))
    return np.asarray((peaks & (profile >= _PATH_LEVEL)).argmax(axis=1) * array.range_step_m)


def compensate(array: ArraySurface, beams: Complexes, place: Floats) -> Floats:
    """(frame, angle, range): the surface with its nearest path moved to the true range.

    Equation 3 turns every microphone's phase alike, so it is applied after the sum over them.
    """
    offsets_m = least_ranges(array, array.polar(beams)) - np.linalg.norm(place - array.centre)
    ramps = np.exp(1j * offsets_m[:, None] * array.wavenumbers).astype(np.complex64)
    return array.polar(beams * ramps[:, None])


def compensated_images(surfaces: Surfaces, spectra: Complexes, place: Floats) -> Floats:
    """(frame, array, row, column): the multipath decoder's targets."""
    pairs = zip(surfaces.arrays, surfaces.beams(spectra), strict=True)
    return np.stack([array.cartesian(compensate(array, b, place)) for array, b in pairs], axis=1)
