"""`edge-train`: scenes, fitting, export and the one command."""

from pathlib import Path

import numpy as np
import pytest
import torch
from commands import command, lines, refusal
from physics import LINE, angular_distance, at, record, save_audio, save_rig, syllables

from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import read_model
from hearwhere.edge.methods.error_model import TRAITS, judge
from hearwhere.train import fitting
from hearwhere.train.direct_path.network import Model
from hearwhere.train.direct_path.pipeline import packed_inputs
from hearwhere.train.errors.fit import fit_errors
from hearwhere.train.errors.peaks import PEAK
from hearwhere.train.scenes.arrays import line
from hearwhere.train.scenes.corpus import speech_corpus
from hearwhere.train.scenes.room import Room
from hearwhere.train.scenes.signals import Recordings
from hearwhere.train.scenes.sounds import diffuse_noise
from hearwhere.train.scenes.training import random_scenes
from hearwhere.train.shards import load_shards, simulate_shards


def test_a_room_has_its_delays_and_its_decay():
    room, source = Room((6, 5, 3), 0.4, speed_of_sound=330), np.array([1.0, 1.2, 1.4])
    mics = np.array([[2.0, 3.1, 1.1], [4.9, 3.7, 1.9]])
    arrivals = np.abs(room.anechoic().responses(source, mics)).argmax(axis=1) - 40
    assert arrivals == pytest.approx(np.linalg.norm(mics - source, axis=1) / 330 * 16000, abs=0.5)
    decay = np.cumsum(room.responses(source, mics)[0, ::-1].astype(float) ** 2)[::-1]
    decay_db = 10 * np.log10(decay / decay[0] + 1e-20)
    assert 3 * np.sum((decay_db < -5) & (decay_db > -25)) / 16000 == pytest.approx(0.4, rel=0.3)


def test_diffuse_noise_has_the_coherence_of_a_diffuse_field():
    noise = diffuse_noise(np.random.default_rng(0), line(2, 0.08), 160_000)
    first, second = np.fft.rfft(noise.reshape(2, -1, 256) * np.hanning(256))
    coherence = (first * second.conj()).sum(0).real / np.sqrt(
        (abs(first) ** 2).sum(0) * (abs(second) ** 2).sum(0)
    )
    assert (
        np.abs(coherence - np.sinc(2 * np.fft.rfftfreq(256, 1 / 16000) * 0.08 / 343)).mean() < 0.05
    )


def test_speakers_are_on_one_side_of_the_split_only(speech_folder):
    train, held_out = (set(speech_corpus(speech_folder, s).files) for s in ("train", "held-out"))
    assert train and held_out and not train & held_out and len(train | held_out) == 10


