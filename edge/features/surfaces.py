"""SSLIDE's likelihood surfaces (Wu et al., ICASSP 2021, equation 2) and their Cartesian form.

P(angle, d) = |sum over mics i and bins l of Y_il exp(-j k_l lead_i(angle)) exp(j k_l d)|, with k_l
the wavenumber of bin l. The sum over l is an inverse FFT, so d repeats every 16 ms of travel.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats
from hearwhere.edge.features.place_map import BINS, FRAME, PlaceMap
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.model import Array, Rig
from hearwhere.edge.rig.shape import distances, principal_axes

ANGLES, RANGES = 73, BINS
LOADING = 0.03  # of the diffuse field's coherence, for the microphones' own noise
BEST_FIT = 0.98  # keeps one bin's evidence finite


@dataclass(frozen=True)
class Views:
    """Which images each array gives. The defaults are the paper's."""

    whitened: bool = False  # against diffuse echoes, with each bin at unit power
    ranged: bool = True  # the surface itself
    bearing: bool = False  # the surface without its range term: one value for each angle

    @property
    def count(self) -> int:
        """Images for each array."""
        return self.ranged + self.bearing


class ArraySurface:
    """One array's surface. A line's angle is from broadside; any other's is the azimuth."""

    def __init__(self, array: Array, places: PlaceMap, speed: float, whitened: bool) -> None:
        self.centre, self.whitened = array.centre, whitened
        self.wavenumbers = 2 * np.pi * np.arange(1, BINS + 1) * RATE_HZ / FRAME / speed
        self.range_step_m = speed * FRAME / RATE_HZ / RANGES
        offsets = places.cells() - array.centre
        ranges = np.maximum(np.linalg.norm(offsets, axis=-1), 1e-9)
        self.directions, turns = _directions(array, offsets / ranges[..., None])
        # Where each cell falls on the surface, in fractions of its rows and columns.
        self.cell_angles = np.minimum(turns * (ANGLES - 1), ANGLES - 1.001).astype(np.float32)
        self.cell_ranges = (ranges / self.range_step_m % RANGES).astype(np.float32)

        leads_m = (array.mics - array.centre) @ self.directions.T
        waves = np.exp(1j * self.wavenumbers[:, None, None] * leads_m)
        whitening = np.tile(np.eye(len(array.mics)), (BINS, 1, 1))
        if whitened:
            diffuse = np.sinc(self.wavenumbers[:, None, None] * distances(array.mics) / np.pi)
            values, vectors = np.linalg.eigh(diffuse + LOADING * whitening)
            whitening = vectors / np.sqrt(values)[:, None] @ vectors.transpose(0, 2, 1)
            waves = whitening @ waves
            waves /= np.linalg.norm(waves, axis=1, keepdims=True)
        self._whitening = np.ascontiguousarray(whitening.transpose(1, 2, 0), np.float32)
        self._steering = np.ascontiguousarray([waves.T.real, waves.T.imag], np.float32)

    def beams(self, spectra: Complexes) -> Complexes:
        """(frame, angle, bin): the sum over microphones, for spectra (mic, frame, DC and bins)."""
        return _beams(np.ascontiguousarray(spectra), self._whitening, self._steering, self.whitened)

    def polar(self, beams: Complexes) -> Floats:
        """(frame, angle, range): equation 2, over each frame's maximum."""
        return _unit_magnitudes(scipy.fft.ifft(beams))

    def bearing(self, beams: Complexes) -> Floats:
        """(frame, angle, 1), from 0 to 1: the surface's RMS over range, over its maximum.

        Whitened bins are pooled as log-likelihoods instead, in which a clean bin counts for more.
        """
        return _evidence(beams) if self.whitened else _unit_levels(beams)

    def cartesian(self, polar: Floats) -> Floats:
        """(frame, row, column): `polar` or `bearing` on the map, interpolated linearly."""
        return _cartesian(polar, self.cell_angles, self.cell_ranges)


class Surfaces:
    """A rig's images, array by array."""

    def __init__(self, rig: Rig, places: PlaceMap, views: Views) -> None:
        speed, self._views = rig.speed_of_sound, views
        self.arrays = [ArraySurface(a, places, speed, views.whitened) for a in rig.arrays]
        self.shape = (len(rig.arrays) * views.count, places.rows, places.columns)
        self._cuts = np.cumsum([len(array.mics) for array in rig.arrays])[:-1]

    def beams(self, spectra: Complexes) -> list[Complexes]:
        """Each array's beams, for the spectra of all microphones."""
        pieces = np.split(spectra, self._cuts)
        return [array.beams(own) for array, own in zip(self.arrays, pieces, strict=True)]

    def __call__(self, spectra: Complexes) -> Floats:
        """(frame, *shape), from 0 to 1."""
        images = []
        for array, beams in zip(self.arrays, self.beams(spectra), strict=True):
            if self._views.ranged:
                images.append(array.cartesian(array.polar(beams)))
            if self._views.bearing:
                images.append(array.cartesian(array.bearing(beams)))
        return np.stack(images, axis=1)


