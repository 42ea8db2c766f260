"""What the direct sound shows: each channel's polarity, and whether its TDOAs fit one source.

Lengths and times are both in samples.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats
from hearwhere.edge.frontend.wiring.spectra import Speech, coherence
from hearwhere.edge.rig.shape import distances

_LAG_STEP = 0.25
_SPAN_FRAMES = 48  # in which a talker hardly moves
_LEAST_ONSETS = 30  # cells in a span
_FULL_WEIGHT_FROM = 0.8  # radians a sample; under it, reverberation pulls the peak towards zero
_LEAST_PEAK, _MOST_MISCLOSURE = 0.45, 0.3  # of a span with one clear source
_OPPOSED = -0.35  # agreement between channels of opposite polarity, from -1 to 1

_METRE = RATE_HZ / 343
_NEARNESS = np.array([0.01, 1.0, 2.0, 3.0, 4.0])  # 1 / range in metres
_NEARNESS_COST = 0.3  # times its square: most talkers are further than arm's length
_NEARBY_M = np.array([0.03, 0.05, 0.08, 0.12, 0.18])  # beyond the outermost microphone
_NEARBY_DIRECTIONS, _NEARBY_COST = 800, 1.0
_GRID_STD, _GAIN_STD_DB = 0.5, 2.5
_PLACEMENT_STD, _ECHO_STD = 0.08, 0.25  # of a time of arrival; the second at a peak of zero
_LONGEST_SLOWNESS, _SLOWNESS_STD = 1.1, 0.08  # over 1 / c: sound goes round a housing


@dataclass(frozen=True)
class Arrivals:
    """When the direct sound reached each channel, in spans of time that had one clear source."""

    mics: Floats  # (mic, 3) about their centre
    signs: Floats  # (mic,) -1 for a channel that is inverted against most others
    times: Floats  # (span, mic), with those signs undone
    std: Floats  # (span,)
    levels_db: Floats  # (span, mic)

    @cached_property
    def _to_slowness(self) -> Floats:
        return np.linalg.pinv(self.mics, 0.05)

    @property
    def redundancy(self) -> int:
        """How many more TDOAs there are than a direction needs."""
        return len(self.mics) - 1 - round(float(np.trace(self._to_slowness @ self.mics)))

    def residuals(self, times: Floats) -> Floats:
        """What a plane wave leaves unexplained of times (..., mic)."""
        centred = times - times.mean(axis=-1, keepdims=True)
        return np.asarray(centred - centred @ (self.mics @ self._to_slowness).T)

    def misfit(self, times: Floats) -> Floats:
        """The chi-square of times (..., span, mic) against a point source, in a typical span."""
        if times.shape[-2] < 2:  # one span may have caught an echo
            return np.zeros(times.shape[:-2])
        return _typical(self._span_misfits(times))

    def _span_misfits(self, times: Floats) -> Floats:
        slowness = times @ self._to_slowness.T
        length = np.linalg.norm(slowness, axis=-1, keepdims=True)
        along = (slowness / np.maximum(length, 1) @ self.mics.T)[..., None, :]
        curvature = _NEARNESS[:, None] / _METRE
        squares = 1 + 2 * curvature * along + curvature**2 * np.square(self.mics).sum(axis=1)
        errors = self.residuals(times[..., None, :] - np.sqrt(np.abs(squares)) / curvature)
        costs = np.square(errors).sum(axis=-1) / self.std[:, None] ** 2
        costs = (costs + _NEARNESS_COST * _NEARNESS**2).min(axis=-1)
        slowness_std = np.hypot(_SLOWNESS_STD, self.std * np.linalg.norm(self._to_slowness, 2))
        costs += np.square(np.maximum(length[..., 0] - _LONGEST_SLOWNESS, 0) / slowness_std)
        return np.asarray(costs)

    def nearby_excuse(self) -> float:
        """How much of the misfit goes if the source may be on the robot, like its loudspeaker."""
        if len(self.std) < 2:
            return 0.0
        directions = np.random.default_rng(0).standard_normal((_NEARBY_DIRECTIONS, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        reaches = np.linalg.norm(self.mics, axis=1).max() + _NEARBY_M * _METRE
        places = np.multiply.outer(reaches, directions).reshape(-1, 1, 3)
        paths = np.linalg.norm(places - self.mics, axis=-1)
        errors = self.times[:, None] - paths
        unexplained = np.square(self.residuals(errors)).sum(axis=-1) / self.std[:, None] ** 2
        gains_db = self.levels_db[:, None] + 20 * np.log10(paths)
        coarse = errors.var(axis=-1) / _GRID_STD**2 + gains_db.var(axis=-1) / _GAIN_STD_DB**2
        nearby = (unexplained + len(self.mics) * coarse).min(axis=1) + _NEARBY_COST
        far = self._span_misfits(self.times)
        return float(_typical(far) - _typical(np.minimum(far, nearby)))


def _typical(costs: Floats) -> Floats:
    """A geometric mean over the last axis, which an odd span sways little. Few spans count less."""
    spans = costs.shape[-1]
    return np.asarray(np.expm1(np.log1p(costs).mean(axis=-1)) * spans / (spans + 1))


def measure_arrivals(speech: Speech, mics: Floats, longest_delay: float) -> Arrivals:
    """By generalized cross-correlation (Knapp and Carter, 1976) of the onsets."""
    first, second = np.triu_indices(len(mics), 1)
    reach = np.ceil(distances(mics).max() + longest_delay + 1)
    lags = np.arange(-reach, reach + _LAG_STEP, _LAG_STEP)
    spans = max(speech.power.shape[1] // _SPAN_FRAMES, 1)
    covariance = speech.covariance(speech.onsets / speech.power, spans)
    cells = np.einsum("sbii->sb", covariance).real
    weights = np.sqrt(cells) * np.minimum(speech.frequencies, _FULL_WEIGHT_FROM)
    weights /= weights.sum(axis=1, keepdims=True) + 1e-20
    weighted = coherence(covariance)[..., first, second] * weights[..., None]
    sounding = cells.sum(axis=1) >= _LEAST_ONSETS
    weighted = weighted[sounding].swapaxes(1, 2)
    phases = np.outer(speech.frequencies, lags.astype(np.float32))
    correlations = np.dstack([weighted.real, -weighted.imag]) @ np.vstack(
        [np.cos(phases), np.sin(phases)]
    )

    overall = coherence(covariance.sum(axis=0) + speech.decay_covariance)[:, first, second]
    signs = _signs(overall, correlations, speech.frequencies, mics, longest_delay)
    tdoas, peaks = _peaks(correlations * (signs[first] * signs[second])[:, None], lags)
    differences = np.eye(len(mics))[first] - np.eye(len(mics))[second]
    times, peaks = tdoas @ differences / len(mics), peaks.mean(axis=1)
    misclosure = np.sqrt(np.square(times @ differences.T - tdoas).mean(axis=1))
    clear = (peaks > _LEAST_PEAK) & (misclosure < _MOST_MISCLOSURE)
    std = _PLACEMENT_STD + _ECHO_STD * (1 - peaks[clear])
    levels_db = 10 * np.log10(np.einsum("sbii->si", covariance).real[sounding][clear] + 1e-20)
    return Arrivals(mics - mics.mean(axis=0), signs, times[clear], std, levels_db)


def _peaks(correlations: Floats, lags: Floats) -> tuple[Floats, Floats]:
    """The TDOA and the height of each correlation's peak, by parabolic interpolation."""
    top = correlations[..., 1:-1].argmax(axis=-1)[..., None] + 1
    near = np.take_along_axis(correlations, top + np.arange(-1, 2), axis=-1)
    left, middle, right = np.moveaxis(near, -1, 0)
    shift = 0.5 * (right - left) / np.maximum(2 * middle - left - right, 1e-12)
    return lags[top[..., 0]] + _LAG_STEP * np.clip(shift, -1, 1), middle


def _signs(
    coherences: Complexes, correlations: Floats, frequencies: Floats, mics: Floats, delay: float
) -> Floats:
    """Two channels of one polarity are in phase for long waves, and their peak points up."""
    pairs = np.triu_indices(len(mics), 1)
    long_waves = np.clip(2 - np.outer(frequencies, distances(mics)[pairs] + delay / 2), 0, 1)
    in_phase = (long_waves * coherences.real).sum(axis=0)
    in_phase += (correlations.max(axis=-1) + correlations.min(axis=-1)).sum(axis=0)
    agreement = np.zeros((len(mics), len(mics)))
    # A peak outweighs its troughs by about 0.4. The last term keeps scant evidence near zero.
    agreement[pairs] = in_phase / (long_waves.sum(axis=0) + 0.4 * len(correlations) + 1)
    agreement += agreement.T
    signs = np.where(np.linalg.eigh(agreement)[1][:, -1] < 0, -1.0, 1.0)
    opposed = agreement[np.outer(signs, signs) < 0]
    if opposed.size == 0 or opposed.min() > _OPPOSED:
        return np.ones(len(mics))
    return np.asarray(signs * (np.sign(signs.sum()) or signs[0]))
