"""What the outputs of separated audio share."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.errors import InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Output
from hearwhere.edge.voices.separated import Separated

LATE_STEPS = round(2.0 / STEP_S)  # a reader this far behind shows in `health`, before any loss


class AudioOutput(Output):
    """Takes no lines."""

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`."""

    @abstractmethod
    def play(self, audio: Separated) -> None:
        """See `Output`."""


def create_private(path: Path) -> int:
    """The descriptor of a new file that only its owner can read."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


@contextmanager
def refusing(path: Path, option: str) -> Iterator[None]:
    """Turn a failure to open an option's file into advice."""
    try:
        yield
    except FileExistsError as error:
        raise InputError(f"{path}: exists. Give {option} another name.") from error
    except OSError as error:
        cause = error.strerror
        raise InputError(f"{path}: {cause}. Give {option} a place you can write.") from error
