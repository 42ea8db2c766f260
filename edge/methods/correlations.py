"""What the GCC methods share: each pair's cleaned correlation, laid on a grid of directions."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats, Ints
from hearwhere.edge.errors import InputError
from hearwhere.edge.features.gcc import correlate, interpolate
from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.features.pairs import LONGEST_DELAY, PairFrontEnd, PairStep, choose_pairs
from hearwhere.edge.methods.base import Estimator, Method, SpatialSpectrum
from hearwhere.edge.methods.error_model import ErrorModel
from hearwhere.edge.rig.model import Rig, Subarray
from hearwhere.edge.rig.shape import COMPACT_M

FINE = 8  # points of a correlation in each sample
_BEYOND = 1.15  # grids reach a little past end-fire


@dataclass(frozen=True)
class Cleaner:
    """How an FS-GCC method cleans a pair's matrix. Where one is wanted, None is plain GCC-PHAT."""

    matrix: Callable[[PairStep], Floats]  # real (band, lag), peaking at the pair's delay
    power: float  # of a cleaned band's height, as its weight; chosen on simulated scenes


class Correlator:
    """The cleaned correlations of some pairs of microphones, step by step."""

    def __init__(
        self, mics: Floats, pairs: Ints, speed_of_sound: float, clean: Cleaner | None
    ) -> None:
        self.front = PairFrontEnd(mics, pairs, speed_of_sound)
        if self.front.reaches.max() > LONGEST_DELAY:
            raise InputError(
                f"Two microphones are {self.front.spans_m.max():.1f} m apart, but GCC methods "
                f"reach {LONGEST_DELAY * speed_of_sound / RATE_HZ:.1f} m. Pair nearer ones, "
                "and check that the rig file is in metres."
            )
        self._clean = clean

    def __call__(self, samples: Floats) -> dict[int, Floats]:
        """By pair, where it hears anything: a curve with `FINE` points a sample, about lag 0."""
        return {
            pair: self._curve(step, self.front.spans_m[pair] <= COMPACT_M)
            for pair, step in enumerate(self.front(samples))
            if step.audible
        }

    def _curve(self, step: PairStep, close: bool) -> Floats:
        side = math.ceil(_BEYOND * step.reach * FINE) + 2
        if self._clean is None:
            return correlate(step.cross, side, FINE)
        cleaned = self._clean.matrix(step)
        # Adding up the complex bands, each back on its carrier, keeps the phase. It comes to a
        # weighting of the bins. Where diffuse echoes are coherent too, a band only looks good.
        weights = np.maximum(cleaned[:, step.near].max(axis=1), 0) ** self._clean.power
        diffuse = np.sinc(np.linspace(0, step.reach, len(step.cross), dtype=np.float32))
        curve = correlate(step.cross * (weights @ step.bands.spread) * (1 - diffuse**2), side, FINE)
        if close:  # an envelope is far wider than these delays, and says nothing of them
            return curve
        envelope = np.empty_like(curve)
        columns = np.arange(-side, side + 1) / (FINE * step.bands.stride) + step.bands.columns // 2
        interpolate(cleaned.mean(axis=0), columns, envelope)
        return np.asarray(curve * np.maximum(envelope, 0) / max(envelope.max(), 1e-9))


def read_delay(curve: Floats) -> tuple[float, float]:
    """The delay in seconds at which a `Correlator`'s curve peaks, and its height there."""
    top = int(curve[1:-1].argmax()) + 1
    before, height, after = curve[top - 1 : top + 2].tolist()
    bend = 2 * height - before - after
    shift = min(max(0.5 * (after - before) / bend, -1.0), 1.0) if bend > 0 else 0.0
    return (top + shift - len(curve) // 2) / (FINE * RATE_HZ), height


class SteeredPairs(Estimator):
    """Each pair spectrum for every direction with its correlation at that direction's delay."""

    def __init__(self, subarray: Subarray, speed_of_sound: float, clean: Cleaner | None) -> None:
        self.grid = direction_grid(subarray.mics, subarray.facing)
        pairs = choose_pairs(subarray.mics)
        self._correlator = Correlator(subarray.mics, pairs, speed_of_sound, clean)
        leads = self.grid.leads_m(subarray.mics) * (FINE * RATE_HZ / speed_of_sound)
        self._lags = leads[pairs[:, 1]] - leads[pairs[:, 0]]
        self._scores = np.empty(self._lags.shape, np.float32)

    def estimate(self, samples: Floats) -> SpatialSpectrum:
        """See `Estimator`."""
        curves = self._correlator(samples)
        scores = self._scores[: len(curves)]
        for row, (pair, curve) in zip(scores, curves.items(), strict=True):
            interpolate(curve, self._lags[pair] + len(curve) // 2, row)
            row -= row.min()
        return SpatialSpectrum(scores)

    def restart(self) -> None:
        """See `Estimator`."""
        self._correlator.front.restart()


def pair_method(rig: Rig, clean: Cleaner | None, errors: ErrorModel) -> Method:
    """The method that steers correlations which `clean` has cleaned."""
    return Method(
        estimator=lambda subarray: SteeredPairs(subarray, rig.speed_of_sound, clean), errors=errors
    )
