"""Scenes as training examples, through the runtime's own front end."""

from collections.abc import Sequence

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.features import voice
from hearwhere.edge.features.direct_path import BINS, FOLD, FRAMES, DirectPathFeatures
from hearwhere.edge.features.grid import Grid, Kind, direction_grid
from hearwhere.edge.features.packing import CUES_SHAPE, Packer
from hearwhere.edge.features.steering import EDGE_BINS, misfits
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.training import SHORT_CLIPS, STEPS, Robot, Scene, random_scenes

CANDIDATES = 24
FURTHEST_PAIR = [8, 16]  # of those on either side of the truth
COMMON_MODE = -2  # the candidate with no delay, in a scene that has such noise
SCENES_PER_ROOM = 8
_RIVAL_RADIUS = 0.25  # a peak this close to another talker is neither right nor wrong
# The bins that can be steered, in the order of the network's output.
_FOLDED = np.arange(FRAMES * BINS).reshape(-1, FOLD, BINS).swapaxes(0, 1)
_STEERABLE = _FOLDED[..., EDGE_BINS:-EDGE_BINS].flatten()

EXAMPLE = np.dtype(
    [
        ("cues", np.int8, (STEPS, *CUES_SHAPE)),  # these two are times 127
        ("heard", np.int8, (STEPS, voice.BANDS, voice.HEARD)),
        ("fresh", np.bool_, (STEPS,)),  # a clip starts with that step
        ("misfits", np.uint8, (STEPS, len(_STEERABLE), CANDIDATES)),  # square root, times 255
        ("errors", np.float32, (CANDIDATES,)),  # from the truth; negative where excluded
        ("audible", np.bool_, ()),
        ("common", np.bool_, ()),  # some noise reaches all channels at once
        ("novel", np.bool_, ()),  # an earlier model is not to be imitated in it
    ]
)


def room_examples(
    rng: np.random.Generator, recordings: Recordings, robots: Sequence[Robot] = ()
) -> np.ndarray:
    """Examples from one random room, with a random array unless there are `robots`."""
    robot = robots[int(rng.integers(len(robots)))] if robots else None
    scenes = random_scenes(rng, recordings, SCENES_PER_ROOM, robot)
    return np.concatenate([example(rng, scene) for scene in scenes])


def example(rng: np.random.Generator, scene: Scene) -> np.ndarray:
    """One row: the inputs, and how each bin fits the true direction (first) and wrong ones."""
    row, grid, steps = np.zeros(1, EXAMPLE), direction_grid(scene.mics), scene.steps()
    candidates, row["errors"] = _candidates(rng, grid, scene)
    row["audible"], row["common"] = len(scene.sources) > 0, scene.common
    row["novel"] = scene.common or scene.on_robot
    front = DirectPathFeatures(scene.mics, grid, 343.0, scene.mode == "keep-steady", candidates)
    packer, fits = Packer(), np.empty((len(_STEERABLE), CANDIDATES), np.float32)
    for samples in steps[:-STEPS]:
        front(samples)
        packer(front)
    clips = {"clip": (range(STEPS),), "short": SHORT_CLIPS}.get(scene.mode, ())
    ends = {clip.start: clip.stop for clip in clips}
    for step, samples in enumerate(steps[-STEPS:]):
        if step in ends:
            row["fresh"][0, step] = True
            front.forget(keep_steady=False)
            for ahead in steps[step : ends[step]]:
                front.study(ahead)
            front.rewind()
            packer.restart()
        front(samples)
        packer(front)
        misfits(front.normalized, front.whitener.steering, _STEERABLE, fits)
        row["cues"][0, step] = np.rint(127 * packer.cues.clip(-1, 1))
        row["heard"][0, step] = np.rint(127 * packer.voice.inputs[:, : voice.HEARD])
        row["misfits"][0, step] = np.rint(255 * np.sqrt(fits.clip(0, 1)))
    return row


def _candidates(rng: np.random.Generator, grid: Grid, scene: Scene) -> tuple[Floats, Floats]:
    """The truth, pairs of directions on either side of it at every scale, and the noises'."""
    anywhere = grid.points[rng.integers(len(grid.points), size=CANDIDATES)]
    talkers = grid.coordinates(scene.sources)
    truth = talkers[0] if len(talkers) else anywhere[0]
    radii = np.geomspace(0.006, 0.4, 8) * np.exp(rng.uniform(-0.3, 0.3))
    offsets = rng.standard_normal((8, 3)) * (grid.acuity > 0)
    if grid.kind != Kind.LINE:  # azimuth matters more than elevation
        offsets -= 0.5 * np.outer(offsets @ truth, truth)
    offsets *= (radii / np.linalg.norm(offsets, axis=1))[:, None]
    candidates = np.vstack([truth, truth + offsets, truth - offsets, anywhere[17:]])
    if scene.machine is not None:
        candidates[-1] = grid.coordinates(scene.machine)
    if scene.common:
        candidates[COMMON_MODE] = 0
    errors = np.linalg.norm(candidates - truth, axis=1)
    for rival in talkers[1:]:
        from_rival = np.linalg.norm(candidates - rival, axis=1)
        errors[(from_rival < _RIVAL_RADIUS) & (from_rival < errors)] = -1
    return candidates, errors
