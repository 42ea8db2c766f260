"""When a clap's direct sound reaches each microphone, to a small part of a sample.

Nothing here uses the microphones' places, so it serves arrays whose rig file is wrong.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import resample

from hearwhere.calibration.listening.claps import MS, find_claps
from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats, Ints
from hearwhere.edge.rig.shape import distances

_FINE = 4
_LEAD, _TEMPLATE, _SLIP = 2 * MS, 2 * MS, MS
_FRAME = 128
_GATES = (12, 20, 36, 56)  # samples after the onset: shorter keeps echoes out, longer noise down
_RADIANS = 2 * np.pi * scipy.fft.rfftfreq(_FRAME)
_BAND = (_RADIANS > 0.15) & (_RADIANS < 2.8)
_KEPT_BINS = np.flatnonzero(_BAND)[::2]  # a gate is under half a frame, so these hold it all
SPECTRUM_RADIANS = _RADIANS[_KEPT_BINS]  # a sample
_MISMATCH = 0.01  # the share of a microphone's power that the others' does not explain
_NOISE_MS, _FEWEST_FOR_RIPPLE = 48, 5


@dataclass(frozen=True)
class Arrivals:
    """The claps that one set of microphones heard."""

    starts_s: Floats  # (clap,) mean arrival, from the start of the recording
    lags_s: Floats  # (clap, mic) arrival after `starts_s`
    sigmas_s: Floats  # (clap,) deviation of one lag, from noise and echoes
    likeness: Floats  # (clap, mic) correlation with the others; negative if inverted
    waves: Floats  # (clap, sample) the first 3 ms of each, of unit norm
    spectra: Complexes  # (clap, mic, bin) of the longest gate, over its noise

    @classmethod
    def none(cls, mics: int) -> "Arrivals":
        """No claps."""
        each, by_mic = np.zeros(0), np.zeros((0, mics))
        spectra = np.zeros((0, mics, len(_KEPT_BINS)), complex)
        return cls(each, by_mic, each, by_mic, np.zeros((0, 4 * MS)), spectra)

    def __len__(self) -> int:
        return len(self.starts_s)

    def only(self, claps: Ints) -> "Arrivals":
        """Some of the claps."""
        return Arrivals(*(field[claps] for field in vars(self).values()))


def reach_of(mics: Floats) -> int:
    """Samples by which arrivals can differ, with room for a wrong width and late channels."""
    return int(1.5 * distances(mics).max() / 343 * RATE_HZ) + 4


def time_claps(sharp: Floats, reach: int, either_sign: bool = False) -> Arrivals:
    """Find and time the claps in `sharpen`ed audio (mic, sample)."""
    fits, starts, likenesses, waves, spectra = [], [], [], [], []
    for onset in find_claps(sharp):
        half = 6 * MS + 2 * reach + _FRAME
        piece = excerpt(sharp, onset - half, 2 * half)
        noise = excerpt(sharp, onset - (_NOISE_MS + 4) * MS, _NOISE_MS * MS)
        lags, likeness = _coarse(piece, noise, reach, either_sign)
        piece = piece * np.sign(likeness)[:, None]
        beam = _advanced(piece, lags).mean(axis=0)
        start = int(first_rise(beam, noise.mean(axis=0), reach))
        wave = beam[start - MS : start + 3 * MS]
        waves.append(wave / (np.linalg.norm(wave) + 1e-30))
        gated = [_fine(piece, noise, lags, start, gate) for gate in _GATES]
        spectra.append(gated[-1].spectra)
        fits.append(min(gated, key=lambda fit: fit.sigma(fit.phases)))
        starts.append(onset - half + start)
        likenesses.append(likeness)
    if not fits:
        return Arrivals.none(len(sharp))
    lags, sigmas = _without_ripple(fits)
    means = lags.mean(axis=1)
    starts_s, lags_s = (starts + means) / RATE_HZ, (lags - means[:, None]) / RATE_HZ
    rest = (np.array(field) for field in (likenesses, waves, spectra))
    return Arrivals(starts_s, lags_s, sigmas / RATE_HZ, *rest)


def excerpt(audio: Floats, start: int, count: int) -> Floats:
    """`count` samples from `start`, with silence where the recording has none."""
    piece = np.zeros((len(audio), count))
    there = audio[:, max(start, 0) : max(start + count, 0)]
    piece[:, max(-start, 0) :][:, : there.shape[1]] = there
    return piece


def first_rise(piece: Floats, noise: Floats, reach: int) -> Ints:
    """Where each row first stands out, near its middle."""
    first = piece.shape[-1] // 2 - 2 * MS - reach
    near = np.abs(piece[..., first : first + 6 * MS + 2 * reach])
    top = near.max(axis=-1, keepdims=True)
    threshold = np.clip(4 * noise.std(axis=-1, keepdims=True), 0.15 * top, 0.7 * top)
    return np.asarray(first + np.argmax(near >= threshold, axis=-1))


def match(template: Floats, stretch: Floats) -> Floats:
    """The correlation coefficient of `template` with each window of `stretch`."""
    windows = sliding_window_view(stretch, len(template))
    norms = np.sqrt(np.einsum("ws,ws->w", windows, windows) * (template @ template))
    return np.asarray(windows @ template / (norms + 1e-30))


def _coarse(piece: Floats, noise: Floats, reach: int, either_sign: bool) -> tuple[Floats, Floats]:
    """Lags to a quarter of a sample. The quiet before the template keeps it off the echoes."""
    starts = first_rise(piece, noise, reach)
    reference = np.argsort(starts)[(len(starts) - 1) // 2]
    fine, origin = resample(piece, piece.shape[1] * _FINE, axis=1), starts[reference]
    template = fine[reference, (origin - _LEAD) * _FINE : (origin + _TEMPLATE) * _FINE]
    slip = min(reach, _SLIP)
    lags, likeness = np.zeros((2, len(piece)))
    for mic, guess in enumerate(np.clip(starts - origin, slip - reach, reach - slip) - slip):
        first = (origin + guess - _LEAD) * _FINE
        curve = match(template, fine[mic, first : first + 2 * slip * _FINE + len(template)])
        best = np.argmax(np.abs(curve) if either_sign else curve)
        lags[mic], likeness[mic] = guess + best / _FINE, curve[best]
    return lags, likeness


def _advanced(piece: Floats, lags: Floats) -> Floats:
    turns = np.exp(2j * np.pi * scipy.fft.rfftfreq(piece.shape[1]) * lags[:, None])
    return np.asarray(scipy.fft.irfft(scipy.fft.rfft(piece) * turns, piece.shape[1]))


@dataclass(frozen=True)
class _Gated:
    """One clap's direct sound."""

    lags: Floats  # (mic,) samples
    phases: Floats  # (mic, bin) that the lags leave
    weights: Floats  # (bin,)
    independent: float  # bins
    spectra: Complexes  # as in `Arrivals`

    def slopes(self, phases: Floats) -> Floats:
        return np.asarray(phases @ (self.weights * _RADIANS) / (self.weights @ _RADIANS**2))

    def sigma(self, phases: Floats) -> float:
        left = phases - np.outer(self.slopes(phases), _RADIANS)
        misfit = np.sum(left**2 @ self.weights) / (len(phases) - 1) / self.independent
        return float(np.sqrt(misfit / (self.weights @ _RADIANS**2) + 1e-5))


