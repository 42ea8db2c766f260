"""The U-Net, its recipe, the paper's measures, and both training commands at a tiny size."""

import csv
from dataclasses import astuple

import numpy as np
import pytest
import torch
from commands import command, refusal
from physics import LINE, angular_distance, at, record, syllables

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.errors import InputError
from hearwhere.edge.hearing.pair_delays import pair_delays
from hearwhere.edge.inference.model_file import read_model
from hearwhere.edge.methods.base import Options
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.fsgcc import paper_scenes, training
from hearwhere.train.fsgcc.measures import Measures, correlation_time, estimate, measure
from hearwhere.train.fsgcc.network import UNet, UpConvolution
from hearwhere.train.fsgcc.report import claims_table
from hearwhere.train.fsgcc.scenes import room_examples
from hearwhere.train.fsgcc.training import Schedule, fit_unet, make_examples
from hearwhere.train.scenes.corpus import Corpus, speech_corpus
from hearwhere.train.scenes.room import Room

CPU = torch.device("cpu")
LINE_RIG = {"version": 1, "array": [LINE]}


def bumps(count, noise=0.4):
    rng = np.random.default_rng(0)
    envelopes = np.exp(-((np.arange(32) - rng.uniform(4, 28, (count, 1))) ** 2) / 8)
    inputs = 0.5 * envelopes[:, None, None] + noise * rng.random((count, 1, 16, 32))
    return make_examples(inputs, 1.0, envelopes)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_the_folded_layer_is_upsampling_then_convolution():
    layer, image = UpConvolution(3, 5), torch.rand(2, 3, 4, 6)
    doubled = torch.nn.functional.interpolate(image, scale_factor=2.0)
    expected = torch.conv2d(doubled, layer.weight, layer.bias, padding="same")
    torch.testing.assert_close(layer(image), expected)


def test_the_network_has_about_the_papers_size_and_freezes_unchanged():
    network, image = UNet(), torch.rand(2, 1, 32, 48)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(301_097, rel=0.005)
    assert network(image).shape == image.shape  # which also moves the batch statistics
    torch.testing.assert_close(network.frozen()(image), network.eval()(image))


def test_training_learns_and_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    examples = bumps(120)
    whole = fit_unet(examples, Schedule(4, 8), CPU, tmp_path / "whole.pt", "same")
    fit_unet(examples, Schedule(1, 8), CPU, tmp_path / "broken.pt", "same")
    resumed = fit_unet(examples, Schedule(4, 8), CPU, tmp_path / "broken.pt", "same")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    unseen = examples[-24:]
    peaks = whole(torch.from_numpy(unseen["inputs"] / np.float32(255))).mean(dim=(1, 2)).argmax(1)
    assert np.abs(peaks.numpy() - unseen["envelope"].argmax(axis=1)).mean() < 1.5


def test_a_plateau_halves_the_rate_every_third_epoch_and_stops_at_the_tenth(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "stale_epochs", lambda losses: max(len(losses) - 1, 0))
    network = fit_unet(bumps(5), Schedule(epochs=17), CPU, tmp_path / "run.pt", "")
    state = torch.load(tmp_path / "run.pt")
    assert len(state["losses"]) == 11
    assert state["optimizer"]["param_groups"][0]["lr"] == 1e-3 / 8
    assert network.down[0][1].num_batches_tracked == 1  # the best epoch's, not the last's
    monkeypatch.undo()
    assert training.stale_epochs([3.0, 1.0, 2.0, 1.0]) == 2


def test_the_measures_of_a_worked_example():
    lags, curves = np.arange(-20, 21), np.full((4, 41), 0.1)
    curves[range(4), 20 + np.array([5, 3, 11, -2])] = 1  # errors of 0, 2, 6 and 7
    found = measure(estimate(curves, lags, delay=5, correlation_samples=12))
    np.testing.assert_allclose(astuple(found), [25, 20, 8 / 3, np.std([0, 2, 6])], rtol=1e-5)
    assert measure(estimate(curves, lags, -20, 12)).anomalies_percent == 100


@pytest.mark.parametrize(("period", "width"), [(84, 21), (8, 12), (400, 30)])
def test_a_tones_correlation_time_is_a_quarter_of_its_period_within_limits(period, width):
    assert correlation_time(np.sin(2 * np.pi * np.arange(50_000) / period)) == width


