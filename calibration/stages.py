"""What each command asks the user to do."""

from collections.abc import Sequence

import numpy as np

from hearwhere.calibration.guide import Objection, Stage
from hearwhere.calibration.listening.arrivals import Arrivals
from hearwhere.calibration.listening.observations import empty_observations
from hearwhere.calibration.solving.gaps import line_slopes
from hearwhere.calibration.solving.sensor_model import SensorModel
from hearwhere.calibration.stances import at_height, guided_stances, is_spread
from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import principal_axes

_ON_AXIS = 0.8  # leaves room for a rig file that has the line too wide


def at_marks(marks: Sequence[tuple[float, float, float]]) -> list[Stage]:
    """Three claps at each measured place."""
    return [
        Stage(f"Clap 3 times with your hands at x {x:g} m, y {y:g} m, z {z:g} m.", 3)
        for x, y, z in marks
    ]


def for_channels(rig: Rig) -> list[Stage]:
    """Also for `verify`."""
    return [
        Stage(
            f"Stand {stance.words}, and clap {stance.claps} times {at_height(rig, stance)}.",
            stance.claps,
            stance.array or 0,
        )
        for stance in guided_stances(rig)
    ]


def for_spacing(rig: Rig, chosen: list[int]) -> list[Stage]:
    """Each line's two ends, or a walk round a flat board."""
    stages = []
    for index in chosen:
        array = rig.arrays[index]
        axes, spreads = principal_axes(array.mics, array.rig_from_array.T)
        height = "its height" + (f" ({array.centre[2]:.2f} m)" if array.position[2] > 0 else "")
        if spreads[1] > 0:
            words = (
                f"Walk once round {array.name!r}, 1.5 m from it, and clap at 16 places with your "
                f"hands at {height}."
            )
            stages.append(Stage(words, 16, index))
            continue
        objection = _off_axis((array.mics - array.centre) @ axes[0], rig.speed_of_sound)
        first = (
            f"Stand 2 m from either end of {array.name!r}, so that you look along its microphones. "
            f"Clap 5 times with your hands at {height}: any higher makes the gaps too small."
        )
        second = "Now the same at its other end."
        stages += [Stage(words, 5, index, objection) for words in (first, second)]
    return stages


def _off_axis(along: Floats, speed: float) -> Objection:
    counted: list[float] = []

    def objection(clap: Arrivals) -> str | None:
        slope = float(line_slopes(along, -clap.lags_s * speed)[0])
        if abs(slope) < _ON_AXIS:
            off_deg = np.degrees(np.arccos(abs(slope)))
            return f"it was {off_deg:.0f}° off the line of the microphones."
        if counted and (slope * counted[0] > 0) != (len(counted) < 5):
            return "it came from the wrong end."
        counted.append(slope)
        return None

    return objection


def for_geometry(rig: Rig, speech: bool) -> list[Stage]:
    """Scattered places, near and far."""
    where = "all over the area" if is_spread(rig) else "all round the rig, 0.5 to 2.5 m from it"
    if SensorModel(rig, empty_observations("claps", rig, np.zeros(1))).in_one_line:
        where = "in front of the arrays, near and far, from far left to far right"
    if speech:
        return [Stage(f"Talk for two minutes, a sentence at each of many places {where}.")]
    return [
        Stage(f"Clap once at each of 20 places {where}, with your hands at one height.", 20),
        Stage("Now 10 more, within a metre or so of the arrays, at all angles to each.", 10),
    ]