def _without_ripple(fits: list[_Gated]) -> tuple[Floats, Floats]:
    """Lags and their deviations, once each microphone's own uneven phase is taken out.

    Left in, it would give a bright clap other lags than a dull one from the same place.
    """
    sigmas = np.array([fit.sigma(fit.phases) for fit in fits])
    lags, phases = np.array([fit.lags for fit in fits]), np.array([fit.phases for fit in fits])
    if len(fits) < _FEWEST_FOR_RIPPLE:
        return lags, sigmas
    weights = np.array([fit.weights / (fit.weights @ _RADIANS**2) for fit in fits])
    pulls, trust = weights * _RADIANS, weights / (sigmas**2 + np.median(sigmas) ** 2)[:, None]
    total = trust.sum(axis=0)
    normal = np.diag(total + 0.02 * total.max()) - (trust * _RADIANS).T @ pulls
    ripple = np.linalg.solve(normal, np.einsum("cmb,cb->bm", phases, trust)).T
    kept = np.sqrt(len(fits) / (len(fits) - 1))
    return lags + pulls @ ripple.T, kept * np.array([f.sigma(f.phases - ripple) for f in fits])


def _fine(piece: Floats, noise: Floats, lags: Floats, start: int, gate: int) -> _Gated:
    """Fit the slope of phase. The gate moves with each lag, or it would pull them together."""
    time = np.arange(_FRAME) - _FRAME // 2
    window = np.sin(np.pi / 2 * np.clip(np.minimum((time + 12) / 8, 1.5 - 1.5 * time / gate), 0, 1))
    window **= 2
    quiet = sliding_window_view(noise, _FRAME, axis=1)[:, ::32]
    floor = np.mean(np.abs(scipy.fft.rfft(quiet * window)) ** 2, axis=(0, 1))
    for _ in range(3):
        gated = _advanced(piece, lags)[:, start - _FRAME // 2 : start + _FRAME // 2] * window
        spectra = scipy.fft.rfft(gated / (np.linalg.norm(gated, axis=1, keepdims=True) + 1e-30))
        beam = spectra.mean(axis=0)
        power = np.abs(beam) ** 2 * np.mean(gated**2) * _FRAME
        heard = np.maximum(power - floor, 0.01 * power)
        unexplained = floor + _MISMATCH * (power + power.mean()) + 1e-30
        weights = _BAND * heard / unexplained + 1e-12
        phases = np.angle(spectra * beam.conj())
        steps = phases @ (weights * _RADIANS) / (weights @ _RADIANS**2)
        lags = lags - steps
    used = weights.sum() ** 2 / (weights @ weights)
    independent = max(used * (window @ window) / _FRAME - 1, 0.5)
    as_heard = scipy.fft.rfft(gated) * np.exp(-1j * np.outer(lags + steps, _RADIANS))
    whitened = (as_heard / np.sqrt(unexplained))[:, _KEPT_BINS]
    return _Gated(lags, phases - np.outer(steps, _RADIANS), weights, independent, whitened)
