"""Fusion's stage: spatial spectra in, and detections out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hearwhere.edge.conventions import Bools, Floats, Ints, Records
from hearwhere.edge.fusion.grouping import DETECTION, MAX_DETECTIONS, group_peaks
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.fusion.peaks import CELLS, MAX_PEAKS, PEAK, PeakFinder
from hearwhere.edge.fusion.posterior import OUTSIDE, rig_prior
from hearwhere.edge.fusion.tdoa import Tdoas
from hearwhere.edge.methods.base import SpatialSpectrum
from hearwhere.edge.methods.error_model import ErrorModel


class Detections(NamedTuple):
    """What a step, or a whole clip, points to. The next step overwrites the arrays."""

    layout: Layout
    peaks: Records  # (subarray, rank) of `PEAK`
    listening: Bools  # (subarray,) whether it has audio
    groups: Records  # of `DETECTION`, likeliest first: the peaks that are one source
    spectra: dict[int, SpatialSpectrum]  # by subarray, for those that have audio
    shares: dict[int, Floats]  # (peak, row): what each row of a spectrum gave each of its peaks

    def members(self, ranks: Ints) -> Iterator[tuple[int, int]]:
        """The subarray and rank of each peak that a detection's or a track's `ranks` name."""
        return (pair for pair in enumerate(ranks[: len(self.peaks)].tolist()) if pair[1] >= 0)

    def correlate(self, tdoas: Tdoas, ranks: Ints, first_sample: int, keep: float) -> None:
        """Add the sound of some peaks to `tdoas`, after scaling what came before by `keep`."""
        for subarray, rank in self.members(ranks):
            shares, point = self.shares[subarray][rank], self.peaks[subarray, rank]["point"]
            tdoas.gather(subarray, self.spectra[subarray], shares, point, first_sample)
        tdoas.correlate(keep)


class Fusion:
    """Finds each subarray's peaks, and groups those that are one source."""

    def __init__(self, layout: Layout, errors: ErrorModel) -> None:
        self.layout = layout
        self._peaks = np.zeros((len(layout.grids), MAX_PEAKS), PEAK)
        self._groups = np.zeros(MAX_DETECTIONS, DETECTION)
        self._first_groups = [self._groups[:count] for count in range(MAX_DETECTIONS + 1)]
        self._signatures = np.zeros((*self._peaks.shape, CELLS), np.float32)
        self._finders = [
            PeakFinder(grid, errors, self._peaks[index], self._signatures[index])
            for index, grid in enumerate(layout.grids)
        ]
        self._everyone = np.ones(len(layout.grids), np.bool_)
        self._chances = list(self._peaks["chance"])
        self._shares: dict[int, Floats] = {}
        # Peaks are grouped wherever they meet, so that someone outside the area is known to be so.
        self._prior = rig_prior(layout.rig, outside=OUTSIDE)

    def detect(self, spectra: dict[int, SpatialSpectrum], steps: int = 1) -> Detections:
        """The detections in spectra that were gathered over `steps`."""
        before, self._shares = self._shares, {}
        for subarray, spectrum in spectra.items():
            if len(spectrum.scores):
                self._shares[subarray] = self._finders[subarray](spectrum, steps)
        for subarray in before:
            if subarray not in self._shares:
                self._chances[subarray].fill(0)
        count = 0
        if self._shares or before:
            peaks = self._peaks, self._signatures
            count = group_peaks(*peaks, self.layout.models, self._prior, self._groups)
        listening = self._everyone
        if len(spectra) < len(listening):
            listening = np.isin(np.arange(len(listening)), list(spectra))
        groups = self._first_groups[count]
        return Detections(self.layout, self._peaks, listening, groups, spectra, self._shares)
