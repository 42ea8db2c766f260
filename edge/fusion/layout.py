"""The subarrays as fusion and tracking see them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.fusion.measurements import sensor_model
from hearwhere.edge.fusion.tdoa import Baselines
from hearwhere.edge.rig.model import Rig, Subarray


@dataclass(frozen=True, eq=False)
class Layout:
    """It stands until a microphone fails or recovers. Subarrays keep their indices then."""

    rig: Rig
    grids: Sequence[Grid]
    models: Floats  # a sensor model for each subarray; see `measurements`
    baselines: Baselines | None  # if any two subarrays share a clock

    @classmethod
    def of(cls, rig: Rig, subarrays: Sequence[Subarray], grids: Sequence[Grid]) -> "Layout":
        """For subarrays of `rig`, each with the grid of its spatial spectrum."""
        pairs = zip(grids, subarrays, strict=True)
        models = np.array(
            [sensor_model(grid, own.array, rig.talker_heights) for grid, own in pairs]
        )
        baselines = Baselines(rig, subarrays, grids)
        return cls(rig, grids, models, baselines if baselines.rows else None)
