"""The study's data sets, each simulated when it is first needed."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation import paper_room
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.shards import simulate_shards
from hearwhere.train.sslide.clips import Clips, simulate_clips
from hearwhere.train.sslide.site import Scenes, Site
from hearwhere.train.sslide.study import mird
from hearwhere.train.sslide.study.rooms import measured_rooms

BASE_RT60S = (0.6, 0.61)  # the paper's base cases I and II
LONGER_RT60, WIDER_SPACING, NEW_SPEECH, MEASURED = (
    "rt60 0.7",
    "spacing 2.7",
    "new speech",
    "measured",
)
_NEW_RECORDINGS = 3

Source = Callable[[], Clips]


@dataclass(frozen=True)
class Scale:
    """The defaults are the paper's."""

    positions: int = 600
    recordings: int = 20  # for MIRD
    frames: int = 63  # of a simulated clip; MIRD's are twice as long
    test_frames: int = 4000  # the most that are scored, of each test set
    rt60s: tuple[float, ...] = (*paper_room.RT60S, *mird.RT60S)


@dataclass(frozen=True)
class DataSet:
    """`others` are tests of what was trained on `clips`, by name."""

    name: str
    site: Site
    clips: Source
    others: dict[str, Source] = field(default_factory=dict)
    has_range: bool = True


@dataclass(frozen=True)
class Inputs:
    """What the user gave."""

    speech: Corpus
    scale: Scale
    seed: int
    mird_folder: Path | None = None
    measured_folder: Path | None = None


def data_sets(inputs: Inputs, cache: Path) -> list[DataSet]:
    """All of them. Missing files are refused here, before anything is simulated."""
    rt60s = inputs.scale.rt60s
    return [
        *(_room_set(inputs, cache, rt60_s) for rt60_s in paper_room.RT60S if rt60_s in rt60s),
        *(_mird_set(inputs, cache, rt60_s) for rt60_s in mird.RT60S if rt60_s in rt60s),
        *_measured_sets(inputs, cache),
    ]


def _room_set(inputs: Inputs, cache: Path, rt60_s: float) -> DataSet:
    def site(spacing_m: float) -> Site:
        tables = paper_room.paper_rig(one_clock=True)
        for array in tables["array"]:
            array["ula"]["spacing"] = spacing_m
        return Site(build_rig(tables), paper_room.SIZE)

    def source(spacing_m: float, rt60_s: float) -> Source:
        scenes = Scenes(site(spacing_m), inputs.speech, (rt60_s, rt60_s), inputs.scale.frames)
        return _simulated(inputs, cache, "room", scenes)

    others = {LONGER_RT60: source(0.026, 0.7), WIDER_SPACING: source(0.027, rt60_s)}
    others = others if rt60_s in BASE_RT60S else {}
    return DataSet(f"room-{rt60_s}", site(0.026), source(0.026, rt60_s), others)


def _mird_set(inputs: Inputs, cache: Path, rt60_s: float) -> DataSet:
    name, responses = f"twin-{rt60_s}", functools.partial(mird.twin_responses, rt60_s)
    if (folder := inputs.mird_folder) is not None:
        mird.mird_files(folder, rt60_s)
        name, responses = f"mird-{rt60_s}", functools.partial(mird.real_responses, folder, rt60_s)
    files, count = inputs.speech.files, inputs.scale.recordings + _NEW_RECORDINGS
    if len(files) < count:
        raise InputError(
            f"{files[0].parent}: the study needs {count} files outside the held-out set, and "
            f"there are {len(files)}. Add speakers."
        )
    chosen = [files[n] for n in np.random.default_rng(inputs.seed).permutation(len(files))[:count]]
    site, frames = mird.mird_site(), 2 * inputs.scale.frames - 1

    def source(own: list[Path]) -> Source:
        make = functools.partial(mird.mird_rows, responses, Corpus(tuple(own)), frames)
        size = len(own) * len(mird.SPOTS) * frames * 4096
        return functools.partial(_one_shard, cache, name, make, inputs.seed, (own, frames), size)

    others = {NEW_SPEECH: source(chosen[-_NEW_RECORDINGS:])} if rt60_s in BASE_RT60S else {}
    return DataSet(name, site, source(chosen[:-_NEW_RECORDINGS]), others)


def _measured_sets(inputs: Inputs, cache: Path) -> list[DataSet]:
    if inputs.measured_folder is None:
        return []
    sets, frames = [], inputs.scale.frames
    for room in measured_rooms(inputs.measured_folder, inputs.speech, inputs.seed):
        name, make = f"{MEASURED}-{room.name}", functools.partial(room.rows, frames)
        size = 2 * sum(audio.size for audio, _ in room.takes)
        key = inputs.speech, frames
        test = functools.partial(_one_shard, cache, name, make, inputs.seed, key, size)
        scenes = Scenes(room.site, inputs.speech, (0.2, 0.8), frames, varied=True)
        training = _simulated(inputs, cache, f"for-{room.name}", scenes)
        sets.append(DataSet(name, room.site, training, {MEASURED: test}, room.has_range))
    return sets


def _simulated(inputs: Inputs, cache: Path, name: str, scenes: Scenes) -> Source:
    return functools.partial(
        simulate_clips, cache, name, scenes, inputs.scale.positions, inputs.seed
    )


def _one_shard(
    cache: Path,
    name: str,
    make: Callable[[np.random.Generator], np.ndarray],
    seed: int,
    key: object,
    size: int,
) -> Clips:
    shards = simulate_shards(cache, name, make, count=1, seed=seed, depends_on=key, bytes_each=size)
    return tuple(shards)
