"""The frequency-sliding GCC: one complex correlation for each of many overlapping bands.

Equations 7 to 9 of Comanducci, Cobos, Antonacci and Sarti, "Time Difference of Arrival Estimation
from Frequency-Sliding Generalized Cross-Correlations Using Convolutional Neural Networks".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.jit import kernel


@dataclass(frozen=True)
class Bands:
    """The shape of an FS-GCC matrix, which is scaled so that a perfect band peaks at 1."""

    frame: int  # N, samples
    width: int  # B, bins under the Hann window
    hop: int  # M, bins between bands; the first is centred on 0 Hz
    count: int  # L
    columns: int  # an even number of lags, with lag 0 at `columns // 2`
    stride: int = 1  # samples between lags

    @cached_property
    def lags(self) -> Ints:
        """(lag,) in samples."""
        return (np.arange(self.columns) - self.columns // 2) * self.stride

    @cached_property
    def window(self) -> Floats:
        """The window from its centre outwards. Both sides together sum to 1."""
        offsets = np.arange(self.width // 2)
        return np.asarray((1 + np.cos(2 * np.pi * offsets / self.width)) / self.width)

    @cached_property
    def spread(self) -> Floats:
        """(band, bin): each band's window on a one-sided spectrum. Bands add up to about 1."""
        spread = np.zeros((self.count, self.frame // 2 + 1), np.float32)
        for offset in range(1 - self.width // 2, self.width // 2):
            bins = (self.hop * np.arange(self.count) + offset) % self.frame
            folded = np.minimum(bins, self.frame - bins)
            spread[np.arange(self.count), folded] += self.hop * self.window[abs(offset)]
        return spread

    def matrices(self, cross: Complexes) -> Complexes:
        """(..., band, lag) for one-sided cross-spectra (..., bin) from `gcc.phat`."""
        if cross.shape[-1] != self.frame // 2 + 1:
            raise ValueError(f"{cross.shape[-1]} bins are not those of {self.frame} samples.")
        flat = np.ascontiguousarray(cross, np.complex64).reshape(-1, cross.shape[-1])
        out = np.empty((len(flat), self.count, self.columns), np.complex64)
        _slide(flat, self.hop, *self._waves, out)
        return out.reshape(*cross.shape[:-1], self.count, self.columns)

    def envelopes(self, delays: Floats) -> Floats:
        """(..., lag): the magnitude of every band, with no noise or echo, at `delays` samples."""
        # The transform of a Hann window is three sincs.
        lobes = (self.lags - np.asarray(delays)[..., None]) * self.width / self.frame
        envelopes = np.sinc(lobes) + (np.sinc(lobes - 1) + np.sinc(lobes + 1)) / 2
        return np.asarray(np.abs(envelopes), np.float32)

    @cached_property
    def _waves(self) -> tuple[Floats, Floats]:
        """Windowed cosines and sines (lag from 0 up, offset)."""
        lags = np.arange(self.columns // 2 + 1) * self.stride
        angles = 2 * np.pi * np.outer(lags, np.arange(self.width // 2)) / self.frame
        cosines, sines = np.cos(angles) * self.window, np.sin(angles) * self.window
        cosines[:, 0] /= 2  # the centre bin is its own mirror image
        return cosines.astype(np.float32), sines.astype(np.float32)


@kernel
def _slide(cross: Complexes, hop: int, cosines: Floats, sines: Floats, out: Complexes) -> None:
    # Only the wanted lags are summed. Splitting a band into its even and odd parts about its
    # centre halves the sum, and gives each lag's mirror image for nothing.
    _, bands, columns = out.shape
    half, middle, frame = cosines.shape[1], columns // 2, 2 * (cross.shape[1] - 1)
    line = np.empty((bands - 1) * hop + 2 * half, np.complex64)
    even_re, even_im = np.empty((half, bands), np.float32), np.empty((half, bands), np.float32)
    odd_re, odd_im = np.empty((half, bands), np.float32), np.empty((half, bands), np.float32)
    for item in range(len(cross)):
        for n in range(line.size):
            k = (n - half) % frame
            line[n] = cross[item, k] if 2 * k <= frame else np.conj(cross[item, frame - k])
        for offset in range(half):
            for band in range(bands):
                above, below = line[half + band * hop + offset], line[half + band * hop - offset]
                even, odd = above + below, above - below
                even_re[offset, band], even_im[offset, band] = even.real, even.imag
                odd_re[offset, band], odd_im[offset, band] = odd.real, odd.imag
        a, b, c, d = cosines @ even_re, cosines @ even_im, sines @ odd_re, sines @ odd_im
        for band in range(bands):
            row = out[item, band]
            for lag in range(middle):
                row[middle + lag] = complex(
                    a[lag, band] - d[lag, band], b[lag, band] + c[lag, band]
                )
            for lag in range(1, middle + 1):
                row[middle - lag] = complex(
                    a[lag, band] + d[lag, band], b[lag, band] - c[lag, band]
                )
