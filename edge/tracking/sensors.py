"""The rig's listeners as fusion and tracking see them, with what they last heard."""

from collections.abc import Iterator

import numpy as np

from hearwhere.edge.conventions import Floats, Record
from hearwhere.edge.methods.base import STEADY_SHARE, Listener, Votes
from hearwhere.edge.methods.error_model import ErrorModel
from hearwhere.edge.rig.model import Part, Rig
from hearwhere.edge.tracking.delays import Baselines, Delays
from hearwhere.edge.tracking.fix import Fixer
from hearwhere.edge.tracking.fusion import DETECTION, MAX_DETECTIONS, fuse
from hearwhere.edge.tracking.looks import blank_look, look_at
from hearwhere.edge.tracking.peaks import MAX_PEAKS, PEAK, PeakFinder
from hearwhere.edge.tracking.sources import Describer, Source

_USUAL_SIGMA = 0.028


class Sensors:
    """Each listener's microphones and grid, by index."""

    def __init__(
        self, rig: Rig, parts: list[Part], listeners: list[Listener], errors: ErrorModel
    ) -> None:
        self.rig, self._listeners = rig, listeners
        self.grids = grids = [listener.grid for listener in listeners]
        self.blanks = np.array([blank_look(g, p.array) for g, p in zip(grids, parts, strict=True)])
        self.fixer, self.describer = Fixer(rig), Describer(rig)
        self.peaks = np.zeros((len(grids), MAX_PEAKS), PEAK)
        self.detections = np.zeros(MAX_DETECTIONS, DETECTION)
        self.detected = 0  # how many of `detections` are in use
        self._finders = [
            PeakFinder(g, errors, own) for g, own in zip(grids, self.peaks, strict=True)
        ]
        self._points, self._chances = list(self.peaks["point"]), list(self.peaks["chance"])
        self._heard: dict[int, tuple[Votes, Floats]] = {}  # with each peak's shares of them
        baselines = Baselines(parts, grids, rig.speed_of_sound)
        self._baselines = baselines if baselines.rows else None

    def detect(self, votes: dict[int, Votes], steps: int = 1) -> None:
        """Find the sources that votes gathered over `steps` point to, likeliest first."""
        before, self._heard = self._heard, {}
        for sensor, own in votes.items():
            if len(own.scores):
                shares = self._finders[sensor](own, steps)
                self._heard[sensor] = own, shares
                if steps == 1:
                    points, chances = self._points[sensor], self._chances[sensor]
                    self._listeners[sensor].drop_rattles(own, shares, points, chances)
        for sensor in before:
            if sensor not in self._heard:
                self._chances[sensor].fill(0)
        self.detected = len(self._heard) and fuse(
            self.peaks, self.blanks, self.fixer.open_prior, self.detections
        )

    def peaks_of(self, detection: int) -> Iterator[tuple[int, Record]]:
        """A detection's listeners, each with its peak."""
        return ((sensor, self.peaks[sensor, rank]) for sensor, rank in self._ranks(detection))

    def source(self, detection: int, whole_clip: bool = False) -> Source | None:
        """What a detection alone says, unless that is outside the area or masked."""
        looks = np.array(
            [
                look_at(self.blanks[sensor], peak["point"], _deviation(peak["sigma"], whole_clip))
                for sensor, peak in self.peaks_of(detection)
            ]
        )
        fix = self.fixer(looks)
        if fix is not None and whole_clip and (delays := self.delays()) is not None:
            self.correlate(delays, detection, 0, 0.0)
            fix = delays.refine(self.fixer, looks, fix)
        numbers = fix and self.describer.numbers(fix, looks)
        chance = round(float(self.detections["chance"][detection]), 3)
        return self.describer.source(1, True, chance, numbers) if numbers else None

    def is_background(self, points: dict[int, Floats]) -> bool:
        """Whether the steady background comes from these listeners' points, on average."""
        shares = (self._listeners[sensor].steadiness(point) for sensor, point in points.items())
        return sum(shares) > STEADY_SHARE * len(points)

    def delays(self) -> Delays | None:
        """Empty correlations for a new source, if any two listeners share a clock."""
        return None if self._baselines is None else Delays(self._baselines)

    def correlate(self, delays: Delays, detection: int, first_sample: int, keep: float) -> None:
        """Add a detection's sound to `delays`, after scaling what came before by `keep`."""
        for sensor, rank in self._ranks(detection):
            votes, shares = self._heard[sensor]
            delays.gather(sensor, votes, shares[rank], self._points[sensor][rank], first_sample)
        delays.correlate(keep)

    def _ranks(self, detection: int) -> list[tuple[int, int]]:
        ranks = self.detections[detection]["ranks"][: len(self.grids)].tolist()
        return [(sensor, rank) for sensor, rank in enumerate(ranks) if rank >= 0]


def _deviation(sigma: float, whole_clip: bool) -> float:
    """Error models learn mostly from single steps, and overstate a clean clip's deviation."""
    return sigma * float(min(max(sigma / _USUAL_SIGMA, 0.4), 1) ** 0.6) if whole_clip else sigma
