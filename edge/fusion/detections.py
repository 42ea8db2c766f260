"""Fusion's stage: spatial spectra in, and detections out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hearwhere.edge.conventions import Floats, Records
from hearwhere.edge.features.background import STEADY_SHARE, steadiness
from hearwhere.edge.fusion.grouping import DETECTION, MAX_DETECTIONS, group_peaks
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.fusion.peaks import MAX_PEAKS, PEAK, PeakFinder
from hearwhere.edge.fusion.posterior import OUTSIDE, rig_prior
from hearwhere.edge.fusion.tdoa import Tdoas
from hearwhere.edge.methods.base import SpatialSpectrum
from hearwhere.edge.methods.error_model import ErrorModel


class Detections(NamedTuple):
    """What a step, or a whole clip, points to. The next step overwrites the arrays."""

    layout: Layout
    peaks: Records  # (subarray, rank) of `PEAK`
    groups: Records  # of `DETECTION`, likeliest first: the peaks that are one source
    spectra: dict[int, SpatialSpectrum]  # by subarray, for those that have audio
    shares: dict[int, Floats]  # (peak, row): what each row of a spectrum gave each of its peaks

    def members(self, detection: int) -> Iterator[tuple[int, int]]:
        """The subarray and the rank of each peak of a detection."""
        ranks = self.groups[detection]["ranks"][: len(self.peaks)].tolist()
        return ((subarray, rank) for subarray, rank in enumerate(ranks) if rank >= 0)

    def correlate(self, tdoas: Tdoas, detection: int, first_sample: int, keep: float) -> None:
        """Add a detection's sound to `tdoas`, after scaling what came before by `keep`."""
        for subarray, rank in self.members(detection):
            shares, point = self.shares[subarray][rank], self.peaks[subarray, rank]["point"]
            tdoas.gather(subarray, self.spectra[subarray], shares, point, first_sample)
        tdoas.correlate(keep)

    def is_background(self, points: dict[int, Floats]) -> bool:
        """Whether the steady background comes from these subarrays' points, on average."""
        total = 0.0
        for subarray, point in points.items():
            if subarray in self.spectra and (steady := self.spectra[subarray].background):
                total += steadiness(*steady[:-1], point)
        return total > STEADY_SHARE * len(points)


class Fusion:
    """Finds each subarray's peaks, and groups those that are one source."""

    def __init__(self, layout: Layout, errors: ErrorModel) -> None:
        self.layout = layout
        self._peaks = np.zeros((len(layout.grids), MAX_PEAKS), PEAK)
        self._groups = np.zeros(MAX_DETECTIONS, DETECTION)
        self._first_groups = [self._groups[:count] for count in range(MAX_DETECTIONS + 1)]
        self._finders = [
            PeakFinder(grid, errors, own)
            for grid, own in zip(layout.grids, self._peaks, strict=True)
        ]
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
        if self._shares:
            count = group_peaks(self._peaks, self.layout.models, self._prior, self._groups)
        groups = self._first_groups[count]
        return Detections(self.layout, self._peaks, groups, spectra, self._shares)
