"""The rig's listeners as fusion and tracking see them."""

from collections.abc import Iterable

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import Kind
from hearwhere.edge.methods.base import Listener, Votes
from hearwhere.edge.methods.error_model import ErrorModel
from hearwhere.edge.rig.model import Part, Rig
from hearwhere.edge.tracking.delays import Delays
from hearwhere.edge.tracking.fix import Fixer
from hearwhere.edge.tracking.fusion import Detection, fuse
from hearwhere.edge.tracking.looks import blank_look
from hearwhere.edge.tracking.peaks import Peak, find_peaks

_STEADY_SHARE = 0.3


class Sensors:
    """Each listener's microphones and grid, by index."""

    def __init__(
        self, rig: Rig, parts: list[Part], listeners: list[Listener], errors: ErrorModel
    ) -> None:
        self.rig, self._listeners = rig, listeners
        self.grids = [listener.grid for listener in listeners]
        self.blanks = [blank_look(grid) for grid in self.grids]
        self.fixer = Fixer(rig)
        self._parts, self._errors = parts, errors

    def detect(self, votes: dict[int, Votes], steps: int = 1) -> list[Detection]:
        """The sources that votes gathered over `steps` point to, likeliest first."""
        peaks = [
            peak
            for sensor, own in votes.items()
            for peak in find_peaks(sensor, self.grids[sensor], own, self._errors, steps)
        ]
        if steps == 1:
            peaks = [peak for peak in peaks if not self._rattles(peak)]
        return fuse(peaks, self.blanks, self.fixer.open_prior) if peaks else []

    def _rattles(self, peak: Peak) -> bool:
        """A machine's ticks are onsets too, but they come from where it is and add little power."""
        quiet = peak.chance > 0.3 and self._listeners[peak.sensor].only_background(
            peak.votes, peak.shares
        )
        return quiet and self.is_background({peak.sensor: peak.point})

    def is_background(self, points: dict[int, Floats]) -> bool:
        """Whether the steady background comes from these listeners' points, on average."""
        shares = (self._listeners[sensor].steadiness(point) for sensor, point in points.items())
        return sum(shares) > _STEADY_SHARE * len(points)

    def delays(self) -> Delays | None:
        """Empty correlations for a new source, if any two listeners share a clock."""
        if len({part.device for part in self._parts}) == len(self._parts):
            return None
        return Delays(self._parts, self.grids, self.rig.speed_of_sound)

    def by_array(self, looks: Iterable[tuple[int, Floats]]) -> dict[int, list[Floats]]:
        """Sort listeners' looks by the array that they speak for."""
        sorted_looks: dict[int, list[Floats]] = {}
        for sensor, look in looks:
            for_all = self.grids[sensor].kind == Kind.PLACE
            for array in range(len(self.rig.arrays)) if for_all else [self._parts[sensor].array]:
                sorted_looks.setdefault(array, []).append(look)
        return sorted_looks
