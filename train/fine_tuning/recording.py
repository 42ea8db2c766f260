"""A recording of a robot alone, as noise for each of its arrays."""

from pathlib import Path

import numpy as np

from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.frontend.stage import FrontEnd
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.rig.shape import distances
from hearwhere.train.scenes.training import Robot

SHORTEST_S = 60
_LONGEST_S = 1200  # what follows is not read
_PIECE = 5 * RATE_HZ
_TEST_EVERY = 4  # pieces, so that both parts hold each thing that the robot does
_SAME_PLACE_M = 0.002


def read_robots(rig: Rig, path: Path) -> tuple[tuple[Robot, ...], tuple[Robot, ...]]:
    """Each array with the part of its noise to train on, and with the part to test on."""
    _require_same_rig(rig, path)
    front_end = FrontEnd(rig)
    heard: list[list[Floats]] = [[] for _ in rig.subarrays]
    for _, block in zip(
        range(_LONGEST_S * RATE_HZ // STEP_SAMPLES), file_blocks(path, rig), strict=False
    ):
        for own, samples in zip(heard, front_end.channels(block).samples, strict=True):
            if samples is not None:
                own.append(samples.copy())
    training, test = [], []
    for subarray, own in zip(rig.subarrays, heard, strict=True):
        noise = _checked(own, path, rig.arrays[subarray.array].name)
        tested = np.arange(noise.shape[1]) // _PIECE % _TEST_EVERY == _TEST_EVERY - 1
        mics = subarray.mics - subarray.mics.mean(axis=0)
        training.append(Robot(mics, noise[:, ~tested]))
        test.append(Robot(mics, noise[:, tested]))
    return tuple(training), tuple(test)


def _checked(steps: list[Floats], path: Path, array: str) -> Floats:
    """The steps as one signal (mic, sample) at unit RMS."""
    seconds = sum(samples.shape[1] for samples in steps) / RATE_HZ
    if seconds < SHORTEST_S:
        raise InputError(
            f"{path}: has {seconds:.1f} s of array {array!r}, and {SHORTEST_S} s are the least. "
            "Record a few minutes of the robot at work, with nobody speaking."
        )
    noise = np.concatenate(steps, axis=1)
    noise -= noise.mean(axis=1, keepdims=True)
    if not (noise.std(axis=1) > 1e-9).all():
        raise InputError(
            f"{path}: a microphone of array {array!r} is silent. Check it with "
            "`edge-localize doctor`, and record again."
        )
    return np.asarray(noise / noise.std())


def _require_same_rig(rig: Rig, path: Path) -> None:
    """`record` keeps the rig beside the audio. Its arrays may have been calibrated since."""
    if not (path.is_file() and (beside := path.with_suffix(".rig.toml")).exists()):
        return
    recorded = load_rig(beside)
    same = len(recorded.arrays) == len(rig.arrays) and all(
        np.array_equal(then.columns, now.columns)
        and np.allclose(distances(then.mics), distances(now.mics), 0.1, _SAME_PLACE_M)
        for then, now in zip(recorded.arrays, rig.arrays, strict=True)
    )
    if not same:
        raise InputError(
            f"{path}: is from another rig: the microphones in {beside} are not those in "
            f"{rig.origin}. Give that rig, or record this one."
        )
