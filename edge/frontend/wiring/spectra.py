"""A few seconds of speech, sorted into onsets, which are mostly direct sound, and decays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Bools, Complexes, Floats

FRAME = 256
_WINDOW = np.hanning(FRAME + 2)[1:-1].astype(np.float32)
_LOWEST_HZ, _HIGHEST_HZ = 120.0, 6500.0
_FLOOR_QUANTILE = 0.1
_ONSET_SNR, _DECAY_SNR = 10.0, 10.0  # of power, over the floor
_RISE, _FALL = 3.0, 0.3  # of power, over the loudest of the frames before
_MEMORY_FRAMES = 4
_LEAST_ONSETS = 150  # cells; a word has about as many
# A tone's standing wave can look like any miswiring, so this share of the bins must have onsets
# within 30 dB of the strongest.
_LEAST_BREADTH, _FAINTEST = 0.35, 1e-3


@dataclass(frozen=True)
class Speech:
    """The STFT of some microphones, and which of its cells (bin, frame) hold what."""

    spectra: Complexes  # (bin, mic, frame)
    frequencies: Floats  # (bin,) in radians a sample
    power: Floats  # (bin, frame), smoothed over neighbouring bins
    floor: Floats  # (bin, 1), the background's
    onsets: Bools
    decays: Bools

    @classmethod
    def of(cls, samples: Floats, rate_hz: int) -> "Speech":
        """`samples` is (mic, sample), from a device that ran at `rate_hz`."""
        frames = samples[:, : samples.shape[1] // FRAME * FRAME].reshape(len(samples), -1, FRAME)
        hz = np.fft.rfftfreq(FRAME, 1 / RATE_HZ)
        band = slice(*np.searchsorted(hz, [_LOWEST_HZ, min(_HIGHEST_HZ, 0.42 * rate_hz)]))
        spectra = np.fft.rfft(frames * _WINDOW, norm="ortho")[..., band].transpose(2, 0, 1)
        spectra = np.ascontiguousarray(spectra, np.complex64)
        power = np.square(np.abs(spectra)).sum(axis=1) + np.float32(1e-20)
        power[1:-1] = (power[:-2] + power[1:-1] + power[2:]) / 3
        rank = int(_FLOOR_QUANTILE * power.shape[1])
        floor = np.partition(power, rank)[:, rank, None]
        before = np.zeros_like(power)
        for lag in range(1, _MEMORY_FRAMES + 1):
            np.maximum(before[:, lag:], power[:, :-lag], out=before[:, lag:])
        onsets = (power > _ONSET_SNR * floor) & (power > _RISE * before) & (before > 0)
        decays = (power > _DECAY_SNR * floor) & (power < _FALL * before)
        frequencies = (2 * np.pi * hz[band] / RATE_HZ).astype(np.float32)
        return cls(spectra, frequencies, power, floor, onsets, decays)

    def advanced(self, delays: Floats) -> "Speech":
        """The same with each microphone's delay, in samples, undone."""
        if not delays.any():
            return self
        turns = np.exp(1j * np.outer(self.frequencies, delays)).astype(np.complex64)
        return replace(self, spectra=self.spectra * turns[..., None])

    @property
    def is_telling(self) -> bool:
        """Whether sounds came and went often enough to judge by, and were more than tones."""
        by_bin = (self.power * self.onsets).sum(axis=1)
        broad = np.mean(by_bin > _FAINTEST * by_bin.max()) >= _LEAST_BREADTH
        return bool(broad and np.count_nonzero(self.onsets) >= _LEAST_ONSETS)

    @cached_property
    def decay_covariance(self) -> Complexes:
        """(bin, mic, mic), whose trace is the number of cells."""
        return np.asarray(self.covariance(self.decays / self.power)[0])

    def covariance(self, weights: Floats, spans: int = 1) -> Complexes:
        """The weighted spatial covariance (span, bin, mic, mic) in equal spans of time."""
        bins, mics, frames = self.spectra.shape
        used = frames // spans * spans
        plain, weighted = (
            cells[..., :used].reshape(bins, mics, spans, -1).transpose(2, 0, 1, 3)
            for cells in (self.spectra, self.spectra.conj() * weights[:, None])
        )
        return np.asarray(plain @ weighted.swapaxes(-1, -2))


def coherence(covariance: Complexes) -> Complexes:
    """Covariances (..., mic, mic) with each microphone's power scaled to one."""
    scale = (np.einsum("...ii->...i", covariance).real + np.float32(1e-30)) ** -0.5
    return np.asarray(covariance * scale[..., :, None] * scale[..., None, :])
