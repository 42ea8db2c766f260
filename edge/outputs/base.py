"""What every output provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from hearwhere.edge.conventions import RATE_HZ
from hearwhere.edge.localizer import Step
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.seats import SEATS

if TYPE_CHECKING:
    from hearwhere.edge.voices.separated import Separated

PARTS = 5  # under a cap, the oldest of this many files makes way
_LIVE_CAP_MB = 500  # a replay ends by itself, and its result is kept whole


class OdasFormat(NamedTuple):
    """That of one of ODAS's audio streams."""

    rate_hz: int = RATE_HZ
    channels: int = SEATS
    bits: int = 16
    hop: int = 512  # a multiple of every hop in the configurations that its consumers ship


@dataclass(frozen=True)
class Context:
    """What an output is opened with, beside its option's value."""

    rig: Rig
    # Live, an output drops what it cannot deliver. In replay it waits, and a failure ends the run.
    live: bool
    add_pose: Callable[[float, float, float, float], None]
    log_mb: float | None = None  # as the user gave it
    mcap_mb: float | None = None  # likewise
    file_mode: int = 0o600  # logs and MCAP files say where people are
    utterances_mb: float | None = None  # as the user gave it
    separating: bool = False
    odas_formats: Mapping[str, OdasFormat] = field(default_factory=dict)  # by name, if not usual

    def cap_bytes(self, cap_mb: float | None) -> float:
        """How large a growing output may get, from the cap that the user gave."""
        return (cap_mb or (_LIVE_CAP_MB if self.live else math.inf)) * 1e6

    def part_bytes(self, cap_mb: float | None) -> float:
        """How large one of its files may get."""
        return self.cap_bytes(cap_mb) / PARTS


class Output(ABC):
    """Called from the processing loop, so a live one must never wait."""

    @abstractmethod
    def write(self, step: Step, line: bytes) -> None:
        """Take a step, and its JSON line with the newline."""

    @abstractmethod
    def close(self) -> None:
        """Deliver what can be delivered at once, and let go of everything."""

    def play(self, audio: "Separated") -> None:  # noqa: B027 (most outputs carry no audio)
        """While separation is on, take the sound after each step, and the rest at the end."""

    def receive(self) -> None:  # noqa: B027 (most outputs take nothing in)
        """Take in what clients have sent, just before a block is heard."""

    @property
    def failing(self) -> bool:
        """Whether it is losing what it is given; lines report that as health."""
        return False
