"""Labelled recordings: a rig file, and a CSV file that says where their sources are."""

import csv
import difflib
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from hearwhere.edge.atomic import replacing
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.radians import plain_radians
from hearwhere.edge.tables import Row, read_table

MACHINE = "machine"  # the name of a source that should not be reported
# The first word of the name of a source that should be reported, but is no voice.
OTHER_SOUNDS = ("alarm", "animal", "bang", "clap", "hiss", "music", "noise")
_COLUMNS = ("file", "source", "start", "end", "azimuth_deg", "x", "y")


@dataclass(frozen=True, slots=True)
class Label:
    """One source sounding in one file. With poses, it is in the fixed frame's axes."""

    file: str  # relative to the labels' folder
    source: str
    start: float | None  # seconds; None for a clip, which is located as a whole
    end: float | None
    azimuth_deg: float
    x: float | None = None
    y: float | None = None

    @property
    def is_voice(self) -> bool:
        """As its name says."""
        return self.source.partition(" ")[0] not in (MACHINE, *OTHER_SOUNDS)


@dataclass(frozen=True)
class LabelledSet:
    """Recordings that are scored together."""

    name: str
    rig: Path
    labels: Path


def poses_beside(recording: Path) -> Path:
    """Where a recording's poses are, if it has any."""
    return recording.with_suffix(".poses.csv")


def read_labels(path: Path) -> dict[Path, list[Label]]:
    """Each recording's labels."""
    by_file: dict[Path, list[Label]] = {}
    for row in read_table(path, ("file",)):
        if not by_file:
            _check_spelling(path, row.cells)
        label = _label(row)
        recording = path.parent / label.file
        if recording not in by_file and not recording.is_file():
            raise InputError(f"{path}: line {row.line}: there is no file {recording}. Correct it.")
        by_file.setdefault(recording, []).append(label)
    if len({label.start is None for labels in by_file.values() for label in labels}) > 1:
        raise InputError(f"{path}: only some rows have start and end. Give them in all or none.")
    azimuths = {label.azimuth_deg for labels in by_file.values() for label in labels} - {0}
    if azimuths and all(map(plain_radians, azimuths)):
        raise InputError(f"{path}: azimuth_deg is in radians. Give degrees.")
    return by_file


def write_labels(path: Path, labels: Iterable[Label]) -> None:
    """Write atomically, so that the file's presence says that its recordings are whole."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for label in labels:
            cells = (getattr(label, column) for column in _COLUMNS)
            writer.writerow(round(cell, 4) if isinstance(cell, float) else cell for cell in cells)


def _check_spelling(path: Path, columns: Collection[str]) -> None:
    """Other columns are ignored, but not one that was meant as a missing one of ours."""
    missing = [name for name in _COLUMNS if name not in columns]
    for column in (name for name in columns if name not in _COLUMNS):
        starts = [name for name in missing if column.startswith(f"{name}_")]
        for guess in starts or difflib.get_close_matches(column, missing, n=1, cutoff=0.7):
            raise InputError(f"{path}: unknown column {column}. Did you mean {guess}?")


def _label(row: Row) -> Label:
    def pair(first: str, second: str) -> tuple[float, float] | tuple[None, None]:
        given = row.cells.get(first) or row.cells.get(second)
        return (row.number(first), row.number(second)) if given else (None, None)

    (start, end), (x, y) = pair("start", "end"), pair("x", "y")
    if start is not None and end is not None and end <= start:
        raise InputError(f"{row.path}: line {row.line}: end is not after start. Correct it.")
    if row.cells.get("azimuth_deg") or x is None or y is None:
        azimuth_deg = row.number("azimuth_deg")
    else:
        azimuth_deg = math.degrees(math.atan2(y, x))
    source = row.cells.get("source") or f"line {row.line}"
    return Label(row.cells.get("file", ""), source, start, end, azimuth_deg, x, y)
