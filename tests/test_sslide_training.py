"""Training SSLIDE for a user's rig: its network, its command, resuming, and several processes."""

import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from commands import installed, refusal
from sslide_training import TABLES, arguments, train, write_rig

from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import Metadata, read_model
from hearwhere.edge.inference.tensorrt_engine import build_engine
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation.paper_room import SIZE, paper_rig
from hearwhere.train.export import export_float, quantize
from hearwhere.train.phase_cnn import network as phase_cnn
from hearwhere.train.scenes.corpus import speech_corpus
from hearwhere.train.sslide import fitting
from hearwhere.train.sslide.clips import simulate_clips, split
from hearwhere.train.sslide.model import Lesson, model_paths, train_model
from hearwhere.train.sslide.network import PRESETS
from hearwhere.train.sslide.site import Scenes, Site
from hearwhere.train.sslide.study.scoring import network_answerer, score
from hearwhere.train.sslide.team import Team

PAPER_SITE = Site(build_rig(paper_rig(True)), SIZE)
CPU = Team(torch.device("cpu"))


@pytest.fixture(scope="module")
def lesson(tmp_path_factory, speech_folder):
    """The paper's room, nearly without echoes."""
    scenes = Scenes(PAPER_SITE, speech_corpus(speech_folder, "train"), (0.15, 0.15), 8)
    clips = simulate_clips(tmp_path_factory.mktemp("clips"), "dry", scenes, 20, 0)
    return Lesson(PAPER_SITE, scenes.clocks, *split(clips, "frame", (0.8, 0.2), 0))


def weights(path):
    return torch.load(path, weights_only=True)["network"]


def test_the_paper_preset_is_full_size():
    recipe = PRESETS["paper"]
    places = PAPER_SITE.place_map(recipe.cell_m)
    assert (places.rows, places.columns) == (101, 161)
    locator = recipe.design.learner(PAPER_SITE.rig, places).locator
    assert sum(p.numel() for p in locator.parameters()) == pytest.approx(10.2e6, rel=0.01)


@pytest.mark.parametrize("recipe", [PRESETS["paper"], phase_cnn.PRESETS["paper"]])
def test_the_paper_presets_export_builds_in_tensorrt(recipe, tmp_path):
    trt = pytest.importorskip("tensorrt_rtx_bindings")
    design, places = recipe.design, PAPER_SITE.place_map(recipe.cell_m)
    shape = (4, *design.features(PAPER_SITE.rig, places).shape)
    float_path, path = model_paths(tmp_path / "paper")
    metadata = Metadata(method=design.method, settings=design.settings())
    export_float(design.learner(PAPER_SITE.rig, places).locator, shape, metadata, float_path)
    quantize(float_path, path, [np.random.default_rng(0).random(shape, np.float32)])
    model = read_model(path)
    assert model.output_shape == (4, 1, places.rows, places.columns)
    assert build_engine(trt, trt.Logger(trt.Logger.ERROR), model)


def test_both_losses_train_the_encoder_and_the_ablation_has_one():
    design, places = PRESETS["tiny"].design, PAPER_SITE.place_map(0.5)
    inputs, targets, sides = (torch.rand(2, n, places.rows, places.columns) for n in (6, 1, 3))

    def gradient(multipath, sides):
        torch.manual_seed(0)
        learner = replace(design, multipath=multipath).learner(PAPER_SITE.rig, places)
        learner(inputs, targets, sides).backward()
        return learner.locator[0][0].weight.grad

    assert not torch.allclose(gradient(True, sides), gradient(True, 1 - sides))
    assert torch.equal(gradient(False, sides), gradient(False, 1 - sides))


def test_a_network_learns_its_room_and_is_exported_without_the_multipath_decoder(lesson, tmp_path):
    design = replace(PRESETS["tiny"].design, width=8)
    recipe = replace(PRESETS["tiny"], design=design, epochs=50, batch=16, learning_rate=0.01)
    train_model(lesson, recipe, CPU, tmp_path / "dry")
    float_path, path = model_paths(tmp_path / "dry")
    errors = score(
        PAPER_SITE.rig, network_answerer(PAPER_SITE.rig, design, path), lesson.validation, False
    )
    assert np.median(errors["m"]) < 0.6  # a guess is 2 to 3 m off
    operators = [node.op_type for node in onnx.load(float_path).graph.node]
    assert operators.count("ConvTranspose") == 2


