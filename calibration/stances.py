"""Where `channels` and `verify` ask for claps. Their order is what tells left from right."""

from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances

_COMPACT_M, _LOWEST_M, _REACH_M = 1.5, 0.1, 1.8
_AROUND = {
    "ahead of the rig (+x)": (1.5, 0, 0),
    "to its left (+y)": (0, 1.5, 0),
    "to its right (-y)": (0, -1.5, 0),
}


@dataclass(frozen=True)
class Stance:
    """`array` is the one that the claps are meant for, or None for all."""

    words: str
    place: Floats
    claps: int
    array: int | None


def is_spread(rig: Rig) -> bool:
    """Whether the arrays stand about a room, and not together on a robot."""
    return bool(distances(np.array([array.centre for array in rig.arrays])).max() > _COMPACT_M)


def guided_stances(rig: Rig) -> list[Stance]:
    """Three round a compact rig; or two in front of each array, since a wall may be behind it."""
    if not is_spread(rig):
        middle = _within_reach(rig.mics.mean(axis=0))
        return [Stance(f"1.5 m {side}", middle + step, 3, None) for side, step in _AROUND.items()]
    stances = []
    for index, array in enumerate(rig.arrays):
        # An upright board faces along its +z.
        front = array.rig_from_array[:, 0 if abs(array.rig_from_array[2, 2]) > 0.5 else 2]
        x, y = front[:2] / np.hypot(*front[:2])
        for side, sign in (("left", 1), ("right", -1)):
            words = f"1 m in front of {array.name!r} and 1 m to its {side}"
            place = _within_reach(array.centre) + np.array([x - sign * y, y + sign * x, 0])
            stances.append(Stance(words, place, 2, index))
    return stances


def _within_reach(point: Floats) -> Floats:
    return np.minimum(point, [np.inf, np.inf, _REACH_M])


def at_height(rig: Rig, stance: Stance) -> str:
    """As a number where the rig file has one, so that an array at another height shows."""
    if stance.place[2] < _LOWEST_M or not rig.knows_height:
        return "at the microphones' height"
    return f"with your hands {stance.place[2]:.1f} m above the floor"


def how_to_stand(rig: Rig) -> str:
    """The same in one sentence."""
    if is_spread(rig):
        return (
            "For each array in the rig file's order, clap twice 1 m in front of it and 1 m to its "
            "left, then twice as far to its right."
        )
    return f"Clap three times 1.5 m {', then three times '.join(_AROUND)}, at the arrays' height."
