"""One array as `spacing` sees it, and what the user knows of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from hearwhere.calibration.solving import gaps
from hearwhere.edge.conventions import Floats, Ints
from hearwhere.edge.rig.model import Array
from hearwhere.edge.rig.shape import distances, principal_axes

AT_ENDS = (
    "Clap five times about 2 m from each end, on the line through the microphones and with your "
    "hands at their height."
)
_AROUND = "Clap at 16 places all round the board, about 1.5 m away, with your hands level with it."
_AT_MARKS = "Clap at six or more marks, spread as widely to both sides of the array as you can."


@dataclass(frozen=True)
class Known:
    """What the user has measured by other means. Arrays are given by index."""

    lengths_m: Mapping[int, float]  # between an array's two furthest microphones
    temperature_c: float | None = None
    marks: Floats | None = None  # (mark, 3) in the rig's frame
    profiled: Collection[int] = ()  # arrays whose microphones come from a board's profile


@dataclass(frozen=True)
class Board:
    """An array on its own principal axes."""

    array: Array
    axes: Floats  # (3, 3) rows, in the array's frame
    mics: Floats  # (mic, 3) about the centre
    rank: int

    @classmethod
    def of(cls, array: Array) -> "Board":
        axes, spreads = principal_axes(array.local_mics, np.eye(3))
        mics = (array.local_mics - array.local_mics.mean(axis=0)) @ axes.T
        return cls(array, axes, mics, int(np.count_nonzero(spreads)))

    def neighbours(self) -> Ints:
        """(gap, 2): along a line, or each microphone with its two nearest."""
        if self.rank == 1:
            order = np.argsort(self.mics[:, 0])
            pairs = np.column_stack([order[:-1], order[1:]])
        else:
            nearest = np.argsort(distances(self.mics), axis=1)[:, 1:3]
            pairs = np.column_stack([np.repeat(np.arange(len(self.mics)), 2), nearest.ravel()])
        return np.unique(np.sort(pairs, axis=1), axis=0)


def gap_of(shape: gaps.Shape, first: int, second: int) -> tuple[float, float]:
    """The distance between two microphones, and its deviation."""
    step = shape.mics[second] - shape.mics[first]
    length, gradient = float(np.linalg.norm(step)), np.zeros_like(shape.mics)
    gradient[second], gradient[first] = step / length, -step / length
    return length, float(np.sqrt(gradient.ravel() @ shape.covariance @ gradient.ravel()))


def how_to_clap(board: Board, known: Known) -> str:
    """What this array needs."""
    return _AT_MARKS if known.marks is not None else AT_ENDS if board.rank == 1 else _AROUND