@pytest.mark.parametrize("preset", [PRESETS["tiny"], phase_cnn.PRESETS["tiny"]])
def test_an_interrupted_run_ends_where_an_unbroken_one_does(preset, lesson, tmp_path, monkeypatch):
    train_model(lesson, preset, CPU, tmp_path / "unbroken")
    save, saved = fitting.save_checkpoint, []

    def save_and_stop(path, identity, state):
        save(path, identity, state)
        saved.append(state["done"])
        if len(saved) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "_CHECKPOINT_EVERY_S", -1)
    monkeypatch.setattr(fitting, "save_checkpoint", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train_model(lesson, preset, CPU, tmp_path / "broken")
    train_model(lesson, preset, CPU, tmp_path / "broken")
    assert saved == list(range(1, 9))
    torch.testing.assert_close(weights(tmp_path / "broken.pt"), weights(tmp_path / "unbroken.pt"))
    with pytest.raises(InputError, match="other settings"):
        train_model(lesson, replace(preset, epochs=3), CPU, tmp_path / "broken")


def test_a_split_by_position_shares_no_place_and_a_split_by_frame_does(lesson):
    def places(frames):
        return {tuple(place) for _, place in frames.by_clip()}

    for by, shared in (("position", False), ("frame", True)):
        training, validation, test = split(lesson.training.clips, by, (0.7, 0.15, 0.15), 0)
        numbers = [own.numbers for own in (training, validation, test)]
        assert list(map(len, numbers)) == [112, 24, 24]
        assert sorted(np.concatenate(numbers)) == list(range(160))
        assert bool(places(training) & places(test)) == shared


def test_two_processes_train_one_model_that_the_runtime_takes(tmp_path, speech_folder):
    words = arguments("sslide", write_rig(tmp_path), speech_folder, tmp_path)
    torchrun = [installed("torchrun"), "--nproc-per-node=2", "--no-python"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, installed("edge-train"), *words], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Wrote") == 1
    assert [row.split()[1] for row in done.stdout.splitlines()[2:]] == ["float", "INT8"]
    metadata = read_model(tmp_path / "sslide.onnx").metadata
    assert metadata.errors is not None
    assert metadata.geometry["places"]["corner"] == pytest.approx([-2, -1.5, 1.45])
    assert len(metadata.training["validation_m"]) == PRESETS["tiny"].epochs


def test_an_empty_speech_folder_is_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    words = arguments("sslide", write_rig(tmp_path), tmp_path / "empty", tmp_path / "work")
    assert "no WAV, FLAC" in refusal(*words, name="edge-train")
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("--origin", 1, 1.5, 0), "array 'wall' at .* is not inside the 4 x 3.5 x 2.5 m room"),
        (("--room", 4, 3.5, 1.2), "leaves talkers no space"),
        (("--room", "inf", 3.5, 2.5), "not finite"),
        (("--rt60", 0.8, 0.2), "the lower first"),
    ],
)
def test_an_impossible_room_is_refused(more, cause, tmp_path, speech_folder):
    with pytest.raises(InputError, match=cause):
        train("sslide", write_rig(tmp_path), speech_folder, tmp_path / "work", *more)
    assert not (tmp_path / "work").exists()


def test_too_little_disk_is_refused_before_anything_is_simulated(
    tmp_path, speech_folder, monkeypatch
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    with pytest.raises(InputError, match=r"needs 0\.3 GB"):
        train("sslide", write_rig(tmp_path), speech_folder, tmp_path, "--positions", 1000)
    assert not list(tmp_path.rglob("*.npy"))


def test_separate_devices_are_simulated_out_of_step(speech_folder):
    def lags(tables):
        site = Site(build_rig(tables), (4, 3.5, 2.5), (2, 1.5, 0))
        scenes = Scenes(site, speech_corpus(speech_folder, "train"), (0.1, 0.1), 32)
        for seed in range(4):
            audio, place = scenes.hear(np.random.default_rng(seed))
            cross = np.prod(np.fft.rfft([audio[0], audio[4, ::-1]], 1 << 14), axis=0)
            heard = np.fft.irfft(cross / np.abs(cross)).argmax() - (audio.shape[1] - 1)
            paths = np.linalg.norm(site.rig.mics[[0, 4]] - place, axis=1)
            yield abs(heard - (paths[0] - paths[1]) / site.rig.speed_of_sound * 16_000)

    one_device = {"array": [{**array, "device": "a"} for array in TABLES["array"]]}
    del one_device["array"][0]["channels"]
    assert np.median(list(lags(one_device))) < 2
    assert np.median(list(lags(TABLES))) > 20
