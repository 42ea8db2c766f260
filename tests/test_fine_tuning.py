"""`edge-train fine-tune`, and the library of sounds."""

import shutil

import numpy as np
import pytest
import soundfile
import torch
from commands import command, locate, refusal
from physics import (
    LINE,
    RATE,
    SQUARE,
    angular_distance,
    at,
    hiss,
    record,
    save_audio,
    save_rig,
    syllables,
)

from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import SHIPPED, load_model
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.fine_tuning import comparison, pipeline
from hearwhere.train.fine_tuning.recording import read_robots
from hearwhere.train.scenes.corpus import sound_library
from hearwhere.train.scenes.debian_sounds import write_package
from hearwhere.train.scenes.signals import read_recordings

TABLES = {"array": [LINE]}


@pytest.fixture(scope="module")
def whine():
    time = np.arange(4 * RATE) / RATE
    sound = 0.05 * np.sin(2 * np.pi * (400 * time + 30 * np.sin(3 * time))) + hiss(len(time), 0.01)
    return np.tile(record(TABLES, (sound * (time % 1 > 0.4), at(70, 0.2))), 16)


def arguments(folder, audio, speech):
    files = save_rig(folder, TABLES), save_audio(folder, audio, "robot.wav")
    options = "--out", folder / "tuned.onnx", "--speech", speech, "--work", folder / "work"
    return "fine-tune", *files, *options, "--preset", "tiny"


def test_one_command_gives_a_table_and_a_model_that_runs(whine, speech_folder, tmp_path):
    for split in ("train", "held-out"):
        (folder := tmp_path / "sounds" / split / "music").mkdir(parents=True)
        save_audio(folder, whine[:1, :RATE])
    words = arguments(tmp_path, whine, speech_folder)
    done = command("edge-train", *words, "--sounds", tmp_path / "sounds")
    assert done.returncode == 0, done.stderr
    rows = [row.split("|")[1:-1] for row in done.stdout.splitlines()[2:]]
    assert tuple(name.strip() for name, _, _ in rows) == comparison.MEASURES
    found = locate(TABLES, record(TABLES, (syllables(1), at(30))), model=tmp_path / "tuned.onnx")
    assert angular_distance(found[0].azimuth_deg, 30) < 2
    assert "exists" in refusal(*words, name="edge-train")


def test_a_tuning_that_ruins_the_model_gives_back_the_old_one(
    whine, speech_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(pipeline, "_WEIGHTS_RATE", 20.0)
    robots = read_robots(build_rig(TABLES), save_audio(tmp_path, whine))
    training, test = (
        pipeline.Material(read_recordings(speech_folder, None, None, split), own)
        for split, own in zip(("train", "held-out"), robots, strict=True)
    )
    start, recipe = load_model(None, "direct-path", {}), pipeline.PRESETS["tiny"]
    outcome = pipeline.fine_tune(start, training, test, tmp_path, recipe, torch.device("cpu"))
    assert (outcome.improved, outcome.model) == (False, SHIPPED / "direct-path.onnx")


def test_better_means_a_clear_gain_and_no_clear_loss():
    rng = np.random.default_rng(0)
    before = rng.uniform(0, 30, (60, 2))
    jitter = rng.normal(0, 1, (60, 2))
    jitter -= jitter.mean(axis=0)
    changes = {(-1, 0): True, (-1, 0.1): True, (-0.1, 0): False, (-9, 1): False}
    for change, better in changes.items():
        assert comparison.is_better(before, before + jitter + change) == better


def test_no_noise_is_both_trained_and_tested_on(tmp_path):
    noise = hiss((4, 64 * RATE), 0.1)
    (training,), (test,) = read_robots(build_rig(TABLES), save_audio(tmp_path, noise))
    assert test.noise.shape[1] + training.noise.shape[1] == noise.shape[1]
    assert test.noise[:, :100] == pytest.approx(10 * noise[:, 15 * RATE :][:, :100], abs=0.02)
    assert np.abs(training.noise[:, 15 * RATE] - test.noise[:, 0]).max() > 0.1


def test_recordings_that_will_not_do_are_refused(whine, speech_folder, tmp_path):
    def refused(audio):
        return refusal(*arguments(tmp_path, audio, speech_folder), name="edge-train")

    assert "60 s are the least" in refused(whine[:, : 20 * RATE])
    assert "has 3 channels" in refused(whine[:3])
    assert "silent" in refused(whine * [[1], [0], [1], [1]])
    save_rig(tmp_path, {"array": [SQUARE]}, "robot.rig.toml")
    assert "another rig" in refused(whine)
    assert not (tmp_path / "tuned.onnx").exists() and not (tmp_path / "work").exists()


def test_a_package_s_sounds_go_to_its_side_of_the_split(tmp_path):
    share, call = tmp_path / "deb/usr/share", np.pad(hiss(4000, 0.1), 8000)
    for folder in ("gcompris-qt/rcc", "doc/gcompris-qt-data"):
        (share / folder).mkdir(parents=True)
    soundfile.write(tmp_path / "call.ogg", call, RATE)
    stream = (tmp_path / "call.ogg").read_bytes()
    resource = b"qres" + 2 * (len(stream).to_bytes(4, "big") + stream)
    (share / "gcompris-qt/rcc/explore_farm_animals.rcc").write_bytes(resource)
    shutil.copy(__file__, share / "doc/gcompris-qt-data/copyright")
    write_package("gcompris-qt-data", tmp_path / "deb", tmp_path / "sounds")
    library = sound_library(tmp_path / "sounds", "train")
    assert (len(library.animal.files), library.music.files) == (2, ())
    assert len(library.animal.whole(np.random.default_rng(0))) == pytest.approx(4900, abs=600)
    with pytest.raises(InputError, match="edge-train sounds"):
        sound_library(tmp_path / "sounds", "held-out")
