"""A stream's steps as microphone pairs see them. The GCC methods and their training start here."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Complexes, Floats, Ints
from hearwhere.edge.features.fsgcc import Bands
from hearwhere.edge.features.gcc import phat
from hearwhere.edge.features.stft import Stft
from hearwhere.edge.rig.shape import distances

FRAME, HOP = 1024, 512
# Bands of 2 kHz. An envelope is 16 samples wide at half height, so every fourth lag will do.
TILE = Bands(FRAME, width=128, hop=16, count=32, columns=64, stride=4)
LONGEST_DELAY = 480  # samples; beyond it the frames of two microphones hardly overlap
MAX_PAIRS = 16
INPUT_SHAPE = (1, 3, TILE.count, TILE.columns)
SETTINGS = {
    "features": 1,
    "rate_hz": RATE_HZ,
    "frame": FRAME,
    "band_width": TILE.width,
    "band_hop": TILE.hop,
    "lag_stride": TILE.stride,
}

_LOWEST_BIN, _HIGHEST_BIN = 6, 496  # DC offsets and rumble below, anti-aliasing filters above
_LOBE = 2 * FRAME // TILE.width  # samples from an envelope's peak to its first zero
_CHANCE = 0.44  # independent noise peaks over this in some band about once in fifty steps


@dataclass(frozen=True, slots=True)
class PairStep:
    """What one pair heard in one step."""

    bands: Bands  # as many tiles wide as the pair's delays need
    reach: float  # the longest possible delay, in samples
    cross: Complexes  # (bin,)
    matrix: Complexes  # (band, lag)
    rises: Floats  # (band,) share of the band's power that is new since the last step

    @property
    def near(self) -> slice:
        """The columns that the envelope of a possible delay can cover."""
        middle, side = self.bands.columns // 2, math.ceil((self.reach + _LOBE) / TILE.stride)
        return slice(max(middle - side, 0), middle + side + 1)

    @property
    def audible(self) -> bool:
        """Whether the two microphones have more in common than noise would."""
        return bool(np.abs(self.matrix[:, self.near]).max() > _CHANCE)

    def tiles(self) -> Floats:
        """The network's inputs (tile, *INPUT_SHAPE): magnitudes, the pair's span, and rises."""
        planes = np.empty((3, *self.matrix.shape), np.float32)
        planes[0] = np.abs(self.matrix)
        planes[1] = self.reach / (self.reach + np.abs(self.bands.lags))
        planes[2] = self.rises[:, None]
        return planes.reshape(*INPUT_SHAPE[:3], -1, TILE.columns).transpose(3, 0, 1, 2, 4)


class PairFrontEnd:
    """Turns each step's samples into a `PairStep` for each of `pairs` (pair, 2)."""

    def __init__(self, mics: Floats, pairs: Ints, speed_of_sound: float) -> None:
        self.spans_m = distances(mics)[pairs[:, 0], pairs[:, 1]]
        self.reaches = self.spans_m * RATE_HZ / speed_of_sound
        self._pairs = np.ascontiguousarray(pairs, np.int64)
        self._stft = Stft(len(mics), FRAME, HOP)
        self._power: Floats | None = None

    def restart(self) -> None:
        """The next samples do not follow the last ones."""
        self._stft.restart()
        self._power = None

    def __call__(self, samples: Floats) -> list[PairStep]:
        """For a step's samples (mic, sample)."""
        spectra = self._stft(samples)
        spectra[..., :_LOWEST_BIN] = spectra[..., _HIGHEST_BIN:] = 0
        crosses = phat(spectra, self._pairs, STEP_SAMPLES // HOP)[:, 0]
        power = np.square(np.abs(spectra)).sum(axis=1)
        before = power if self._power is None else self._power
        rises = band_means(np.maximum(power - before, 0) / (power + np.float32(1e-20)))
        self._power = power
        steps = []
        for pair, reach, cross in zip(self._pairs, self.reaches.tolist(), crosses, strict=True):
            bands = _tiled(math.ceil((reach + _LOBE) / (TILE.columns // 2 * TILE.stride)))
            rise = (rises[pair[0]] + rises[pair[1]]) / 2
            steps.append(PairStep(bands, reach, cross, bands.matrices(cross), rise))
        return steps


def band_means(values: Floats) -> Floats:
    """(..., band): the mean of `values` (..., bin) under each band's window."""
    return np.asarray(values @ TILE.spread.T / np.float32(TILE.hop))


def all_pairs(count: int) -> Ints:
    """(pair, 2), the lower index first."""
    return np.stack(np.triu_indices(count, 1), axis=1)


def choose_pairs(mics: Floats) -> Ints:
    """At most `MAX_PAIRS` pairs, of all lengths, that use the microphones evenly."""
    pairs = all_pairs(len(mics))
    if len(pairs) <= MAX_PAIRS:
        return pairs
    by_length = pairs[np.argsort(-distances(mics)[pairs[:, 0], pairs[:, 1]], kind="stable")]
    uses, chosen = np.zeros(len(mics), int), []
    for alike in np.array_split(by_length, MAX_PAIRS):
        chosen.append(alike[uses[alike].sum(axis=1).argmin()])
        uses[chosen[-1]] += 1
    return np.array(chosen)


@cache
def _tiled(tiles: int) -> Bands:
    return Bands(FRAME, TILE.width, TILE.hop, TILE.count, tiles * TILE.columns, TILE.stride)
