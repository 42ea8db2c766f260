"""Scoring by worked examples, and the shipped model in simulated rooms."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from commands import command, refusal
from physics import LINE, at, record, save_audio, save_rig, syllables

from hearwhere.edge.inference.model_file import SHIPPED, read_model
from hearwhere.edge.methods.error_model import model_errors
from hearwhere.train.evaluation.labels import Label
from hearwhere.train.evaluation.scoring import score_clip, score_stream
from hearwhere.train.export import store_errors


def source(azimuth_deg, identity=1, active=True, position=None):
    return {
        "id": identity,
        "active": active,
        "azimuth_deg": azimuth_deg,
        "azimuth_std_deg": 1.0,
        "mirror_deg": None,
        "position": position,
        "covariance": [[0.01, 0], [0, 0.01]],
    }


def test_a_stream_s_misses_ghosts_and_machines():
    labels = [Label("", "anna", 5.0, 9.0, 179.0), Label("", "machine", 0.0, 9.0, 90.0)]
    reports = {4: [source(0)], 6: [], 7: [source(-178), source(92, 2, False)], 8: [source(180, 3)]}
    samples = score_stream([{"t": t, "sources": own} for t, own in reports.items()], labels)
    assert samples["azimuth_deg"] == [30, 3, 1] and samples["within_2_std"] == [False, True]
    assert samples["ghost"] == [True, False, False, False]
    assert samples["on_machine"] == [False, True, False]
    assert (samples["start_s"], samples["extra_ids"]) == ([2], [1])


def test_a_clip_is_scored_on_its_most_confident_source():
    label = Label("", "anna", None, None, 0.0, 2.0, 0.0)
    samples = score_clip([source(8, position=[2, 0.3, 0]), source(0, position=[2, 0, 0])], [label])
    assert (samples["position_m"], samples["in_95_ellipse"]) == ([0.3], [False])
    assert score_clip([source(0)], [label])["position_m"] == [3]
    assert score_clip([], [label])["position_m"] == [3]


def evaluate(tmp_path, *arguments):
    done = command("edge-train", "evaluate", "--work", tmp_path, *arguments)
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "evaluation-direct-path"
    assert (folder / "errors.png").stat().st_size > 5000
    results = json.loads((folder / "results.json").read_text())
    return {name: {key: own[key]["mean"] for key in own} for name, own in results.items()}


def test_a_user_s_own_recordings(tmp_path):
    tables = {"array": [LINE]}
    save_audio(tmp_path, record(tables, (syllables(2), at(30))), "my clip.wav")
    arguments = "--rig", save_rig(tmp_path, tables), "--labels", tmp_path / "mine.csv"
    for rows in (
        "file,azimuth_deg\nmy clip.wav,40",
        "File,Start,End,x,y\nmy clip.wav,0.5,2,1.532,1.286",
    ):
        (tmp_path / "mine.csv").write_text(rows)
        assert evaluate(tmp_path, *arguments)["mine"]["azimuth_deg"] == pytest.approx(10, abs=1.5)
    (tmp_path / "mine.csv").write_text("file,azimuth_deg\nother.wav,40")
    assert "other.wav" in refusal("evaluate", *arguments, name="edge-train")


@pytest.fixture(scope="module")
def long_speech(tmp_path_factory):
    """A held-out speaker who says enough that two excerpts of a scene's length differ."""
    path = tmp_path_factory.mktemp("long") / "6-0.wav"
    words = " ".join(
        f"Put {n * 37} cups on shelf {n}, then fetch {n * 11} plates." for n in range(12)
    )
    subprocess.run(["espeak-ng", "-w", path, words], check=True)
    return path.parent


@pytest.mark.parametrize(
    ("only", "scale", "limits"),
    [
        ("paper-room 0.4 one clock 2 cm off", 0.04, {"position_m": 0.15}),
        ("two respeaker", 0.2, {"azimuth_deg": 6, "ghost": 0.05}),
        ("machine respeaker", 0.15, {"azimuth_deg": 6, "on_machine": 0.02}),
        ("own voice", 0.1, {"azimuth_deg": 15, "on_machine": 0.02}),
        ("weave exact", 0.1, {"last_position_m": 0.2}),
    ],
)
def test_the_shipped_model_in_reverberant_rooms(long_speech, tmp_path, only, scale, limits):
    (means,) = evaluate(
        tmp_path, "--speech", long_speech, "--only", only, "--scale", scale
    ).values()
    assert all(np.less_equal(means[measure], limit) for measure, limit in limits.items()), means


def test_ids_that_slip_and_a_speaker_that_is_no_voice():
    labels = [
        Label("", "anna", 0, 2, 10.0),
        Label("", "ben", 4, 6, 50.0),
        Label("", "bang", 8, 9, 90.0),
    ]
    reports = {1: source(10), 5: source(50), 8.5: source(90, 2)}
    lines = [{"t": t, "speaker": own["id"], "sources": [own]} for t, own in reports.items()]
    samples = score_stream(lines, labels)
    assert samples["slipped"] == [True] and samples["speaker_right"] == [True, True]
    assert samples["speaker_wrong"] == [False, False, True]


def test_fitting_the_tracker_mends_bad_parameters_and_the_model_keeps_them(speech_folder, tmp_path):
    model = Path(shutil.copy(SHIPPED / "direct-path.onnx", tmp_path))
    errors = model_errors(read_model(model))
    store_errors(
        model,
        replace(
            errors,
            tracker=errors.tracker_parameters()
            | {"confirmation": 0.99, "birth": 1e-5, "evidence_scale": 0.05},
        ),
    )
    options = "--only", "turns line", "--scale", 0.2, "--trials", 60, "--work", tmp_path
    done = command("edge-train", "tracker", "--speech", speech_folder, "--model", model, *options)
    before, after = map(float, done.stdout.splitlines()[-1].split("|")[3:5])
    assert after < before, done.stderr
    fitted = json.loads((tmp_path / "tracker.json").read_text())["tracker"]
    assert model_errors(read_model(model)).tracker == fitted != errors.tracker_parameters()
