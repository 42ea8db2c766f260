"""The spectrum of many steps together, within a fixed amount of memory."""

from dataclasses import replace

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES
from hearwhere.edge.fusion.character import ACTIVE_SHARE
from hearwhere.edge.methods.base import SpatialSpectrum

_MOST_SCORES = 1 << 22


class Pool:
    """A long clip keeps its strongest rows, which are its most direct sound."""

    def __init__(self) -> None:
        self._kept: list[SpatialSpectrum] = []
        self._size = 0

    def add(self, spectrum: SpatialSpectrum, step: int) -> None:
        """Keep a copy of a step's spectrum, which have at least one row."""
        self._kept.append(stamped(spectrum, step))
        self._size += spectrum.scores.size
        if self._size > _MOST_SCORES:
            everything = self.spectrum()
            strengths = everything.scores.max(axis=1) - everything.scores.mean(axis=1)
            strongest = np.argsort(-strengths)[: len(strengths) // 2 + 1]
            self._kept = [everything.only(np.sort(strongest))]
            self._size = self._kept[0].scores.size

    def spectrum(self) -> SpatialSpectrum:
        """All that was kept."""
        return joined(self._kept)


def stamped(spectrum: SpatialSpectrum, step: int) -> SpatialSpectrum:
    """A copy whose times count from the start of the clip."""
    kept = spectrum.only(np.arange(len(spectrum.scores)))
    return kept if kept.times is None else replace(kept, times=kept.times + step * STEP_SAMPLES)


def joined(several: list[SpatialSpectrum]) -> SpatialSpectrum:
    """The rows of several spectrum."""
    fields = zip(*((v.scores, v.bands, v.times, v.spectra, v.voices) for v in several), strict=True)
    scores, bands, times, spectra, voices = (
        None if field[0] is None else np.concatenate(field) for field in fields
    )
    assert scores is not None
    powers, rows = np.array([(own.power, len(own.scores)) for own in several]).T
    power = np.average(powers, weights=rows * (powers >= ACTIVE_SHARE * powers.mean()) + 1e-9)
    return SpatialSpectrum(scores, bands, times, spectra, several[-1].background, voices, power)
