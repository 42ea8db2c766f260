"""A method's peaks in labelled recordings, beside the true DOAs, for the tracker to replay."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.conventions import STEP_S, Floats, Records
from hearwhere.edge.hearing.detector import Detector
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import load_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.train.evaluation.labels import MACHINE, Label, LabelledSet, read_labels
from hearwhere.train.evaluation.stage import around

_LONGEST_S = 42.0  # after that, the suite's long recordings hold little but silence
_UNLABELLED_RANGE_M = 2.0
_NUDGE_M = 1e-3


class Example(NamedTuple):
    """One recording."""

    peaks: Records  # (step, subarray, rank)
    sensors: Floats
    # (step, source, subarray, 3, 3): a source's DOA when it last sounded, then its change for
    # each metre in x and in y.
    truths: Floats
    silences_s: Floats  # (step, source): 0 while it sounds, and infinite before it first does


def set_examples(labelled: LabelledSet, name: str, model: Path | None) -> list[Example]:
    """The examples of a set whose rig stands still, for the method `name`."""
    rig = load_rig(labelled.rig)
    method = load_method(name, rig, Options(model, "onnxruntime"))
    return [_example(rig, method, *pair) for pair in read_labels(labelled.labels).items()]


def _example(rig: Rig, method: Method, recording: Path, labels: list[Label]) -> Example:
    detector = Detector(rig, method)
    blocks = zip(range(round(_LONGEST_S / STEP_S)), file_blocks(recording, rig), strict=False)
    peaks = np.array([detector.step(block).peaks.copy() for _, block in blocks])
    times = (np.arange(len(peaks)) + 0.5) * STEP_S
    names = sorted({label.source for label in labels} - {MACHINE})
    truths = np.zeros((len(peaks), len(names), len(detector.layout.grids), 3, 3))
    silences_s = np.full((len(peaks), len(names)), np.inf)
    for source, name in enumerate(names):
        own = [label for label in labels if label.source == name]
        starts, ends = np.array([(label.start, label.end) for label in own]).T
        latest = np.searchsorted(starts, times) - 1
        silences_s[latest >= 0, source] = np.maximum(times - ends[latest], 0)[latest >= 0]
        places = np.array([_place(rig, label) for label in own])[np.maximum(latest, 0)]
        for subarray, grid in enumerate(detector.layout.grids):
            doas = grid.coordinates(places[:, None] + _NUDGE_M * np.eye(3, k=-1))
            doas[:, 1:] = (doas[:, 1:] - doas[:, :1]) / _NUDGE_M
            truths[:, source, subarray] = doas
    return Example(peaks, detector.layout.models, truths, silences_s)


def _place(rig: Rig, label: Label) -> Floats:
    height = float(np.mean(rig.talker_heights))
    if label.x is None:
        return around(label.azimuth_deg, _UNLABELLED_RANGE_M, height)
    return np.array([label.x, label.y, height])