def test_scenes_follow_their_seed(speech_folder):
    speech = speech_corpus(speech_folder, "train")
    first, again, other = (
        random_scenes(np.random.default_rng(seed), Recordings(speech), 1)[0].audio
        for seed in (3, 3, 4)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_shards_are_seeded_by_row_and_made_once(tmp_path):
    calls = []

    def simulate(count, **options):
        def make(rng):
            calls.append(1)
            return rng.random(1)

        options = {"seed": 0, "depends_on": "a", "bytes_each": 8, "per_shard": 2, **options}
        return load_shards(simulate_shards(tmp_path, "rows", make, count=count, **options))

    assert simulate(2).tolist() == simulate(4)[:2].tolist() and len(calls) == 4
    assert len({*simulate(4), *simulate(4, seed=1)}) == 8
    with pytest.raises(InputError, match="GB are free"):
        simulate(4, depends_on="b", bytes_each=10**15)


def test_an_interrupted_fit_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_CHECKPOINT_EVERY_S", 0)

    def fit(name, stop_at=None, recipe="same"):
        torch.manual_seed(0)
        network = torch.nn.Linear(3, 1)

        def loss_at(step):
            if step == stop_at:
                raise KeyboardInterrupt
            inputs = torch.from_numpy(np.random.default_rng(step).random((8, 3), np.float32))
            return (network(inputs) - inputs.sum(1, keepdim=True)).square().mean()

        fitting.fit(
            network, loss_at, steps=40, learning_rate=0.1, checkpoint=tmp_path / name, recipe=recipe
        )
        return network.weight

    with pytest.raises(KeyboardInterrupt):
        fit("broken.pt", stop_at=17)
    assert torch.equal(fit("broken.pt", stop_at=5), fit("whole.pt"))
    with pytest.raises(InputError, match="other settings"):
        fit("whole.pt", recipe="other")


def test_an_error_model_recovers_known_statistics():
    rng, peaks = np.random.default_rng(0), np.zeros(20_000, PEAK)
    good = rng.random(len(peaks)) < 0.5
    peaks["is_line"], peaks["traits"][:, 0] = True, good
    peaks["point"][:, 0] = rng.uniform(-0.9, 0.9, len(peaks))
    near = 1.05 * peaks["point"][:, 0] + np.where(good, 0.01, 0.04) * rng.standard_t(5, len(peaks))
    peaks["truth"][:, 0] = np.where(
        rng.random(len(peaks)) < np.where(good, 0.95, 0.4), near, rng.uniform(-1, 1, len(peaks))
    )
    traits = np.zeros((2, len(TRAITS)), np.float32)
    traits[0, 0] = 1
    expected = np.array([[0.95, 0.01, 1.05], [0.4, 0.04, 1.05]])
    layers = fit_errors(peaks).layers
    assert np.array([judge(row, *layers) for row in traits]) == pytest.approx(expected, rel=0.07)


def test_one_command_makes_a_model_that_the_daemon_runs(speech_folder, tmp_path):
    arguments = "--speech", speech_folder, "--work", tmp_path, "--preset", "tiny"
    done = command("edge-train", "direct-path", *arguments)
    assert done.returncode == 0, done.stderr
    assert "paper-room 0.8 boards INT8" in done.stdout

    model = Model()
    model.start_from(tmp_path / "direct-path.onnx")
    features = next(packed_inputs(model, list(tmp_path.glob("examples-*/*.npy"))))
    exact, quantized = (
        open_backend(read_model(tmp_path / name), "onnxruntime").infer(features)
        for name in ("direct-path.float.onnx", "direct-path.onnx")
    )
    assert 0 < np.abs(quantized - exact).mean() < 0.1 * exact.std()
    tables = {"array": [LINE]}
    clip = save_audio(tmp_path, record(tables, (syllables(1.5), at(10))))
    (found,) = lines(
        "locate", save_rig(tmp_path, tables), clip, "--model", tmp_path / "direct-path.onnx"
    )
    assert angular_distance(found["sources"][0]["azimuth_deg"], 10) < 5


def test_a_model_of_0_2_0_is_a_starting_point():
    old = Path(__file__).parent / "stored/0.2.0/direct-path.onnx"
    model, planes = Model(), np.random.default_rng(0).uniform(-1, 1, (1, 10, 16, 64))
    assert not model.start_from(old)
    planes[0, 9].reshape(4, 4, 64)[:, 2:] = 0  # as that release left them
    expected = open_backend(read_model(old), "onnxruntime").infer(np.float32(planes))
    folded = (
        torch.tensor(planes).float().reshape(10, 4, 4, 64).transpose(1, 2).reshape(1, 40, 4, 64)
    )
    found = model.weights(folded)[0, :8].reshape(2, 4, 4, 64).transpose(1, 2).detach().numpy()
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.95


def test_a_bad_speech_folder_is_refused_before_training(tmp_path):
    arguments = "direct-path", "--speech", tmp_path, "--work", tmp_path / "work"
    assert "no WAV" in refusal(*arguments, name="edge-train")
    (tmp_path / "1-0.wav").write_text("not audio")
    assert "1-0.wav" in refusal(*arguments, name="edge-train")
    assert not (tmp_path / "work").exists()


def test_the_demo_s_recording_can_be_made_again(tmp_path):
    from hearwhere.edge.demo.replay import FOLDER

    assert command("edge-train", "demo-recording", tmp_path).returncode == 0
    output = lines("run", FOLDER / "rig.toml", "--input", tmp_path / "recording.flac")
    truth = np.loadtxt(tmp_path / "truth.csv", delimiter=",", skiprows=1)[-1, 2:]
    assert np.linalg.norm(output[-1]["sources"][0]["position"][:2] - truth) < 0.3