def test_claims_are_counted_from_the_results():
    names = ("gcc-phat", "fsgcc-svd", "fsgcc-wsvd", "fsgcc-cnn", "fsgcc-cnn float")
    anomalies = {0.2: (40, 30, 20, 10, 10), 0.4: (40, 30, 20, 25, 25)}
    results = {
        ((6, 7, 3), 20, rt60, name): Measures(share, 1, 1, 1)
        for rt60, shares in anomalies.items()
        for name, share in zip(names, shares, strict=True)
    }
    table = claims_table(results)
    assert "fewest anomalies | 1 of 2" in table and "than SVD and GCC | 2 of 2" in table


def test_a_paper_clip_has_177_frames_that_peak_at_the_true_delay():
    rng = np.random.default_rng(3)
    mics, source = paper_scenes.random_pairs(rng, 1)[0], paper_scenes.random_source(rng)
    room = Room(paper_scenes.SIZES[0], 0.2, rate_hz=44_100).anechoic()
    audio = room.hear(rng.standard_normal(paper_scenes.CLIP_STEPS * 1024), source, mics)
    sizes = np.abs(paper_scenes.BANDS.matrices(paper_scenes.cross_spectra(audio)))
    delay = paper_scenes.true_delay(source, mics)
    assert sizes.shape == (177, 32, 160) and abs(delay) > 10
    expected = paper_scenes.BANDS.envelopes(np.array(delay))
    np.testing.assert_allclose(sizes[5:, 3:25].mean(axis=(0, 1)), expected, atol=0.05)


def test_targets_lie_where_clean_inputs_peak(speech_folder):
    speech = speech_corpus(speech_folder, "train")
    rooms = [room_examples(np.random.default_rng(seed), speech, Corpus(())) for seed in range(12)]
    rows = np.concatenate(rooms)
    aside = (rows["envelope"].max(axis=1) > 0.9) & (rows["envelope"][:, 32] < 0.5)
    clean = rows[aside & (rows["gains"].mean(axis=1) > 0.55)]
    peaks = clean["inputs"][:, 0].mean(axis=1).argmax(axis=1)
    assert len(clean) >= 5
    assert np.mean(np.abs(peaks - clean["envelope"].argmax(axis=1)) <= 1) > 0.6


def test_the_training_command_makes_a_model_that_the_runtime_uses(speech_folder, tmp_path):
    arguments = ["--speech", speech_folder, "--work", tmp_path, "--preset", "tiny"]
    done = command("edge-train", "fsgcc-cnn", *arguments)
    assert done.returncode == 0, done.stderr
    assert "| spacing, m |" in done.stdout and "µs |" in done.stdout
    model, rig = tmp_path / "fsgcc-cnn.onnx", build_rig(LINE_RIG)
    assert read_model(model).metadata.errors is not None
    blocks = array_blocks(record(LINE_RIG, (syllables(0.6), at(30))), rig)
    steps = pair_delays(rig, blocks, options=Options(model), channels=[(0, 3)])
    best = max((step.pairs[0] for step in steps), key=lambda own: own.peak or 0)
    assert angular_distance(np.degrees(np.arcsin(best.delay_s * rig.speed_of_sound / 0.12)), 30) < 2


def test_reproduce_writes_tables_and_plots_and_resumes(speech_folder, tmp_path):
    arguments = ["reproduce", "fsgcc", "--speech", speech_folder, "--work", tmp_path]
    first = command("edge-train", *arguments, "--preset", "tiny")
    assert first.returncode == 0, first.stderr
    assert "testing: 100%" in first.stderr and "fewest anomalies" in first.stdout
    folder = tmp_path / "fsgcc-tiny"
    assert len(list(folder.glob("figure[34]_*.png"))) == 4
    with (folder / "results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["method"] == "fsgcc-wsvd"]
    quiet, noisy = (
        np.mean([float(row["anomalies_percent"]) for row in rows if row["snr_db"] == snr])
        for snr in ("20", "-10")
    )
    assert len(rows) == 8 and quiet < noisy

    kept = [*folder.glob("*.pt"), *folder.rglob("*.npy"), *folder.rglob("output.pkl")]
    times = [path.stat().st_mtime_ns for path in kept]
    assert command("edge-train", *arguments, "--preset", "tiny").stdout == first.stdout
    assert [path.stat().st_mtime_ns for path in kept] == times
    assert len(list(folder.rglob("output.pkl"))) == 4

    with pytest.raises(InputError, match="trained with"):
        pair_delays(build_rig(LINE_RIG), [], options=Options(folder / "one-frame.onnx"))


@pytest.mark.parametrize("words", [["fsgcc-cnn"], ["reproduce", "fsgcc"]])
def test_an_empty_speech_folder_is_refused_before_any_work(words, tmp_path):
    work = tmp_path / "work"
    assert "no WAV" in refusal(*words, "--speech", tmp_path, "--work", work, name="edge-train")
    assert not work.exists()
