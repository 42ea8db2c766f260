"""Scenes as training examples, through the runtime's own front end."""

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Floats
from hearwhere.edge.features.direct_path import BINS, FRAMES, INPUT_SHAPE, DirectPathFeatures
from hearwhere.edge.features.grid import Grid, Kind, direction_grid
from hearwhere.edge.features.steering import misfits
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.training import STEPS, Scene, random_scenes

CANDIDATES = 24
SCENES_PER_ROOM = 4
_RIVAL_RADIUS = 0.25  # a vote this close to another talker is neither right nor wrong

EXAMPLE = np.dtype(
    [
        ("inputs", np.int8, (STEPS, *INPUT_SHAPE[1:])),  # times 127
        ("misfits", np.uint8, (STEPS, FRAMES * BINS, CANDIDATES)),  # square root, times 255
        ("errors", np.float32, (CANDIDATES,)),  # from the truth; negative where excluded
        ("audible", np.bool_, ()),
    ]
)


def room_examples(rng: np.random.Generator, speech: Corpus, noises: Corpus) -> np.ndarray:
    """Examples from one random room."""
    scenes = random_scenes(rng, speech, noises, SCENES_PER_ROOM)
    return np.array([example(rng, scene) for scene in scenes], EXAMPLE)


def example(rng: np.random.Generator, scene: Scene) -> tuple[np.ndarray, np.ndarray, Floats, bool]:
    """The network's inputs, and how each bin fits the true direction (first) and wrong ones."""
    grid = direction_grid(scene.mics)
    candidates, errors = _candidates(rng, grid, scene)
    front = DirectPathFeatures(scene.mics, grid, 343.0, scene.mode == "keep-steady", candidates)
    steps = np.ascontiguousarray(
        scene.audio.reshape(len(scene.mics), -1, STEP_SAMPLES).swapaxes(0, 1)
    )
    if scene.mode == "clip":
        # Some clips are studied only in part, as a short clip's background is.
        for samples in steps[: rng.choice([4, STEPS, STEPS, STEPS])]:
            front.study(samples)
        front.rewind()
    for samples in steps[:-STEPS]:
        front(samples)
    inputs = np.empty((STEPS, *INPUT_SHAPE[1:]), np.float32)
    fits = np.empty((STEPS, FRAMES * BINS, CANDIDATES), np.float32)
    for step, samples in enumerate(steps[-STEPS:]):
        inputs[step] = front(samples)[0]
        misfits(front.normalized, front.whitener.steering, np.arange(FRAMES * BINS), fits[step])
    return (
        np.rint(127 * inputs.clip(-1, 1)).astype(np.int8),
        np.rint(255 * np.sqrt(fits.clip(0, 1))).astype(np.uint8),
        errors,
        len(scene.sources) > 0,
    )


def _candidates(rng: np.random.Generator, grid: Grid, scene: Scene) -> tuple[Floats, Floats]:
    """The truth, pairs of directions on either side of it at every scale, and the machine's."""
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
    errors = np.linalg.norm(candidates - truth, axis=1)
    for rival in talkers[1:]:
        from_rival = np.linalg.norm(candidates - rival, axis=1)
        errors[(from_rival < _RIVAL_RADIUS) & (from_rival < errors)] = -1
    return candidates, errors
