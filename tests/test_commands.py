"""`edge-localize` as users call it."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import soundfile
from commands import command, installed, lines, refusal
from matplotlib.image import imread
from physics import LINE, angular_distance, at, hiss, record, save_audio, save_rig, syllables

from hearwhere.edge.features.direct_path import SETTINGS
from hearwhere.edge.inference.model_file import SHIPPED

RIG = {"array": [{**LINE, "name": "front"}]}
FIELDS = {"id", "active", "confidence", "azimuth_deg", "azimuth_std_deg", "mirror_deg"}
FIELDS |= {"elevation_deg", "position", "covariance", "bearings", "speech", "level_db", "silent_s"}


@pytest.fixture
def rig(tmp_path):
    return save_rig(tmp_path, RIG)


def talker(azimuth_deg=40, seconds=1.5, rate=16000):
    return record(RIG, (syllables(seconds, rate=rate), at(azimuth_deg)), rate=rate)


def test_the_demo_finds_both_talkers(tmp_path):
    done = command("edge-localize", "demo", cwd=tmp_path)
    rows = [re.findall(r"-?[\d.]+", row) for row in done.stdout.splitlines()[1:]]
    last_by_truth = {(row[4], row[5]): np.array(row, float) for row in rows}
    assert done.returncode == 0 and len(last_by_truth) == 2
    assert all(np.linalg.norm(row[2:4] - row[4:6]) < 0.3 for row in last_by_truth.values())
    assert imread(tmp_path / "hearwhere-demo.png").std() > 0.1


def test_run_writes_the_interface_s_lines(rig, tmp_path):
    output = lines("run", rig, "--input", save_audio(tmp_path, talker()))
    assert np.diff([0] + [line["t"] for line in output]).max() <= 1 / 15
    assert output[-1]["t"] == 1.5 and "time" not in output[-1]
    (source,) = output[-1]["sources"]
    assert set(source) == FIELDS and source["active"]
    assert (
        angular_distance(source["azimuth_deg"], 40) < 2
        and angular_distance(source["mirror_deg"], 140) < 2
    )
    assert source["bearings"] == {"front": source["azimuth_deg"]}
    assert source["position"] is source["covariance"] is source["elevation_deg"] is None


def test_nothing_after_t_informs_a_line(rig, tmp_path):
    audio = talker()
    changed = np.hstack([audio[:, :12288], talker(-50)[:, 12288:]])
    first = lines("run", rig, "--input", save_audio(tmp_path, audio))
    second = lines("run", rig, "--input", save_audio(tmp_path, changed))
    assert first[:12] == second[:12] and first[-1] != second[-1]


def test_the_log_is_appended_to_and_private(rig, tmp_path):
    clip, log = save_audio(tmp_path, talker()), tmp_path / "log.jsonl"
    output = lines("run", rig, "--input", clip, "--log", log, "--duration", 0.5)
    assert 0.5 <= output[-1]["t"] < 0.57 and log.stat().st_mode & 0o077 == 0
    with log.open("a") as file:
        file.write('{"t": 0.5, "sou')  # torn by a power cut
    lines("run", rig, "--input", clip, "--log", log, "--duration", 0.5)
    rows = log.read_text().splitlines()
    assert [json.loads(row) for row in rows] == 2 * output


def test_a_log_never_spoils_another_file(rig, tmp_path):
    clip, before = save_audio(tmp_path, talker()), rig.read_bytes()
    assert "not a log" in refusal("run", rig, "--input", clip, "--log", rig)
    assert rig.read_bytes() == before


def test_a_closed_pipe_is_quiet(rig, tmp_path):
    clip = save_audio(tmp_path, np.tile(talker(), 40))
    words = [installed("edge-localize"), "run", rig, "--input", clip]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_locate_answers_each_clip_alone_and_in_order(rig, tmp_path):
    audio = {"b.wav": talker(-20), "zero.wav": np.zeros((4, 9000)), "a.wav": talker(55)}
    audio["noise.wav"] = hiss((4, 32000), 0.01)
    clips = [str(save_audio(tmp_path, samples, name)) for name, samples in audio.items()]
    output = lines("locate", rig, *clips, clips[0])
    assert [line["file"] for line in output] == [*clips, clips[0]]
    found = [[round(s["azimuth_deg"] / 5) * 5 for s in line["sources"]] for line in output]
    assert found == [[-20], [], [55], [], [-20]] and output[0] == output[-1]


def test_audio_as_people_save_it_gives_the_same_answer(rig, tmp_path):
    clips = [
        save_audio(tmp_path, talker(rate=48000), "48k.flac", 48000, "PCM_24"),
        save_audio(tmp_path, talker(rate=44100), "44k.rf64", 44100, "PCM_16"),
        save_audio(tmp_path, talker() * 1e-4, "quiet.wav"),
        save_audio(tmp_path, talker() / 2 + [[0.2], [-0.1], [0], [0.05]], "offset.wav"),
        save_audio(tmp_path, talker(), "unfinished.wav", subtype="PCM_16"),
    ]
    unfinished = bytearray(clips[-1].read_bytes())  # as a killed arecord leaves it
    unfinished[4:8], unfinished[40:44] = b"\x24\x00\x00\x80", b"\x00\x00\x00\x80"
    clips[-1].write_bytes(unfinished)
    for line in lines("locate", rig, *clips):
        assert [angular_distance(source["azimuth_deg"], 40) < 2 for source in line["sources"]] == [
            True
        ], line


def truncated(path):
    soundfile.write(path, talker().T, 16000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def with_nan(path):
    audio = talker()
    audio[2, 800] = np.nan
    soundfile.write(path, audio.T, 16000, "FLOAT")


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("missing.wav", lambda path: None, "No such file"),
        ("text.wav", lambda path: path.write_text("hello"), "not audio"),
        ("headless.raw", lambda path: path.write_bytes(bytes(800)), "has no header"),
        ("cut.wav", truncated, "truncated"),
        ("cut.rf64", truncated, "truncated"),
        ("cut.flac", truncated, "truncated"),
        ("nan.wav", with_nan, "channel 2 has NaN"),
        ("six.wav", lambda path: soundfile.write(path, np.zeros((99, 6)), 16000), "has 6 channels"),
    ],
)
def test_a_bad_recording_gets_one_message(rig, tmp_path, name, make, words):
    make(tmp_path / name)
    message = refusal("locate", rig, tmp_path / name)
    assert name in message and words in message


def test_a_bad_clip_does_not_lose_the_others(rig, tmp_path):
    done = command("edge-localize", "locate", rig, "gone.wav", save_audio(tmp_path, talker()))
    assert done.returncode == 2 and "gone.wav" in done.stderr
    assert json.loads(done.stdout)["sources"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "sslide"}, "--method sslide"),
        ({"version": 2}, "format version is 2"),
        ({"settings": {**SETTINGS, "cues": 0}}, "cues = 0"),
        ({"method": None}, "not a hearwhere model"),
    ],
)
def test_the_wrong_model_is_refused(rig, tmp_path, change, words):
    model = onnx.load(SHIPPED / "direct-path.onnx")
    model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | change)
    onnx.save(model, tmp_path / "other.onnx")
    message = refusal("locate", rig, "clip.wav", "--model", tmp_path / "other.onnx")
    assert "other.onnx" in message and words in message


def test_a_back_end_that_was_asked_for_and_fails_is_an_error(rig):
    assert "tensorrt" in refusal("locate", rig, "clip.wav", "--backend", "tensorrt", status=1)


def test_the_runtime_works_without_the_extras(rig, tmp_path):
    script = (
        "import sys; extras = ['torch', 'pyroomacoustics', 'alsaaudio', 'onnx'];"
        "sys.modules.update(dict.fromkeys(extras));"
        "from hearwhere.edge.cli.main import main; main()"
    )
    words = [sys.executable, "-c", script, "run", rig, "--input", save_audio(tmp_path, talker())]
    last = subprocess.run(words, capture_output=True, check=True).stdout.splitlines()[-1]
    assert json.loads(last)["sources"]