def _directions(array: Array, towards: Floats) -> tuple[Floats, Floats]:
    """The (angle, 3) to steer to, and how far through them, 0 to 1, each of `towards` lies."""
    axes, spreads = principal_axes(array.mics, array.rig_from_array.T)
    if spreads[1] == 0:
        angles = np.linspace(-np.pi / 2, np.pi / 2, ANGLES)
        directions = np.outer(np.sin(angles), axes[0]) + np.outer(np.cos(angles), axes[1])
        return directions, np.arcsin(np.clip(towards @ axes[0], -1, 1)) / np.pi + 0.5
    # The surface has no axis for elevation, so it is steered to the map's typical one.
    angles, rise = np.linspace(-np.pi, np.pi, ANGLES), np.median(towards[..., 2])
    level = np.sqrt(1 - rise**2)
    directions = np.stack([level * np.cos(angles), level * np.sin(angles), rise + 0 * angles], 1)
    return directions, np.arctan2(towards[..., 1], towards[..., 0]) / (2 * np.pi) + 0.5


@kernel
def _beams(spectra: Complexes, whitening: Floats, steering: Floats, to_unit: bool) -> Complexes:
    mics, frames, _ = spectra.shape
    beams = np.empty((frames, ANGLES, BINS), np.complex64)
    re, im = np.empty((mics, BINS), np.float32), np.empty((mics, BINS), np.float32)
    sum_re, sum_im = np.empty(BINS, np.float32), np.empty(BINS, np.float32)
    for frame in range(frames):
        re[:] = 0
        im[:] = 0
        for mic in range(mics):
            for other in range(mics):
                for k in range(BINS):
                    re[mic, k] += whitening[mic, other, k] * spectra[other, frame, k + 1].real
                    im[mic, k] += whitening[mic, other, k] * spectra[other, frame, k + 1].imag
        if to_unit:
            norms = np.sqrt((re * re + im * im).sum(axis=0) + np.float32(1e-30))
            re /= norms
            im /= norms
        for angle in range(ANGLES):
            sum_re[:] = 0
            sum_im[:] = 0
            for mic in range(mics):
                for k in range(BINS):
                    cos, sin = steering[0, angle, mic, k], steering[1, angle, mic, k]
                    sum_re[k] += re[mic, k] * cos + im[mic, k] * sin
                    sum_im[k] += im[mic, k] * cos - re[mic, k] * sin
            out = beams[frame, angle].view(np.float32)
            for k in range(BINS):
                out[2 * k], out[2 * k + 1] = sum_re[k], sum_im[k]
    return beams


@kernel
def _unit_magnitudes(values: Complexes) -> Floats:
    magnitudes = np.empty(values.shape, np.float32)
    for frame in range(len(values)):
        parts, out = values[frame].reshape(-1).view(np.float32), magnitudes[frame].reshape(-1)
        for n in range(out.size):
            out[n] = np.sqrt(parts[2 * n] * parts[2 * n] + parts[2 * n + 1] * parts[2 * n + 1])
        out *= np.float32(1) / (out.max() + np.float32(1e-30))
    return magnitudes


@kernel
def _unit_levels(beams: Complexes) -> Floats:
    """By Parseval's theorem, the RMS over bins is in proportion to the RMS over range."""
    levels = np.zeros((len(beams), ANGLES, 1), np.float32)
    for frame in range(len(beams)):
        for angle in range(ANGLES):
            parts = beams[frame, angle].view(np.float32)
            levels[frame, angle, 0] = np.sqrt(np.sum(parts * parts))
        levels[frame] /= levels[frame].max() + np.float32(1e-30)
    return levels


@kernel
def _evidence(beams: Complexes) -> Floats:
    """One minus the geometric mean of the bins' misfits."""
    evidence = np.empty((len(beams), ANGLES, 1), np.float32)
    for frame in range(len(beams)):
        for angle in range(ANGLES):
            parts, product = beams[frame, angle].view(np.float32), 1.0
            for k in range(BINS):  # at least 0.02^128, which float64 holds
                product *= 1 - BEST_FIT * np.float64(parts[2 * k] ** 2 + parts[2 * k + 1] ** 2)
            evidence[frame, angle, 0] = 1 - product ** (1 / BINS)
    return evidence


@kernel
def _cartesian(polar: Floats, angles: Floats, ranges: Floats) -> Floats:
    frames, _, width = polar.shape
    rows, columns = angles.shape
    images = np.empty((frames, rows, columns), np.float32)
    last = width - 1  # the width is a power of two, so this mask wraps the range
    for frame in range(frames):
        surface = polar[frame]
        for row in range(rows):
            for column in range(columns):
                angle, distance = angles[row, column], ranges[row, column]
                a, d = int(angle), int(distance)
                across, along = angle - np.float32(a), distance - np.float32(d)
                near, far = d & last, (d + 1) & last
                low = surface[a, near] + along * (surface[a, far] - surface[a, near])
                high = surface[a + 1, near] + along * (surface[a + 1, far] - surface[a + 1, near])
                images[frame, row, column] = low + across * (high - low)
    return images
