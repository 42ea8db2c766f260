"""What each of a subarray's peaks sounds like: how loud it is, and whether it is a voice."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Complexes, Floats, Ints, Records
from hearwhere.edge.jit import kernel
from hearwhere.edge.methods.base import BAND_HZ
from hearwhere.edge.speech import VOICE

# A level is that of the steps within 16 dB of it, as with an active speech level (ITU-T P.56).
ACTIVE_SHARE = 0.025
_BANDS = round(RATE_HZ / 2 / BAND_HZ) + 1
_LEAST_POWER = 1e-15
_SUREST = 0.98  # a network is never as sure as it says


@kernel
def characterize(
    peaks: Records, shares: Floats, bands: Ints, voices: Floats, spectra: Complexes, power: float
) -> None:
    """Set `voice`, `power` and `bands`, from what the rows gave each peak (peak, row).

    `bands`, `voices` and `spectra` are a spatial spectrum's, or empty. The peaks divide its power.
    """
    count, rows = shares.shape
    energies = np.ones(rows, np.float32)
    for row in range(rows):
        if len(spectra):
            energies[row] = spectra[row, 0].real ** 2 + spectra[row, 0].imag ** 2
        claimed = np.float32(1e-20)
        for rank in range(count):
            claimed += shares[rank, row]
        energies[row] /= claimed
    total = 1e-30
    for rank in range(count):
        energy, support, voiced = np.float32(0), np.float32(1e-20), np.float32(0)
        for row in range(rows):
            energy, support = (
                energy + shares[rank, row] * energies[row],
                support + shares[rank, row],
            )
        for row in range(voices.size):
            voiced += shares[rank, row] * voices[row]
        peaks[rank].voice = voiced / support if voices.size else np.nan
        peaks[rank].bands = (
            _breadth(shares[rank], bands, spectra) if peaks[rank].voice < VOICE else 0.0
        )
        # What an echo's peak holds belongs to the sources.
        peaks[rank].power = energy * peaks[rank].chance
        total += peaks[rank].power
    for rank in range(count):
        peaks[rank].power *= power / total


@kernel
def _breadth(shares: Floats, bands: Ints, spectra: Complexes) -> float:
    """The effective number of bands that support a peak. What a tone leaks counts for little."""
    by_band = np.zeros(_BANDS, np.float32)
    for row in range(bands.size):
        by_band[bands[row]] += shares[row] * np.sqrt(
            spectra[row, 0].real ** 2 + spectra[row, 0].imag ** 2
        )
    total = squares = np.float32(1e-20)
    for share in by_band:
        total, squares = total + share, squares + share * share
    return float(total * total / squares)


@kernel
def decibels(power: float) -> float:
    """A mean square in dB of full scale, at which a square wave is 0."""
    return float(10 * np.log10(max(power, _LEAST_POWER)))


@kernel
def log_odds(voice: float) -> float:
    """Of a peak's probability of being a voice."""
    tempered = 0.5 + (voice - 0.5) * (2 * _SUREST - 1)
    return float(np.log(tempered / (1 - tempered)))
