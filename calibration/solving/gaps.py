"""Where the microphones of one array are, and how late each channel is, from claps' arrivals.

A lead is how much shorter a clap's path to a microphone seems than the mean, in metres.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr

from hearwhere.calibration.solving.bundle import Bundle, independence, robust_scale, robustified
from hearwhere.calibration.solving.layout import MARK_SIGMA_M
from hearwhere.edge.conventions import Bools, Floats

AT_END = 0.92  # of the widest delay: within 23 degrees of the axis
_RIPPLE_M = 4e-5  # how differently two ends' claps meet a microphone's uneven phase
_SHORTFALLS = np.geomspace(0.0015, 0.06, 14)
_SHORTFALL_PRIOR = -0.5 * np.log(_SHORTFALLS / 0.005) ** 2


@dataclass(frozen=True)
class Shape:
    """Coordinates are along the axes that the array observes, about its centre."""

    mics: Floats  # (mic, axis)
    covariance: Floats  # of `mics`, flattened
    lates_m: Floats  # (mic,)
    late_sigmas_m: Floats
    angles: Floats  # (clap,) from the first axis
    errors_m: Floats  # (clap,) the worst microphone's
    used: Bools


def widest(slopes: Floats, sigmas: Floats) -> tuple[float, float]:
    """The slope that a perfectly aimed clap would give, and its deviation.

    Bad aim only ever shortens a delay, by an exponential amount if the aim is Gaussian. So the
    mean is too low and, with noise, the maximum too high: this is the posterior of the edge.
    """
    typical = np.sort(slopes)[-3:][0]
    edges = np.linspace(typical - 0.05, max(typical, np.sort(slopes)[-2:][0]) + 0.12, 400)
    short, means = (edges[:, None] - slopes)[:, None], _SHORTFALLS[:, None]
    aimed = 0.5 * (sigmas / means) ** 2 - short / means + log_ndtr(short / sigmas - sigmas / means)
    stray = np.log(0.25 * ndtr(short / sigmas) + 0.03)
    likelihood = np.logaddexp(aimed - np.log(means), stray).sum(axis=2)
    posterior = logsumexp(likelihood + _SHORTFALL_PRIOR, axis=1)
    weights = np.exp(posterior - logsumexp(posterior))
    mean = float(weights @ edges)
    return mean, float(np.sqrt(weights @ (edges - mean) ** 2))


def line_slopes(along: Floats, leads: Floats) -> Floats:
    """(clap,) about +1 from one end of the line and -1 from the other."""
    return np.asarray(leads @ along / (along @ along))


def end_claps(along: Floats, leads: Floats, sigmas: Floats) -> list[tuple[Bools, float, float]]:
    """For the + end and then the - end: its claps, its widest slope and the deviation of that."""
    slopes, noise = line_slopes(along, leads), np.hypot(0.6 * sigmas / np.linalg.norm(along), 0.001)
    ends = []
    for own in (slopes, -slopes):
        near = own > 0.5
        edge, sigma = widest(own[near], noise[near]) if near.any() else (1.0, np.inf)
        ends.append((near & (own > AT_END * edge) & (own < edge + 4 * noise + 0.01), edge, sigma))
    return ends


def line_shape(along: Floats, leads: Floats, sigmas: Floats) -> Shape:
    """From claps at both ends: a late channel shifts both alike, and a wrong place oppositely."""
    (plus, high, high_sigma), (minus, low, low_sigma) = end_claps(along, leads, sigmas)
    slopes, used = line_slopes(along, leads), plus | minus
    design = np.column_stack([np.ones(len(slopes)), slopes - (high - low) / 2])
    scaled = np.hypot(sigmas, 2e-4)
    for _ in range(4):
        solver = np.linalg.pinv(design[used] / scaled[used, None])
        early, shape = solver @ (leads[used] / scaled[used, None])
        errors = leads - design @ [early, shape]
        # With two microphones the slope takes up every error, and `widest` has counted it.
        sizes = np.linalg.norm(errors, axis=1) / np.sqrt(max(len(along) - 2, 1))
        scaled = np.hypot(np.hypot(sigmas, 2e-4), sizes / 2)
    variance = (np.sum((sizes / scaled)[used] ** 2) + 0.3) / (used.sum() - 1)
    noise = np.sqrt(variance * np.sum(solver**2, axis=1) + _RIPPLE_M**2)
    scale_sigma = np.hypot(high_sigma, low_sigma) / 2
    covariance = np.outer(shape, shape) * scale_sigma**2 + noise[1] ** 2 * np.eye(len(along))
    return Shape(
        mics=(shape * (high + low) / 2)[:, None],
        covariance=covariance,
        lates_m=-early,
        late_sigmas_m=np.hypot(np.hypot(noise[0], shape * scale_sigma), 2e-4),
        angles=np.arccos(np.clip(design[:, 1] * 2 / (high + low), -1, 1)),
        errors_m=np.abs(errors).max(axis=1),
        used=used,
    )


def flat_shape(mics: Floats, leads: Floats, sigmas: Floats) -> Shape:
    """From claps all round a board (mic, 2) in its plane, whose directions lie on a unit circle."""
    waves = leads @ np.linalg.pinv(mics).T @ [1, 1j]
    size = float(np.median(np.abs(waves)))
    own = np.column_stack([np.angle(waves), np.abs(waves) / size, np.full(len(waves), 0.6)])
    # A clap's own unknowns are its angle, the cosine of its elevation, and 1 / range.
    expected, slack = np.array([0, 1, 0.6]), np.array([np.inf, 0.02, 0.3])

    def predict(places: Floats, own: Floats) -> Floats:
        along = np.column_stack([np.cos(own[:, 0]), np.sin(own[:, 0])]) @ places.T * own[:, 1:2]
        return np.asarray(along - own[:, 2:] / 2 * (np.sum(places**2, axis=1) - along**2))

    fit = _Fit(mics * size, leads, sigmas, predict, expected, slack, own)
    for _ in range(3):
        fit.solve()
        slack[1] = max(slack[1] * fit.own_spread(1), 0.004)
    fit.solve()
    shape = fit.shape(fit.own[:, 0])
    waves = (leads + shape.lates_m) @ np.linalg.pinv(shape.mics).T
    noise = np.hypot(0.6 * sigmas / np.linalg.norm(shape.mics) * np.sqrt(2), 0.002)
    edge, sigma = widest(np.linalg.norm(waves, axis=1)[shape.used], noise[shape.used])
    flat = shape.mics.ravel()
    covariance = shape.covariance + np.outer(flat, flat) * sigma**2
    return replace(shape, mics=shape.mics * edge, covariance=covariance)


def marked_shape(
    mics: Floats, axes: int, marks: Floats, leads: Floats, sigmas: Floats, size_only: bool
) -> Shape:
    """From claps at known places, in any order. `mics` and `marks` are (_, 3) on the same axes.

    With `size_only`, the array keeps its proportions.
    """

    def predict(places: Floats, own: Floats) -> Floats:
        everywhere = np.hstack([places, mics[:, axes:]])
        return -np.asarray(np.linalg.norm(own[:, None] - everywhere, axis=2))

    predicted = predict(mics[:, :axes], marks)
    own = marks[np.std(leads[:, None] - predicted, axis=2).argmin(axis=1)]
    fit = _Fit(
        mics[:, :axes], leads, sigmas, predict, own, np.full(3, MARK_SIGMA_M), own, size_only
    )
    for _ in range(3):
        fit.solve()
    return fit.shape(np.arctan2(own[:, 1], own[:, 0]))


class _Fit:
    """Shared unknowns are the microphones' moves, then each channel's lateness."""

    def __init__(
        self,
        mics: Floats,
        leads: Floats,
        sigmas: Floats,
        predict: Callable[[Floats, Floats], Floats],
        expected: Floats,
        slack: Floats,
        own: Floats,
        size_only: bool = False,
    ) -> None:
        centring = np.kron(np.eye(len(mics)) - 1 / len(mics), np.eye(mics.shape[1]))
        self._moves = mics.reshape(-1, 1) / np.abs(mics).max() if size_only else centring
        self._count = self._moves.shape[1]
        self._mics, self._leads, self._predict = mics, leads, predict
        self._expected, self._slack = expected, slack
        self._sigmas = np.hypot(0.7 * sigmas, 1e-4)[:, None]
        self._weights = independence(leads / np.linalg.norm(mics), 0.03)[:, None]
        self._shared, self.own = np.zeros(self._count + len(mics)), own
        self._bundle = Bundle(self._errors, lambda shared: shared / 0.03)

    def _moved(self, shared: Floats) -> Floats:
        return self._mics + (self._moves @ shared[: self._count]).reshape(self._mics.shape)

    def _misfits(self, shared: Floats, own: Floats) -> Floats:
        misfits = self._leads + shared[self._count :] - self._predict(self._moved(shared), own)
        return np.asarray(misfits - misfits.mean(axis=1, keepdims=True))

    def _errors(self, shared: Floats, own: Floats) -> Floats:
        rows = [self._misfits(shared, own) / self._sigmas, (own - self._expected) / self._slack]
        return np.asarray(robustified(np.hstack(rows)) * self._weights)

    def solve(self) -> None:
        self._shared, self.own = self._bundle.solve(self._shared, self.own, 40)
        count = len(self._mics)
        self._redundancy = self._bundle.redundancy(self._shared, self.own)
        errors = self._misfits(self._shared, self.own) / self._sigmas
        redundancy = np.maximum(self._redundancy[:, :count] - 1 / count, 0)
        self._sigmas = np.maximum(self._sigmas * max(robust_scale(errors, redundancy), 0.8), 1e-4)

    def own_spread(self, column: int) -> float:
        errors = ((self.own - self._expected) / self._slack)[:, column]
        return robust_scale(errors, self._redundancy[:, len(self._mics) + column])

    def shape(self, angles: Floats) -> Shape:
        size, count = self._count, len(self._mics)
        covariance = self._bundle.covariance(self._shared, self.own)
        misfits = np.abs(self._misfits(self._shared, self.own))
        centring, moves = np.eye(count) - 1 / count, self._moves
        strays = np.abs((self.own - self._expected) / self._slack).max(axis=1)
        return Shape(
            mics=self._moved(self._shared),
            covariance=moves @ covariance[:size, :size] @ moves.T
            + _RIPPLE_M**2 * np.eye(len(moves)),
            lates_m=centring @ self._shared[size:],
            late_sigmas_m=np.sqrt(np.diag(centring @ covariance[size:, size:] @ centring) + 4e-8),
            angles=angles,
            errors_m=misfits.max(axis=1),
            used=(np.median(misfits / self._sigmas, axis=1) < 3.5) & (strays < 6),
        )
