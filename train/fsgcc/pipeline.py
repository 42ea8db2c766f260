"""From a folder of speech to the INT8 model for any spacing, and its errors by spacing."""

import functools
import hashlib
import itertools
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from hearwhere.edge.features.pairs import INPUT_SHAPE, SETTINGS
from hearwhere.edge.hearing.pair_delays import load_cleaner
from hearwhere.edge.inference.model_file import Metadata
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.correlations import Correlator, read_delay
from hearwhere.edge.rig.shape import COMPACT_M
from hearwhere.train.errors.fit import fit_method_errors
from hearwhere.train.export import store_errors
from hearwhere.train.fsgcc.measures import CORRELATION_TIMES
from hearwhere.train.fsgcc.paper_scenes import RATE_HZ as PAPER_RATE_HZ
from hearwhere.train.fsgcc.report import markdown
from hearwhere.train.fsgcc.reproduce import BASELINES, FLOAT_NETWORK, NETWORK
from hearwhere.train.fsgcc.scenes import EXAMPLES_PER_ROOM, PAIRS, pair_scene, room_examples
from hearwhere.train.fsgcc.training import Schedule, example_type, train_model
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.shards import load_shards, simulate_shards

_SPANS_M = (0, 0.06, 0.15, COMPACT_M, 1, 10)
_ANOMALY_S = float(np.mean(CORRELATION_TIMES)) / 2 / PAPER_RATE_HZ

Contender = tuple[str, Options]


@dataclass(frozen=True)
class Recipe:
    """How much to train."""

    rooms: int
    schedule: Schedule
    error_rooms: int
    test_rooms: int


PRESETS = {
    "tiny": Recipe(4, Schedule(epochs=2), error_rooms=2, test_rooms=2),
    "small": Recipe(1200, Schedule(epochs=8), error_rooms=300, test_rooms=200),
    "full": Recipe(7000, Schedule(batch=256), error_rooms=800, test_rooms=400),
}


def train_fsgcc(
    speech: Corpus, noises: Corpus, work: Path, recipe: Recipe, device: torch.device
) -> tuple[Path, Path]:
    """The float and the INT8 model, in `work`."""
    seed, path = recipe.schedule.seed, work / "fsgcc-cnn.onnx"
    shards = simulate_shards(
        work,
        "fsgcc-examples",
        functools.partial(room_examples, speech=speech, noises=noises),
        count=recipe.rooms,
        seed=seed,
        depends_on=(speech, noises, SETTINGS),
        bytes_each=EXAMPLES_PER_ROOM * example_type(*INPUT_SHAPE[1:]).itemsize,
    )
    training = {
        "rooms": recipe.rooms,
        **asdict(recipe.schedule),
        "examples": shards[0].parent.name,
        "speech_files": len(speech.files),
        "noise_files": len(noises.files),
    }
    metadata = Metadata(method="fsgcc-cnn", settings=SETTINGS, training=training)
    float_path = train_model(load_shards(shards), recipe.schedule, metadata, device, path)
    recordings = Recordings(speech, noises)
    errors = fit_method_errors("fsgcc-cnn", path, recordings, work, recipe.error_rooms, seed)
    for model in (float_path, path):
        store_errors(model, errors)
    return float_path, path


def compare_by_spacing(
    float_path: Path, path: Path, speech: Corpus, noises: Corpus, work: Path, recipe: Recipe
) -> str:
    """A table of every method's errors on single steps in which the source sounds."""
    contenders = {name: (name, Options()) for name in BASELINES}
    contenders[NETWORK] = ("fsgcc-cnn", Options(path, "onnxruntime"))
    contenders[FLOAT_NETWORK] = ("fsgcc-cnn", Options(float_path, "onnxruntime"))
    shards = simulate_shards(
        work,
        "fsgcc-spacings",
        functools.partial(
            _errors, contenders=list(contenders.values()), speech=speech, noises=noises
        ),
        count=recipe.test_rooms,
        seed=recipe.schedule.seed,
        depends_on=(speech, noises, hashlib.sha256(path.read_bytes()).hexdigest()),
        bytes_each=10_000,
        per_shard=10,
    )
    found, rows = load_shards(shards), []
    for low, high in (*itertools.pairwise(_SPANS_M), (_SPANS_M[0], _SPANS_M[-1])):
        errors = found[(found[:, 0] > low) & (found[:, 0] <= high), 1:]
        if len(errors):
            rows.append([f"{low:g}-{high:g}", str(len(errors)), *map(_cell, errors.T)])
    table = markdown(["spacing, m", "estimates", *contenders], rows)
    return f"Anomalies (over {_ANOMALY_S * 1e6:.0f} µs) / mean error of the rest:\n\n{table}"


def _errors(
    rng: np.random.Generator, contenders: list[Contender], speech: Corpus, noises: Corpus
) -> np.ndarray:
    """Rows of a pair's span and each contender's error. All hear the same pairs in a step."""
    scene, rows = pair_scene(rng, speech, noises), []
    correlators = [
        Correlator(scene.mics, PAIRS, scene.speed_of_sound, load_cleaner(*contender))
        for contender in contenders
    ]
    for samples, sounding in zip(scene.steps, scene.sounding, strict=True):
        curves = [correlator(samples) for correlator in correlators]
        for pair in curves[0] if sounding else ():
            errors = [abs(read_delay(own[pair])[0] - scene.delays_s[pair]) for own in curves]
            rows.append([correlators[0].front.spans_m[pair], *errors])
    return np.array(rows).reshape(-1, 1 + len(contenders))


def _cell(errors_s: np.ndarray) -> str:
    rest = errors_s[errors_s <= _ANOMALY_S]
    share = f"{1 - len(rest) / len(errors_s):.1%}"
    return f"{share} / {rest.mean() * 1e6:.1f} µs" if len(rest) else share
