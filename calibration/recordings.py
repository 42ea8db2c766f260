"""A whole recording in memory, since every solve goes over it several times."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Rig

LONGEST_S = 600


def join_blocks(blocks: Iterable[Block], rig: Rig, name: object) -> Floats:
    """(channel, sample), with silence for audio that was dropped."""
    pieces: list[Floats] = []
    for block in blocks:
        if len(pieces) + block.skipped > LONGEST_S * RATE_HZ / STEP_SAMPLES:
            raise InputError(
                f"{name}: is over {LONGEST_S // 60} minutes long. Cut out the calibration, as with "
                "`sox IN.wav OUT.wav trim 0 120`."
            )
        pieces += [np.zeros((rig.width, STEP_SAMPLES), np.float32)] * block.skipped
        pieces.append(block.samples)
    if sum(piece.shape[1] for piece in pieces) < RATE_HZ // 2:
        raise InputError(f"{name}: is under half a second long. Record the whole calibration.")
    return np.concatenate(pieces, axis=1)


def read_recording(path: Path, rig: Rig) -> Floats:
    """As `join_blocks`, from a file."""
    return join_blocks(file_blocks(path, rig), rig, path)
