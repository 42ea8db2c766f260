"""Robust least squares over unknowns that all sounds share, and a few that each sound has alone.

SciPy sees only the shared ones: each sound's own are solved inside (variable projection, with
Kaufman's Jacobian), so that time grows linearly with the number of sounds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import least_squares

from hearwhere.edge.conventions import Floats, Ints

_STEP = 1e-6
_TAIL = 1.6  # deviations, beyond which an error is more likely an echo than noise
_RIDGE = 1e-2  # a sound's own unknowns are metres or less


def robustified(errors: Floats) -> Floats:
    """Errors in deviations, bent so that their squares are Cauchy's loss."""
    return np.asarray(np.sign(errors) * _TAIL * np.sqrt(np.log1p((errors / _TAIL) ** 2)))


@dataclass(frozen=True)
class Bundle:
    """A bundle adjustment, whose two functions give errors in deviations."""

    errors: Callable[[Floats, Floats], Floats]  # shared and own (sound, n) to (sound, row)
    priors: Callable[[Floats], Floats]  # shared to (row,)
    free: Ints | slice = field(default_factory=lambda: slice(None))  # the other shared are held
    vectorized: bool = False  # whether `errors` broadcasts over a leading axis of either argument

    def solve(self, shared: Floats, own: Floats, most_steps: int = 25) -> tuple[Floats, Floats]:
        """The shared and own unknowns at the nearest minimum."""
        best = {"cost": np.array(np.inf), "own": own}

        def whole(free: Floats) -> Floats:
            trial = shared.copy()
            trial[self.free] = free
            return trial

        def residuals(free: Floats) -> Floats:
            trial = whole(free)
            placed = self.place(trial, best["own"], 4)
            rows = np.concatenate([self.errors(trial, placed).ravel(), self.priors(trial)])
            if rows @ rows < best["cost"]:
                best.update(cost=rows @ rows, own=placed)
            return rows

        def jacobian(at: Floats) -> Floats:
            return self.jacobian(whole(at), best["own"])

        start = shared[self.free]
        fit = least_squares(
            residuals, start, jacobian, x_scale="jac", ftol=3e-5, xtol=None, max_nfev=most_steps
        )
        return whole(fit.x), best["own"]

    def place(self, shared: Floats, own: Floats, steps: int = 10) -> Floats:
        """Each sound's own unknowns, by Levenberg-Marquardt on all sounds at once."""
        errors, damping = self.errors(shared, own), np.full(len(own), 1e-4)
        for _ in range(steps if own.shape[1] else 0):
            jacobian = self._own_jacobian(shared, own, errors)
            normal = _normal(jacobian)
            normal *= 1 + damping[:, None, None] * np.eye(own.shape[1])
            trial = own - np.linalg.solve(normal, jacobian @ errors[..., None])[..., 0]
            tried = self.errors(shared, trial)
            gains = np.sum(errors**2 - tried**2, axis=1)
            better = gains[:, None] > 0
            own, errors = np.where(better, trial, own), np.where(better, tried, errors)
            damping *= np.where(gains > 0, 0.2, 100)
            if np.abs(gains).max() < 1e-3:
                break
        return own

    def jacobian(self, shared: Floats, own: Floats) -> Floats:
        """The Jacobian (row, free), less what sounds' own unknowns absorb. Priors come last."""
        errors, priors = self.errors(shared, own), self.priors(shared)
        nudged = shared + _STEP * np.eye(len(shared))[self.free]
        moved = (
            self.errors(nudged, own) if self.vectorized else [self.errors(n, own) for n in nudged]
        )
        jacobian = np.moveaxis(moved - errors, 0, -1) / _STEP
        if own.shape[1]:
            mine = self._own_jacobian(shared, own, errors)
            jacobian -= mine.swapaxes(1, 2) @ np.linalg.solve(_normal(mine), mine @ jacobian)
        of_priors = np.stack([self.priors(n) - priors for n in nudged], axis=-1) / _STEP
        return np.vstack([jacobian.reshape(-1, len(nudged)), of_priors])

    def covariance(self, shared: Floats, own: Floats) -> Floats:
        """The covariance of the shared unknowns. Each free one must have a prior."""
        jacobian = self.jacobian(shared, own)
        sizes = np.linalg.norm(jacobian, axis=0)
        inverse = np.zeros((len(shared), len(jacobian)))
        inverse[self.free] = np.linalg.pinv(jacobian / sizes, rcond=1e-12) / sizes[:, None]
        return np.asarray(inverse @ inverse.T)

    def redundancy(self, shared: Floats, own: Floats) -> Floats:
        """Redundancy numbers (sound, row): the share of each error that its residual keeps."""
        errors, jacobian = self.errors(shared, own), self.jacobian(shared, own)
        taken = np.sum(np.linalg.qr(jacobian)[0][: errors.size] ** 2, axis=1).reshape(errors.shape)
        if own.shape[1]:
            mine = self._own_jacobian(shared, own, errors)
            taken += np.sum(mine * np.linalg.solve(_normal(mine), mine), axis=1)
        return np.asarray(np.clip(1 - taken, 0, 1))

    def _own_jacobian(self, shared: Floats, own: Floats, errors: Floats) -> Floats:
        nudged = own + _STEP * np.eye(own.shape[1])[:, None]
        moved = (
            self.errors(shared, nudged)
            if self.vectorized
            else [self.errors(shared, n) for n in nudged]
        )
        return np.asarray(np.swapaxes(moved - errors, 0, 1) / _STEP)


def _normal(jacobian: Floats) -> Floats:
    return np.asarray(jacobian @ jacobian.swapaxes(1, 2) + _RIDGE * np.eye(jacobian.shape[1]))


def robust_scale(errors: Floats, redundancy: Floats) -> float:
    """How large `errors` are against their stated deviations. With few to judge by, it is 1."""
    sizes = np.abs(errors) / np.sqrt(np.maximum(redundancy, 1e-3))
    sizes, weights = np.append(sizes, 0.6745), np.append(redundancy, 2.0)
    order = np.argsort(sizes)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(weights.sum() / 2, below, sizes[order]) / 0.6745)


def independence(points: Floats, width: float, alike: float = 0.7) -> Floats:
    """(sound,) weights that count sounds from one place as few: they share that place's echoes."""
    squares = np.sum((points[:, None] - points) ** 2, axis=-1)
    company = np.exp(-0.5 * squares / width**2).sum(axis=1)
    return np.asarray(1 / np.sqrt(1 + alike * (company - 1)))
