"""Writing a family of simulated recordings to disk as labelled sets, in parallel and once."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import soundfile
import tomli_w
from tqdm import tqdm

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.train.evaluation.labels import Label, LabelledSet, poses_beside, write_labels
from hearwhere.train.scenes.corpus import NO_LIBRARY, Corpus, Library
from hearwhere.train.shards import require_space

Tables = dict[str, Any]  # of a rig file


@dataclass(frozen=True)
class Material:
    """What a suite is made from."""

    speech: Corpus
    noises: Corpus
    seed: int = 0
    scale: float = 1.0  # of the number of recordings
    measured: Path | None = None
    library: Library = NO_LIBRARY


@dataclass(frozen=True)
class Take:
    """One recording. Its labels' `file` is filled in when it is saved."""

    audio: Floats  # (channel, sample)
    labels: list[Label]
    poses: Floats | None = None  # rows of t, x, y, yaw_deg


@dataclass(frozen=True)
class Family:
    """`make(rng, index)` gives takes by variant; each set pairs a variant with a rig."""

    name: str
    count: int
    make: Callable[[np.random.Generator, int], dict[str, Take]]
    sets: dict[str, tuple[str, Tables]] = field(default_factory=dict)  # by the end of its name
    scalable: bool = True


def write_family(family: Family, material: Material, work: Path) -> list[LabelledSet]:
    """Simulate `family` unless it is already in `work`."""
    count = max(1, round(family.count * material.scale)) if family.scalable else family.count
    key = hashlib.sha256(repr((family.name, material)).encode()).hexdigest()[:8]
    folder = work / f"{family.name.replace(' ', '-')}-{key}"
    variants = sorted({variant for variant, _ in family.sets.values()})
    if not all((folder / f"{variant}.csv").exists() for variant in variants):
        require_space(folder, 200_000_000)
        jobs = (
            joblib.delayed(_write_takes)(family, material.seed, folder, n) for n in range(count)
        )
        saved = joblib.Parallel(n_jobs=-1 if count > 2 else 1, return_as="generator")(jobs)
        labels = list(tqdm(saved, family.name, count, mininterval=2))
        for variant in variants:
            write_labels(
                folder / f"{variant}.csv", (k for own in labels for k in own.get(variant, []))
            )
    sets = []
    for index, (ending, (variant, tables)) in enumerate(family.sets.items()):
        rig = folder / f"rig{index}.toml"
        rig.write_text(tomli_w.dumps(tables), encoding="utf-8")
        sets.append(LabelledSet(f"{family.name} {ending}".strip(), rig, folder / f"{variant}.csv"))
    return sets


def _write_takes(family: Family, seed: int, folder: Path, index: int) -> dict[str, list[Label]]:
    rng = np.random.default_rng([seed, index, *family.name.encode()])
    labels = {}
    for variant, take in family.make(rng, index).items():
        path = folder / f"{variant}-{index:04}.wav"
        soundfile.write(path, 0.5 * take.audio.T / np.abs(take.audio).max(), RATE_HZ, "PCM_16")
        if take.poses is not None:
            np.savetxt(
                poses_beside(path), take.poses, "%.5f", ",", header="t,x,y,yaw_deg", comments=""
            )
        labels[variant] = [replace(label, file=path.name) for label in take.labels]
    return labels
