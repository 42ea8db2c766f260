"""What every method provides, so that fusion, tracking and outputs are written once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hearwhere.edge.conventions import Complexes, Floats, Ints
from hearwhere.edge.features.background import Steady
from hearwhere.edge.features.grid import Grid
from hearwhere.edge.methods.error_model import ErrorModel
from hearwhere.edge.rig.model import Subarray

BAND_HZ = 125.0


@dataclass(slots=True)
class SpatialSpectrum:
    """A step's evidence. Each row is one piece of the sound, such as a bin, a band or a pair.

    Rows add up to the score of each point of the grid. A row should mostly hear one source,
    because further sources are sought among the rows that stronger ones leave unexplained.
    The arrays may be overwritten by the next step.
    """

    scores: Floats  # (row, point) float32, never negative; no rows in silence
    bands: Ints | None = None  # (row,) int64 frequency over BAND_HZ, if a row has one
    # For rows that are single bins of 128-point frames, which can give delays between arrays:
    times: Ints | None = None  # (row,) int64 sample at which the frame ends, within the step
    spectra: Complexes | None = None  # (row, mic) complex64
    background: Steady | None = None  # from a method that learns it
    voices: Floats | None = None  # (row,) float32 probability of a voice, if the method can tell
    power: float = 0.0  # of the step's sound, less the steady background; the bank fills it in
    loudspeaker: int | None = None  # the point whose rows the bank took out as the robot's own

    def only(self, rows: Ints) -> "SpatialSpectrum":
        """A copy of some rows."""
        return SpatialSpectrum(
            self.scores[rows],
            None if self.bands is None else self.bands[rows],
            None if self.times is None else self.times[rows],
            None if self.spectra is None else self.spectra[rows],
            self.background,
            None if self.voices is None else self.voices[rows],
            self.power,
        )


class Estimator(ABC):
    """One method's state for one set of microphones."""

    grid: Grid
    top_hz = math.inf  # above it there is no sound, only what resampling has leaked

    @abstractmethod
    def estimate(self, samples: Floats) -> SpatialSpectrum:
        """The spectrum of a step's samples (mic, sample). Only a stream's last may be short."""

    @abstractmethod
    def restart(self) -> None:
        """The next samples do not follow the last ones."""

    def forget(self, keep_steady: bool) -> None:
        """Start on other audio. With `keep_steady`, steady sounds are to count as sources."""
        self.restart()

    def study(self, samples: Floats) -> None:  # noqa: B027 (most methods learn nothing)
        """Learn the background from a step of a clip that will be heard after `rewind`."""

    def rewind(self) -> None:
        """Go back to the start of the clip that was studied."""
        self.restart()


@dataclass(frozen=True)
class Method:
    """What a method's module returns from `load(rig, options)`."""

    estimator: Callable[[Subarray], Estimator]
    errors: ErrorModel
    whole_rig: bool = False  # one estimator hears all microphones, even those that have failed
    learns_background: bool = False
    loaded_as: "tuple[str, Options] | None" = None  # for another process to load the same


@dataclass(frozen=True)
class Options:
    """The user's choices."""

    model: Path | None = None
    backend: str = "auto"
