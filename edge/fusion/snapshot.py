"""The source that a detection alone points to, with no track behind it."""

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES
from hearwhere.edge.fusion.character import ACTIVE_SHARE, decibels
from hearwhere.edge.fusion.detections import Detections
from hearwhere.edge.fusion.fix import Fixer
from hearwhere.edge.fusion.measurements import measurement_at
from hearwhere.edge.fusion.sources import Describer, Source
from hearwhere.edge.fusion.tdoa import Tdoas
from hearwhere.edge.rig.model import Rig

_PRESENT = 0.25  # of a step's rows


class Snapshots:
    """Describes one rig's detections."""

    def __init__(self, rig: Rig) -> None:
        self._fixer, self._describer = Fixer(rig), Describer(rig)

    def source(self, found: Detections, detection: int, whole_clip: bool = False) -> Source | None:
        """None if it is outside the area or masked. A step is too short for TDOAs."""
        layout, ranks = found.layout, found.groups[detection]["ranks"]
        peaks = {index: found.peaks[index, rank] for index, rank in found.members(ranks)}
        measurements = np.array(
            [
                measurement_at(layout.models[n], own["point"], own["sigma"])
                for n, own in peaks.items()
            ]
        )
        fix = self._fixer(measurements)
        if fix is not None and whole_clip and layout.baselines is not None:
            tdoas = Tdoas(layout.baselines)
            found.correlate(tdoas, ranks, 0, 0.0)
            fix = tdoas.refine(self._fixer, measurements, fix)
        numbers = fix and self._describer.numbers(fix, measurements)
        chance = round(float(found.groups["chance"][detection]), 3)
        voice = sum(float(own["voice"]) for own in peaks.values()) / len(peaks)
        power = sum(
            own["power"] / (_presence(found, index, ranks[index]) if whole_clip else 1)
            for index, own in peaks.items()
        ) / len(peaks)
        sound = [round(voice, 3), round(decibels(power), 1), 0.0]
        return self._describer.source(1, True, chance, numbers, sound) if numbers else None


def _presence(found: Detections, subarray: int, rank: int) -> float:
    """The share of a clip's sound during which a peak sounded, since sources may take turns."""
    spectrum = found.spectra[subarray]
    if spectrum.times is None or spectrum.spectra is None:
        return 1.0
    steps, owners = (spectrum.times - 1) // STEP_SAMPLES, found.shares[subarray].argmax(axis=0)
    energies = np.bincount(steps, np.abs(spectrum.spectra[:, 0]) ** 2)
    rows = np.bincount(steps) * (energies >= ACTIVE_SHARE * energies.mean())
    present = np.bincount(steps, owners == rank) > _PRESENT * rows
    return float(max(rows[present].sum() / rows.sum(), 0.05))
