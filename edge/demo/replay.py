"""Replaying the shipped recording through the real pipeline."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.daemon.precompile import load_kernels
from hearwhere.edge.fusion.floor_map import floor_map
from hearwhere.edge.hearing.detector import Detector
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.output_files import check_output, picture_format, saving
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.tables import read_table

FOLDER = Path(__file__).parent


class Turn(NamedTuple):
    """The steps in which someone talks, and where."""

    first: int
    last: int
    place: tuple[float, float]


def load_demo(backend: str) -> tuple[Rig, Method, list[Block], list[Turn]]:
    """The shipped rig, the default method for it, the recording and the truth."""
    rig = load_rig(FOLDER / "rig.toml")
    method = load_method(DEFAULT_METHOD, rig, Options(backend=backend))
    load_kernels(rig, method, live=False)
    turns = []
    for row in read_table(FOLDER / "truth.csv", ("start", "end", "x", "y")):
        first, last = (round(row.number(column) / STEP_S) for column in ("start", "end"))
        turns.append(Turn(first, last, (row.number("x"), row.number("y"))))
    return rig, method, list(file_blocks(FOLDER / "recording.flac", rig)), turns


def replay_demo(picture: Path, force: bool, backend: str) -> Iterator[str]:
    """The rows of a table of estimates beside the truth. The picture is saved after the last."""
    kind = picture_format(picture)
    check_output(picture, force)

    from hearwhere.edge.outputs.picture import Talker, save_room_picture  # slow to import

    rig, method, blocks, turns = load_demo(backend)
    localizer, detector = Localizer(rig, method), Detector(rig, method)
    steps = [localizer.step(block) for block in blocks]

    yield f"{'time s':>6}  {'id':>2}  {'estimate m':^14}  {'truth m':^14}  {'error m':>7}"
    talkers, maps = [], []
    for first, last, truth in turns:
        heard = []
        for step in steps[first:last]:
            heard += [(step.t, s) for s in step.sources[:1] if s.active and s.position]
        for time, source in heard[len(heard) % 6 + 5 :: 6]:
            x, y, _ = np.asarray(source.position).tolist()
            yield (
                f"{time:6.2f}  {source.id:2}  ({x:5.2f}, {y:5.2f})  "
                f"({truth[0]:5.2f}, {truth[1]:5.2f})  {math.dist((x, y), truth):7.2f}"
            )
        talkers.append(Talker(truth, heard[-1][1] if heard else None))
        found, _ = detector.clip(lambda: itertools.islice(blocks, first, last))  # noqa: B023
        maps.append(floor_map(rig, found.layout.grids, found.spectra))
    with saving(picture, force) as partial:
        save_room_picture(partial, kind, rig, np.max(maps, axis=0), talkers)
