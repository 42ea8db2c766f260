"""Running the installed `edge-localize` on a labelled set, and summing up."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import orjson

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.train.evaluation.labels import LabelledSet, poses_beside, read_labels
from hearwhere.train.evaluation.scoring import Samples, score_clip, score_stream

Lines = list[dict[str, Any]]
_CLIPS_A_CALL = 400


@dataclass(frozen=True)
class Result:
    """The samples of each recording of a set."""

    name: str
    recordings: list[Samples]

    def values(self, measure: str) -> list[float]:
        """Every sample of a measure."""
        return [float(value) for samples in self.recordings for value in samples.get(measure, [])]

    def summary(self) -> dict[str, dict[str, float]]:
        """For each measure, its mean over all samples and the mean of the worst recording."""
        means = defaultdict(list)
        for samples in self.recordings:
            for measure, values in samples.items():
                if values:
                    means[measure].append(float(np.mean(values)))
        return {
            measure: {
                "mean": float(np.mean(self.values(measure))),
                "worst": (
                    min
                    if measure.startswith(("within", "in_", "confidence", "real", "speaker_right"))
                    else max
                )(own),
            }
            for measure, own in means.items()
        }


def evaluate_set(labelled: LabelledSet, options: list[str]) -> Result:
    """Score `edge-localize` with extra command-line `options`."""
    labels = read_labels(labelled.labels)
    if next(iter(labels.values()))[0].start is not None:
        return evaluate_streams(labelled, lambda recording: _run(labelled.rig, recording, options))
    clips = list(labels)
    batches = (
        clips[first : first + _CLIPS_A_CALL] for first in range(0, len(clips), _CLIPS_A_CALL)
    )
    lines = [
        line for batch in batches for line in _lines("locate", *options, "--", labelled.rig, *batch)
    ]
    scores = [score_clip(line["sources"], labels[c]) for line, c in zip(lines, clips, strict=True)]
    return Result(labelled.name, scores)


def evaluate_streams(labelled: LabelledSet, localize: Callable[[Path], Lines]) -> Result:
    """Score anything that turns a recording into lines."""
    labels = read_labels(labelled.labels)
    runs = joblib.Parallel(n_jobs=-1, prefer="threads")(map(joblib.delayed(localize), labels))
    scores = [score_stream(lines, own) for lines, own in zip(runs, labels.values(), strict=True)]
    return Result(labelled.name, scores)


def _run(rig: Path, recording: Path, options: list[str]) -> Lines:
    poses = [f"--poses={poses_beside(recording)}"] if poses_beside(recording).exists() else []
    return _lines("run", f"--input={recording}", *poses, *options, "--", rig)


def _lines(*arguments: str | Path) -> Lines:
    command = Path(sys.executable).with_name("edge-localize")
    done = subprocess.run(
        [command if command.exists() else command.name, *arguments], capture_output=True
    )
    if done.returncode:
        message = done.stderr.decode(errors="replace").rpartition("Error: ")[2].strip()
        raise (InputError if done.returncode == 2 else HearwhereError)(message)
    return [orjson.loads(line) for line in done.stdout.splitlines()]
