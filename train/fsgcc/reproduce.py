"""Figures 3 and 4 of the CNN FS-GCC paper. Each stage resumes from what is in the work folder."""

import functools
import itertools
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import torch
from tqdm import tqdm

from hearwhere.edge.conventions import Complexes, Floats
from hearwhere.edge.features.gcc import correlate
from hearwhere.edge.features.low_rank import band_weights, rank_one
from hearwhere.edge.inference.backend import Backend, open_backend
from hearwhere.edge.inference.model_file import Metadata, ModelFile, read_model
from hearwhere.train.fsgcc import paper_scenes as paper
from hearwhere.train.fsgcc.measures import Measures, correlation_time, estimate, measure
from hearwhere.train.fsgcc.paper_scenes import BANDS, KEPT_FRAMES
from hearwhere.train.fsgcc.training import Schedule, example_type, train_model
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import Room
from hearwhere.train.scenes.sounds import with_sensor_noise
from hearwhere.train.shards import load_shards, simulate_shards

BASELINES = ("gcc-phat", "fsgcc-svd", "fsgcc-wsvd")
NETWORK, FLOAT_NETWORK = "fsgcc-cnn", "fsgcc-cnn float"
_TRAINING_SPEAKERS, _TEST_SPEAKERS = 1, 9
# Every method is searched over the same lags: those that the spacing allows.
_POSSIBLE = np.abs(BANDS.lags) <= paper.SPACING_M * paper.RATE_HZ / paper.SPEED_OF_SOUND

Size = tuple[float, float, float]
Results = dict[tuple[Size, float, float, str], Measures]  # by room, SNR, T60 and method


@dataclass(frozen=True)
class Experiment:
    """The defaults are the paper's."""

    training_places: int = 80  # that many pairs, and that many sources
    test_places: int = 5
    clip_steps: int = paper.CLIP_STEPS
    rt60s_s: tuple[float, ...] = (0.2, 0.4, 0.6, 0.8, 1.0)
    snrs_db: tuple[float, ...] = (20, 10, 0, -10)
    schedule: Schedule = Schedule()  # noqa: RUF009 (it is frozen)
    # The paper trains on one frame a set-up. Over 1, a second network trains on this many.
    frames: int = 1


PRESETS = {
    "tiny": Experiment(3, 1, 8, (0.2, 0.3), (20, -10), Schedule(epochs=2)),
    "paper": Experiment(),
}


def reproduce(
    speech: Corpus, held_out: Corpus, work: Path, experiment: Experiment, device: torch.device
) -> Results:
    """Train in the first room, and measure every method in both."""
    models = _train(speech.files[:_TRAINING_SPEAKERS], work, experiment, device)
    rng = np.random.default_rng([experiment.schedule.seed, *b"test"])
    pairs = paper.random_pairs(rng, experiment.test_places)
    sources = [paper.random_source(rng) for _ in range(experiment.test_places)]
    speakers = itertools.cycle(held_out.files[:_TEST_SPEAKERS])
    setups = [
        (
            mics,
            source,
            paper.clip(rng, Corpus((file,)), experiment.clip_steps),
            rng.integers(1 << 32),
        )
        for (mics, source), file in zip(itertools.product(pairs, sources), speakers, strict=False)
    ]
    rooms = [
        Room(size, rt60_s, paper.SPEED_OF_SOUND, rate_hz=paper.RATE_HZ)
        for size in paper.SIZES
        for rt60_s in experiment.rt60s_s
    ]
    remembered = joblib.Memory(work / "estimates", verbose=0).cache(_estimates)
    jobs = [
        joblib.delayed(remembered)(room, *setup, experiment.snrs_db, models)
        for room in rooms
        for setup in setups
    ]
    workers = joblib.Parallel(n_jobs=-1 if len(setups) > 1 else 1, return_as="generator")
    done = list(tqdm(workers(jobs), "testing", len(jobs), mininterval=2))
    results: Results = {}
    for index, room in enumerate(rooms):
        own = done[index * len(setups) : (index + 1) * len(setups)]
        for snr_db, name in own[0]:
            estimates = np.concatenate([setup[snr_db, name] for setup in own])
            results[room.size, snr_db, room.rt60_s, name] = measure(estimates)
    return results


def _train(
    files: tuple[Path, ...], work: Path, experiment: Experiment, device: torch.device
) -> dict[str, ModelFile]:
    places, frames, schedule = experiment.training_places, experiment.frames, experiment.schedule
    pairs = paper.random_pairs(np.random.default_rng(schedule.seed), places)
    shards = simulate_shards(
        work,
        "examples",
        functools.partial(paper.source_examples, pairs=pairs, speech=Corpus(files)),
        count=places,
        seed=schedule.seed,
        depends_on=(files, places, KEPT_FRAMES, BANDS),
        bytes_each=places * KEPT_FRAMES * example_type(1, BANDS.count, BANDS.columns).itemsize,
        per_shard=2,
    )
    examples = load_shards(shards).reshape(-1, KEPT_FRAMES)
    # Its settings are not the runtime's, so `run` and `locate` refuse it.
    settings = {"rate_hz": paper.RATE_HZ, "frame": BANDS.frame, "band_hop": BANDS.hop}
    training = {"examples": shards[0].parent.name}
    metadata = Metadata(method="fsgcc-cnn", settings=settings, training=training)
    paths = {NETWORK: work / "one-frame.onnx"}
    paths[FLOAT_NETWORK] = train_model(examples[:, 0], schedule, metadata, device, paths[NETWORK])
    if frames > 1:
        path = paths[f"{NETWORK}, {frames} frames"] = work / f"{frames}-frames.onnx"
        train_model(examples[:, :frames].ravel(), schedule, metadata, device, path)
    return {name: read_model(path) for name, path in paths.items()}


def _estimates(
    room: Room,
    mics: Floats,
    source: Floats,
    dry: Floats,
    noise_seed: int,
    snrs_db: tuple[float, ...],
    models: dict[str, ModelFile],
) -> dict[tuple[float, str], np.ndarray]:
    """One set-up's estimates, by SNR and method. Places keep their offsets from the corner."""
    networks = {name: open_backend(model, "onnxruntime") for name, model in models.items()}
    heard, delay = room.hear(dry, source, mics), round(paper.true_delay(source, mics))
    lags, width = BANDS.lags[_POSSIBLE], correlation_time(dry)
    found = {}
    for snr_db in snrs_db:
        audio = with_sensor_noise(np.random.default_rng(noise_seed), heard, snr_db)
        for name, curves in _curves(paper.cross_spectra(audio), networks).items():
            found[snr_db, name] = estimate(curves[:, _POSSIBLE], lags, delay, width)
    return found


def _curves(cross: Complexes, networks: dict[str, Backend]) -> dict[str, Floats]:
    """Each method's correlations (frame, lag)."""
    matrices = BANDS.matrices(cross)
    plain = correlate(cross, BANDS.columns // 2)[:, :-1]
    svd = rank_one(matrices).mean(axis=1)
    wsvd = rank_one(matrices * band_weights(BANDS, cross)).mean(axis=1)
    curves = dict(zip(BASELINES, (plain, svd, wsvd), strict=True))
    images = np.abs(matrices)[:, None, None]
    for name, network in networks.items():
        cleaned = [np.maximum(network.infer(image)[0, 0], 0).mean(axis=0) for image in images]
        curves[name] = np.array(cleaned)
    return curves
