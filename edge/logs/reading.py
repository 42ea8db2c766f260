"""A log's lines, oldest first, through its rotated parts and past what a power cut has torn."""

import codecs
import functools
import itertools
import logging
import math
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pydantic import ValidationError

from hearwhere.edge.errors import InputError
from hearwhere.edge.logs.fields import parse_line
from hearwhere.edge.output_files import saving

_log = logging.getLogger(__name__)

_VERSION = 1
_LONGEST_LINE = 1 << 16
_FIRST_LINE_WITHIN = 50  # room for messages that were saved with the lines


class Entry(NamedTuple):
    """A line, and where it stands in its log."""

    run: int  # from 1
    t: float  # for a clip of `locate`, its number
    line: dict[str, Any]
    text: bytes


@dataclass(frozen=True)
class Excerpt:
    """Which lines of which log. The path `-` is the standard input."""

    path: Path
    run: int | None = None
    start: float | None = None
    end: float | None = None

    @property
    def name(self) -> str:
        """For messages."""
        return "stdin" if str(self.path) == "-" else str(self.path)

    def parts(self) -> list[Path]:
        """The files of the log, oldest first."""
        if self.name != str(self.path):
            return []
        older = (Path(f"{self.path}.{n}") for n in itertools.count(1))
        return [*reversed(list(itertools.takewhile(Path.is_file, older))), self.path]

    @contextmanager
    def saving(self, path: Path, force: bool, rig_file: Path | None) -> Iterator[BinaryIO]:
        """The file that it is turned into, as private as a log: it says where people were."""
        with (
            saving(path, force, [*self.parts(), rig_file], 0o600) as partial,
            partial.open("wb") as file,
        ):
            yield file

    def __iter__(self) -> Iterator[Entry]:
        start, end = self.start or 0, math.inf if self.end is None else self.end
        run, t, was_clip, found = 0, math.inf, False, False
        for line, text in self._lines():
            is_clip = "t" not in line
            if is_clip != was_clip or not (is_clip or line["t"] > t):
                run, t = run + 1, 0
            t, was_clip = t + 1 if is_clip else line["t"], is_clip
            if self.run in (None, run) and start <= t <= end:
                found = True
                yield Entry(run, t, line, text)
        if not run:
            raise InputError(f"{self.name}: holds no lines. Give a log of `edge-localize run`.")
        if not found:
            raise InputError(
                f"{self.name}: no lines are in that part. Its last run is number {run}, which ends "
                f"at t = {t:g}. Change --run, --start or --end."
            )

    def _lines(self) -> Iterator[tuple[dict[str, Any], bytes]]:
        try:
            with ExitStack() as stack:
                # All are opened first, since a running daemon may rename them.
                files: dict[str, BinaryIO] = {
                    str(part): stack.enter_context(part.open("rb")) for part in self.parts()
                }
                if len(files) > 1:
                    _log.info("Reading the older parts too: %s.", ", ".join(list(files)[:-1]))
                for name, file in (files or {self.name: sys.stdin.buffer}).items():
                    yield from _read(name, file)
        except OSError as error:
            name = error.filename or self.name
            raise InputError(f"{name}: {error.strerror}. Check the path.") from error


def printable(text: str) -> str:
    """With control characters, and bytes that are not UTF-8, spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _read(name: str, file: BinaryIO) -> Iterator[tuple[dict[str, Any], bytes]]:
    good, bad, first_bad, torn = False, 0, 0, False
    pieces = iter(functools.partial(file.readline, _LONGEST_LINE), b"")
    for number, text in enumerate(pieces, 1):
        if parsed := _parse(text) or _parse(text.removeprefix(codecs.BOM_UTF8)):
            if parsed.get("version", _VERSION) != _VERSION:
                raise _other_version(name, number, parsed["version"])
            good, torn = True, False
            yield parsed, text
        elif text.strip():
            version = re.search(rb'"version": ?(\d{1,9})}\s*$', text)
            if version and int(version[1]) != _VERSION:
                raise _other_version(name, number, int(version[1]))
            bad, first_bad, torn = bad + 1, first_bad or number, not text.endswith(b"\n")
            if not good and bad > _FIRST_LINE_WITHIN:
                break
    # A part that was just begun may hold nothing but half a line.
    if bad and not good and not (bad == 1 and torn and _is_half_a_line(text)):
        raise InputError(
            f"{name}: not a log. Give the lines of `edge-localize run` or `locate`: "
            "uncompressed UTF-8, with one JSON object a line."
        )
    if bad == 1 and torn:
        _log.warning("%s: its last line is cut short, and is left out.", name)
    elif bad:
        _log.warning(
            "%s: left out %d unreadable lines, the first at line %d.", name, bad, first_bad
        )


def _parse(text: bytes) -> dict[str, Any] | None:
    try:
        line: dict[str, Any] = parse_line(text)
    except ValidationError:
        return None
    return line if "t" in line or "file" in line else None


def _is_half_a_line(text: bytes) -> bool:
    return b'{"t"'.startswith(text[:4].rstrip(b"\0")) and b"\r" not in text


def _other_version(name: str, number: int, version: int) -> InputError:
    return InputError(
        f"{name}: line {number} has version {version}, but this hearwhere reads version "
        f"{_VERSION}. Upgrade hearwhere."
    )
