"""The DOAs of sounds whose echo from a wall close to the array comes too soon to be gated out.

Taken for one plane wave, a sound and that echo give the mean of their DOAs, which hides the array's
turn from the wall. But each microphone then has its own distance from the wall, and so its own comb
filter. Fitting the wall's image source to all the sounds at once tells the two waves apart. The
fit is deterministic maximum likelihood, with each sound's spectrum and level of noise unknown.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks

from hearwhere.calibration.solving.bundle import Bundle
from hearwhere.edge.conventions import Complexes, Floats

_AZIMUTHS = np.radians(np.arange(0, 360, 2))
_DISTANCES_M = np.arange(0.01, 0.26, 0.01)
_USUAL_REFLECTION, _WEAKEST_REFLECTION = 0.7, 0.15
_WALL_SIGMAS = np.array([1.0, 0.3, 0.3])  # about what the search found
_ELEVATION_SIGMA = np.radians(15)
_START_ELEVATIONS = np.radians([-40, -10, 10, 40])
_FEWEST_SOUNDS, _MOST_SEARCHED, _STARTS = 6, 40, 2
_EVIDENCE = 0.1
_NO_WALL = np.zeros(0)


@dataclass(frozen=True)
class Wall:
    """A wall beside an array, and the sounds as they are without its echo."""

    distance_m: float
    evidence: float  # the mean log ratio of the misfit without the wall to that with it
    directions: Floats  # (sound, 3) unit vectors in the rig's axes


def find_wall(mics: Floats, spectra: Complexes, wavenumbers: Floats) -> Wall | None:
    """The upright wall that spectra (sound, mic, bin) show, if any. `mics` are in the rig's frame.

    The spectra are over their noise, and the microphones' known delays are undone.
    """
    if len(spectra) < _FEWEST_SOUNDS:
        return None
    model = _ImageModel(mics - mics.mean(axis=0), wavenumbers)
    bare_misfits = model.refine(spectra, _NO_WALL, model.search_free_field(spectra))[2]
    fits = (model.refine(spectra, *start) for start in model.search_walls(spectra))
    wall, angles, misfits = min(fits, key=lambda fit: np.log(fit[2]).sum())
    _, distance_m, reflection = wall.tolist()
    evidence = float(np.mean(np.log(bare_misfits / misfits)))
    if evidence > _EVIDENCE and distance_m > 0 and reflection > _WEAKEST_REFLECTION:
        return Wall(distance_m, evidence, _unit(*angles.T))
    return None


@dataclass(frozen=True)
class _ImageModel:
    """A plane wave and its image in one wall.

    A wall is the azimuth of its normal, its distance and its reflection coefficient. Spectra are
    (sound, mic, bin), and angles are (sound, 2): azimuth and elevation.
    """

    mics: Floats  # about their centre
    wavenumbers: Floats  # (bin,)

    def search_free_field(self, spectra: Complexes) -> Floats:
        """The angles of each sound's strongest plane wave."""
        grid = np.stack(np.meshgrid(_AZIMUTHS, _START_ELEVATIONS), axis=-1).reshape(-1, 2)
        steering = self._plane_waves(_unit(*grid.T)).conj()
        beams = np.einsum("amb,smb->sab", steering, spectra, optimize=True)
        return np.asarray(grid[np.sum(np.abs(beams) ** 2, axis=2).argmax(axis=1)])

    def search_walls(self, spectra: Complexes) -> Iterator[tuple[Floats, Floats]]:
        """The best few walls on a grid, and the sounds' angles with each.

        A wall's comb shares its notches with that of one three times as far, so one is not enough.
        """
        steering = self._plane_waves(_unit(_AZIMUTHS, 0 * _AZIMUTHS)).astype(np.complex64)
        beams = np.einsum("amb,smb->asb", steering.conj(), spectra.astype(np.complex64))
        count, reflection = len(_AZIMUTHS), _USUAL_REFLECTION
        incidences = np.arange(-count // 4, count // 4 + 1)
        detours = 2 * np.cos(_AZIMUTHS[incidences])[:, None, None] * _DISTANCES_M
        echoes = reflection * np.exp(-1j * self.wavenumbers[:, None] * detours).astype(np.complex64)

        def explained(normal: int, beams: Complexes) -> Floats:
            """The power (incidence, sound, distance) along the sum of the two steering vectors."""
            direct = (normal + incidences) % count
            image = (normal + count // 2 - incidences) % count
            overlaps = np.sum(steering[direct].conj() * steering[image], axis=1)[..., None]
            norms = len(self.mics) * (1 + reflection**2) + 2 * (echoes * overlaps).real
            powers = np.abs(beams[direct]) ** 2 + np.abs(reflection * beams[image]) ** 2
            cross = (beams[direct] * beams[image].conj()) @ (echoes / norms)
            return np.asarray(powers @ (1 / norms) + 2 * cross.real)

        some, normals = slice(None, None, len(spectra) // _MOST_SEARCHED + 1), range(0, count, 2)
        totals = np.sum(np.abs(spectra[some]) ** 2, axis=(1, 2))[:, None]
        left = np.array([totals - explained(n, beams[:, some]).max(axis=0) for n in normals])
        costs = np.log(np.maximum(left, 1e-6 * totals)).sum(axis=1)
        by_distance = np.pad(costs.min(axis=0), 1, constant_values=np.inf)
        dips = find_peaks(-by_distance)[0]
        for column in dips[np.argsort(by_distance[dips])[:_STARTS]] - 1:
            normal = normals[costs[:, column].argmin()]
            best = incidences[explained(normal, beams)[..., column].argmax(axis=0)]
            azimuths = _AZIMUTHS[(normal + best) % count]
            wall = np.array([_AZIMUTHS[normal], _DISTANCES_M[column], reflection])
            # A level board cannot tell up from down, so a start at level would never leave it.
            yield wall, np.column_stack([azimuths, np.full(len(azimuths), 0.1)])

    def refine(
        self, spectra: Complexes, start: Floats, angles: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The nearest best wall and angles, and the mean power (sound,) that they leave."""

        def errors(wall: Floats, angles: Floats) -> Floats:
            left = spectra - self._modelled(spectra, wall, angles)
            left = (left / sigmas).reshape(len(angles), -1)
            return np.hstack([left.real, left.imag, angles[:, 1:] / _ELEVATION_SIGMA])

        wall, bundle = start, Bundle(errors, lambda wall: (wall - start) / _WALL_SIGMAS)
        for _ in range(2):
            modelled = self._modelled(spectra, wall, angles)
            sigmas = np.sqrt(_mean_power(spectra - modelled))[:, None, None]
            spectra = spectra / _responses(spectra / sigmas, modelled / sigmas)
            if len(wall):
                wall, angles = bundle.solve(wall, angles, 5)
            else:
                angles = bundle.place(wall, angles, 5)
        return wall, angles, _mean_power(spectra - self._modelled(spectra, wall, angles))

    def _modelled(self, spectra: Complexes, wall: Floats, angles: Floats) -> Complexes:
        """The spectra's projection on the steering vectors."""
        directions = _unit(*angles.T)
        steering = self._plane_waves(directions)
        if len(wall):
            azimuth, distance_m, reflection = wall
            normal = np.array([np.cos(azimuth), np.sin(azimuth), 0])
            cosines = (directions @ normal)[:, None]
            echoes = reflection * np.exp(-2j * distance_m * cosines * self.wavenumbers)
            steering += self._plane_waves(directions - 2 * cosines * normal) * echoes[:, None]
        norms = np.sum(steering.real**2 + steering.imag**2, axis=1)
        return np.asarray(steering * (np.sum(steering.conj() * spectra, axis=1) / norms)[:, None])

    def _plane_waves(self, directions: Floats) -> Complexes:
        return np.exp(1j * (directions @ self.mics.T)[..., None] * self.wavenumbers)


def _responses(heard: Complexes, modelled: Complexes) -> Complexes:
    """Each microphone's own response (mic, bin), drawn towards 1 where the sounds are weak."""
    energy = np.sum(np.abs(modelled) ** 2, axis=0)
    ridge = 0.1 * energy.mean()
    return np.asarray((np.sum(modelled.conj() * heard, axis=0) + ridge) / (energy + ridge))


def _mean_power(spectra: Complexes) -> Floats:
    return np.asarray(np.mean(np.abs(spectra) ** 2, axis=(1, 2)) + 1e-12)


def _unit(azimuths: Floats, elevations: Floats) -> Floats:
    level = np.cos(elevations)
    return np.stack([level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)], -1)
