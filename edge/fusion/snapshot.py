"""The source that a detection alone points to, with no track behind it."""

import numpy as np

from hearwhere.edge.fusion.detections import Detections
from hearwhere.edge.fusion.fix import Fixer
from hearwhere.edge.fusion.measurements import measurement_at
from hearwhere.edge.fusion.sources import Describer, Source
from hearwhere.edge.fusion.tdoa import Tdoas
from hearwhere.edge.rig.model import Rig

_USUAL_SIGMA = 0.028


class Snapshots:
    """Describes one rig's detections."""

    def __init__(self, rig: Rig) -> None:
        self._fixer, self._describer = Fixer(rig), Describer(rig)

    def source(self, found: Detections, detection: int, whole_clip: bool = False) -> Source | None:
        """None if it is outside the area or masked. A step is too short for TDOAs."""
        layout, rows = found.layout, []
        for subarray, rank in found.members(detection):
            peak = found.peaks[subarray, rank]
            sigma = peak["sigma"]
            if whole_clip:
                sigma *= float(min(max(sigma / _USUAL_SIGMA, 0.4), 1) ** 0.6)
            rows.append(measurement_at(layout.models[subarray], peak["point"], sigma))
        measurements = np.array(rows)
        fix = self._fixer(measurements)
        if fix is not None and whole_clip and layout.baselines is not None:
            tdoas = Tdoas(layout.baselines)
            found.correlate(tdoas, detection, 0, 0.0)
            fix = tdoas.refine(self._fixer, measurements, fix)
        numbers = fix and self._describer.numbers(fix, measurements)
        chance = round(float(found.groups["chance"][detection]), 3)
        return self._describer.source(1, True, chance, numbers) if numbers else None
