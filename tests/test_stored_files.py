"""What users stored with release 0.2.0 opens, whole."""

import csv
import json
import shutil
from contextlib import closing
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import scipy.io.wavfile
from clapping import ENDS, LINE, UNEVEN, calibrate, claps
from commands import installed
from fakemachine import invoke, machine_fixture, rows  # noqa: F401
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from numpy.testing import assert_allclose, assert_array_equal

from hearwhere.edge.api import Hearing, InputError, load_rig
from hearwhere.edge.capture.files import file_blocks
from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.engine_cache import cached_engine
from hearwhere.edge.inference.model_file import read_model
from hearwhere.edge.logs.reading import Excerpt
from hearwhere.edge.methods.error_model import ErrorModel, model_errors
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.log import Log
from hearwhere.edge.outputs.mcap import Mcap
from hearwhere.edge.rig.boards import load_board
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.schema import read_toml
from hearwhere.edge.setup.references import reference_inputs, reference_outputs
from hearwhere.train.evaluation.labels import read_labels

STORED = Path(__file__).parent / "stored/0.2.0"
TAKE, TAKE_RIG = STORED / "take.wav", STORED / "take.rig.toml"


def json_lines(name):
    return [json.loads(text) for text in (STORED / name).read_text().splitlines()]


def holds(new, old):
    """Whether `new` has all that `old` has. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_rig_and_a_board_profile_with_every_key(machine):
    machine.write("etc/hearwhere/boards/ours.toml", (STORED / "board.toml").read_text())
    typed = read_toml(STORED / "board.toml")
    typed["mixer"]["Capture Switch"] = "on"
    assert holds(load_board("ours").model_dump(), typed)
    rig = load_rig(STORED / "every-key.rig.toml")
    assert [(d.name, d.width, d.rate_hz, d.format, d.mixer[0]) for d in rig.devices] == [
        ("port:3610000.usb-2.1", 8, 48000, "S32_LE", ("Client Channels", "8")),
        ("hw:CARD=APE", 6, 16000, "S24_LE", ("ADMAIF1 Mux", "I2S2")),
    ]
    assert (rig.devices[0].slots.empty, rig.devices[1].slots) == ((4, 5), None)
    assert (rig.columns.tolist(), rig.playback_columns) == ([0, 1, 2, 3, 11, 8, 9], (6, 13))
    places = [[0.213, -0.0739, 0.5], [1.0398, 2, 2.4965], [0.9801, 1.965, 2.5017]]
    assert_allclose(rig.mics[[0, 4, 5]], places, atol=1e-4)
    front, ceiling = rig.arrays
    assert (front.name, front.signs.tolist()) == ("front", [1, 1, -1, 1])
    assert_array_equal([ceiling.gains_db, ceiling.delays_us], [[0, 1.5, -1], [0, 20, -10]])
    assert (rig.area_x, rig.area_y, rig.area_z) == ((0.3, 8), (-4, 4), (1.1, 1.8))
    assert (rig.masks_deg, round(rig.speed_of_sound, 1)) == (((170, 190),), 346.1)


@pytest.mark.parametrize(("name", "when"), [("init", "before"), ("calibrated", "after")])
def test_the_rigs_of_init_and_calibration(name, when):
    rig, (report,) = load_rig(STORED / f"{name}.rig.toml"), json_lines("calibration-report.json")
    gaps_mm = [value[when] for value in report["values"][:3]]
    assert_allclose(1000 * np.diff(rig.mics[:, 1]), gaps_mm, atol=0.02)
    written = read_toml(STORED / f"{name}.rig.toml")["array"][0]["mixer"]
    assert [control for control, _ in rig.devices[0].mixer] == list(written)


def test_a_calibration_report_and_doctors_lines_keep_their_keys(machine, tmp_path):
    (old,) = json_lines("calibration-report.json")
    _, new = calibrate(tmp_path, "spacing", {"array": [LINE]}, claps({"array": [UNEVEN]}, ENDS))
    findings = rows("doctor", "--only", "pipeline")
    pairs = [(old, new), (old["values"][0], new["values"][0])]
    for finding in json_lines("doctor.jsonl"):
        again = next(one for one in findings if one["check"] == finding["check"])
        pairs += [(finding, again), (finding["figures"], again["figures"])]
    for before, now in pairs:
        assert before.keys() <= now.keys() and before.get("version") == now.get("version")


@pytest.mark.parametrize("name", ["run.jsonl", "locate.jsonl"])
def test_a_log_is_read_plotted_and_fits_the_schema(tmp_path, name):
    lines, schema = json_lines(name), json.loads(invoke("schema").output)
    assert holds(json.loads(json.dumps([entry.line for entry in Excerpt(STORED / name)])), lines)
    for line in lines:
        jsonschema.validate(line, schema)
    invoke("plot", STORED / name, "--out", tmp_path / "log.png")
    assert (tmp_path / "log.png").stat().st_size > 5000


def test_a_log_is_appended_to_and_exports_the_same_cells(tmp_path):
    log, old = shutil.copy(STORED / "run.jsonl", tmp_path), (STORED / "run.jsonl").read_bytes()
    invoke("export", log, "--out", tmp_path / "run.csv")
    new, stored = ((folder / "run.csv").read_text().splitlines() for folder in (tmp_path, STORED))
    assert holds(list(csv.DictReader(new)), list(csv.DictReader(stored)))
    with closing(Log(log, Context(load_rig(TAKE_RIG), False, None))) as output:
        output.write(None, old)
    assert Path(log).read_bytes() == 2 * old


def test_a_recording_replays_with_its_audio_times_and_poses():
    blocks = file_blocks(TAKE, load_rig(TAKE_RIG))
    assert_array_equal(np.hstack([b.samples for b in blocks]).T, scipy.io.wavfile.read(TAKE)[1])
    steps = list(Hearing(TAKE_RIG).replay(TAKE))
    for step, line in zip(steps, json_lines("run.jsonl"), strict=True):
        assert (step.t, step.pose.rounded()) == (line["t"], line["pose"])
        assert step.time == pytest.approx(line["time"], abs=0.003)
    assert steps[-1].sources[0].azimuth_deg == pytest.approx(40 + 94, abs=3)


def test_poses_and_labels():
    assert read_poses(STORED / "poses.csv", 0.7) == [
        (0, 1, 2, 90),
        (0.35, 1, 2, 92),
        (0.7, 1, 2, 94),
    ]
    (label,) = read_labels(STORED / "labels.csv")[TAKE]
    assert (label.source, label.start, label.end, label.azimuth_deg) == ("anna", 0.1, 0.7, 132)


def topics_and_lines(path):
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        messages = list(reader.iter_decoded_messages())
    topics = {channel.topic: schema.name for schema, channel, _, _ in messages}
    return topics, [json.loads(m.data) for _, c, _, m in messages if c.topic == "/hearwhere/json"]


def test_an_mcap_file_keeps_its_topics_and_outlives_the_cap(tmp_path):
    old, new = tmp_path / "hearwhere-20260101T000000Z.mcap", tmp_path / "new.mcap"
    shutil.copy(STORED / "run.mcap", old)
    Mcap(str(tmp_path), Context(load_rig(TAKE_RIG), False, None, mcap_mb=0.001)).close()
    invoke("export", STORED / "run.jsonl", "--rig", TAKE_RIG, "--out", new)
    assert topics_and_lines(old)[1] == json_lines("run.jsonl")
    assert holds(topics_and_lines(new)[0], topics_and_lines(old)[0])


def test_a_model_gives_its_reference_outputs_and_locates():
    model = read_model(STORED / "direct-path.onnx")
    backend, expected = open_backend(model, "onnxruntime"), reference_outputs(model)
    found = np.array([backend.infer(case).copy() for case in reference_inputs(model)])
    assert np.std(found - expected) < 0.05 * np.std(expected)
    (source,) = Hearing(TAKE_RIG, model=model.path).locate(TAKE)
    assert source.azimuth_deg == pytest.approx(40, abs=2)


def test_a_model_for_one_site_still_knows_its_rig():
    options = {"method": "sslide", "model": STORED / "sslide.onnx"}
    assert len(list(Hearing(TAKE_RIG, **options).replay(TAKE))) == 11
    with pytest.raises(InputError, match=r"sslide\.onnx"):
        Hearing(build_rig({"array": [LINE]}), **options)


def test_error_models_alone_and_within_a_model():
    (alone,), model = json_lines("gcc-phat.errors.json"), read_model(STORED / "sslide.onnx")
    assert holds(ErrorModel.from_json(alone, STORED).to_json()["layers"], alone["layers"])
    assert holds(model_errors(model).to_json()["layers"], model.metadata.errors["layers"])


def test_a_cached_engine_is_not_built_again(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = read_model(STORED / "direct-path.onnx")
    cached_engine(model, "any", lambda: b"new", bytes)
    shutil.copy(STORED / "cached.engine", next(tmp_path.rglob("*.engine")))
    assert cached_engine(model, "any", lambda: b"new", bytes) == b"a stand-in for a plan"


def test_a_service_is_known_as_ours_and_upgraded_with_its_rig(machine):
    root = shutil.copytree(STORED / "service", Path("image"))
    rig, program = root / "etc/hearwhere/rig.toml", installed("edge-localize")
    invoke("service", "install", rig, "--root", root, "--program", program)
    assert program in (root / "etc/systemd/system/hearwhere.service").read_text()
    invoke("service", "remove", "--root", root)
    assert [path for path in root.rglob("*") if path.is_file()] == [rig]
    assert rig.read_bytes() == (STORED / "init.rig.toml").read_bytes()
