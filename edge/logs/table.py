"""A log as CSV: a row for each source of each line."""

import functools
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable
from typing import Any, BinaryIO

import orjson

from hearwhere.edge.logs.reading import Entry, printable

_WHEN = ("run", "t", "time", "file")
_SOURCE = ("id", "active", "confidence", "azimuth_deg", "azimuth_std_deg", "mirror_deg")
_PLACE = ("elevation_deg", "x", "y", "z", "cov_xx", "cov_xy", "cov_yy")
_RIG = ("pose_x", "pose_y", "pose_yaw_deg", "overruns", "dropped_s", "lag_s", "faults")
_SOUND = ("speech", "level_db", "silent_s")
_NO_SOURCE = b"," * (len(_SOURCE + _PLACE) - 1)
# After a semicolon too, since some spreadsheets split cells there.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-+=@])')


def write_table(entries: Iterable[Entry], file: BinaryIO, silence: bool = False) -> None:
    """A clip without sources gets a row too and, with `silence`, so does such a step."""
    arrays: dict[str, None] = {}
    # The header needs the arrays' names, so the rows wait, in runs that know the same arrays.
    widths = [[0, 0]]  # how many arrays, and how many rows
    with tempfile.TemporaryFile() as rows:
        for run, _, line, _ in entries:
            if not (line["sources"] or silence or "file" in line):
                continue
            when = _numbers(run, line.get("t"), line.get("time")) + b"," + _text(line.get("file"))
            rig = _rig_cells(line)
            for source in line["sources"] or [None]:
                bearings = source["bearings"] if source else {}
                if not bearings.keys() <= arrays.keys():
                    arrays |= dict.fromkeys(bearings)
                    widths.append([len(arrays), 0])
                sound = _numbers(*map((source or {}).get, _SOUND), line.get("speaker"))
                cells = [when, _source_cells(source) if source else _NO_SOURCE, rig, sound]
                if arrays:
                    cells.append(_numbers(*map(bearings.get, arrays)))
                rows.write(b",".join(cells) + b"\n")
                widths[-1][1] += 1
        names = [*_WHEN, *_SOURCE, *_PLACE, *_RIG, *_SOUND, "speaker"]
        names += [f"bearing_{name}_deg" for name in arrays]
        file.write(b",".join(map(_text, names)) + b"\n")
        rows.seek(0)
        for width, count in widths[:-1]:
            padding = b"," * (len(arrays) - width) + b"\n"
            file.writelines(row[:-1] + padding for row in itertools.islice(rows, count))
        shutil.copyfileobj(rows, file)


def _source_cells(source: dict[str, Any]) -> bytes:
    (xx, xy), (_, yy) = source["covariance"] or ((None, None),) * 2
    place = source["position"] or (None,) * 3
    return _numbers(*map(source.get, _SOURCE), source["elevation_deg"], *place, xx, xy, yy)


def _rig_cells(line: dict[str, Any]) -> bytes:
    pose, health = line.get("pose", {}), line.get("health", {})
    faults = [f"{device} lost" for device in health.get("lost_devices", ())]
    faults += ["poses stale"] * health.get("stale_poses", False)
    for array, mics in line.get("faults", {}).items():
        faults += [f"{array} {mic} {fault}" for mic, fault in mics.items()]
    numbers = _numbers(
        *map(pose.get, ("x", "y", "yaw_deg")), *map(health.get, ("overruns", "dropped_s", "lag_s"))
    )
    return numbers + b"," + _text(", ".join(faults))


def _numbers(*values: float | None) -> bytes:
    """A JSON list is nearly a row, and is written several times faster."""
    return orjson.dumps(values)[1:-1].replace(b"null", b"")


@functools.lru_cache(maxsize=64)
def _text(text: str | None) -> bytes:
    """A cell on one line, which no spreadsheet takes for a formula."""
    cell = _FORMULA.sub(r"\1'", printable(text or ""))
    return (
        cell if re.fullmatch(r"[\w./]*", cell) else '"' + cell.replace('"', '""') + '"'
    ).encode()
