"""What every output provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from hearwhere.edge.localizer import Step
from hearwhere.edge.rig.model import Rig


@dataclass(frozen=True)
class Context:
    """What an output is opened with, beside its option's value."""

    rig: Rig
    # Live, an output drops what it cannot deliver. In replay it waits, and a failure ends the run.
    live: bool
    add_pose: Callable[[float, float, float, float], None]
    log_mb: float | None = None  # as the user gave it


class Output(ABC):
    """Called from the processing loop, so a live one must never wait."""

    @abstractmethod
    def write(self, step: Step, line: bytes) -> None:
        """Take a step, and its JSON line with the newline."""

    @abstractmethod
    def close(self) -> None:
        """Deliver what can be delivered at once, and let go of everything."""

    def receive(self) -> None:  # noqa: B027 (most outputs take nothing in)
        """Take in what clients have sent, just before a block is heard."""

    @property
    def failing(self) -> bool:
        """Whether it is losing what it is given; lines report that as health."""
        return False
