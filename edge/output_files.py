"""The one rule for what commands write: no file is lost unless --force says so.

A name that the user gives must be new. Where hearwhere picks the name, it takes a free one, or
keeps the earlier file beside the new one.
"""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hearwhere.edge.atomic import replacing
from hearwhere.edge.errors import InputError

_log = logging.getLogger(__name__)

_PICTURE_FORMATS = ("png", "jpg", "jpeg", "svg", "pdf")


def check_output(path: Path, force: bool, inputs: Sequence[Path | None] = ()) -> None:
    """Refuse a name that cannot be written, or whose file would be lost."""
    with _writing(path):
        if path.exists():
            if any(read and read.exists() and path.samefile(read) for read in inputs):
                raise InputError(f"{path}: is an input of this command. Name another file.")
            if not path.is_file():
                raise InputError(f"{path}: is not a file. Name another.")
        if os.path.lexists(path) and not force:
            raise InputError(f"{path}: exists. Name another file, or replace it with --force.")
        folder = _behind_links(path).parent
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(f"{path}: its folder is missing or read-only. Name another place.")


@contextmanager
def saving(
    path: Path, force: bool, inputs: Sequence[Path | None] = (), mode: int | None = None
) -> Iterator[Path]:
    """A path to write, which becomes `path` once it is whole, if `check_output` allows."""
    check_output(path, force, inputs)
    with _writing(path), replacing(_behind_links(path), mode) as partial:
        yield partial
        check_output(path, force, inputs)  # again, since the work may have taken minutes


def free_names(base: Path, suffixes: Sequence[str]) -> list[Path]:
    """`base` with each suffix, or else with the first of -2, -3, ... under which all are new."""
    stems = (base.name if number == 1 else f"{base.name}-{number}" for number in itertools.count(1))
    candidates = ([base.with_name(stem + suffix) for suffix in suffixes] for stem in stems)
    return next(paths for paths in candidates if not any(map(os.path.lexists, paths)))


def vacated(path: Path) -> Path:
    """`path`, for a result with a fixed name, once any earlier one has become NAME-earlier."""
    if os.path.lexists(path):
        (kept,) = free_names(path.with_name(f"{path.stem}-earlier"), [path.suffix])
        path.rename(kept)
        _log.info("Kept the earlier %s as %s.", path.name, kept)
    return path


def picture_format(path: Path) -> str:
    """The format that a picture's name asks for."""
    if (kind := path.suffix[1:].lower()) not in _PICTURE_FORMATS:
        raise InputError(
            f"{path}: cannot tell the format. End the name with .png, .jpg, .svg or .pdf."
        )
    return kind


def _behind_links(path: Path) -> Path:
    """Unlike `Path.resolve` before Python 3.13, this bears a loop of links."""
    return Path(os.path.realpath(path))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a place you can write.") from error
