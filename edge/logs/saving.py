"""The file that a log is turned into."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hearwhere.edge.atomic import replacing
from hearwhere.edge.errors import InputError
from hearwhere.edge.logs.reading import Excerpt


@contextmanager
def saving(path: Path, log: Excerpt, force: bool) -> Iterator[BinaryIO]:
    """It appears whole or not at all, and is as private as a log: it says where people were."""
    try:
        if path.exists() and any(part.exists() and path.samefile(part) for part in log.parts()):
            raise InputError(f"{path}: is the log itself. Give --out another name.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a file. Give --out a file's name.")
        if os.path.lexists(path) and not force:
            raise InputError(f"{path}: exists. Give --out another name, or add --force.")
        with replacing(path.resolve(), 0o600) as partial, partial.open("wb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give --out a place you can write.") from error
