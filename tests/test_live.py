"""Live capture through the real libasound, from the test device in fakemic.c."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest
from commands import command, installed, lines, refusal
from physics import LINE, angular_distance, at, record, save_audio, save_rig, syllables

RIG = {"array": [{**LINE, "device": "mic"}]}


def talker(tables, seconds, rate=16000):
    """On a 16-bit grid, which every format holds exactly."""
    audio = record(tables, (syllables(seconds, rate=rate), at(35)), rate=rate)
    return np.rint(audio * 16384) / 32768


def without_nohup():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def daemon(rig_file, *arguments):
    words = [installed("edge-localize"), "run", rig_file, *arguments]
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=without_nohup
    )


@pytest.mark.parametrize(
    ("sample_format", "rate"),
    [
        ("S16_LE", 16000),
        ("S24_3LE", 48000),
        ("S24_LE", 44100),
        ("S32_LE", 16000),
        ("FLOAT_LE", 8000),
    ],
)
def test_live_gives_what_the_same_audio_gives_from_a_file(plug_in, tmp_path, sample_format, rate):
    audio, rig = talker(RIG, 1.5, rate), save_rig(tmp_path, RIG)
    plug_in(audio, sample_format=sample_format, rate=rate)
    began = time.time()
    live = lines("run", rig, "--duration", 1)
    times = np.array([line["time"] for line in live])
    replay = lines("run", rig, "--duration", 1, "--input", save_audio(tmp_path, audio, rate=rate))
    assert [(a["t"], a["sources"]) for a in live] == [(b["t"], b["sources"]) for b in replay]
    assert angular_distance(live[-1]["sources"][0]["azimuth_deg"], 35) < 3
    assert began < times[0] < times[-1] < time.time()


def test_two_devices_of_different_kinds_give_a_position(plug_in, tmp_path):
    arrays = [{**LINE, "device": name, "position": [0, y, 0]} for name, y in (("a", -1), ("b", 1))]
    tables = {"array": arrays, "area": {"x": [0, 5]}}
    plug_in(talker(tables, 2)[:4], "a")
    plug_in(talker(tables, 2, 48000)[4:], "b", "S32_LE", 48000)
    source = lines("run", save_rig(tmp_path, tables), "--duration", 1.5)[-1]["sources"][0]
    assert np.linalg.norm(source["position"] - at(35)) < 0.15


@pytest.mark.parametrize(
    ("channels", "keys", "words"),
    [
        (6, {}, "device_channels = 6"),
        (4, {"rate": 48000}, "rate = 16000"),
        (4, {"format": "S32_LE"}, "format = 'S16_LE'"),
        (4, {"device": "other"}, "edge-localize devices"),
    ],
)
def test_what_the_driver_grants_is_checked(plug_in, tmp_path, channels, keys, words):
    plug_in(np.zeros((channels, 100)))
    message = refusal("run", save_rig(tmp_path, {"array": [{**RIG["array"][0], **keys}]}))
    assert keys.get("device", "mic") in message and words in message


def test_a_busy_device_is_named(plug_in, tmp_path):
    plug_in(np.zeros((4, 100)), extra="busy 1")
    assert "mic: Device or resource busy. Another program" in refusal(
        "run", save_rig(tmp_path, RIG)
    )


def test_a_rig_with_no_device_cannot_capture(tmp_path):
    assert "--input" in refusal("run", save_rig(tmp_path, {"array": [LINE]}))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_it_cleanly(plug_in, tmp_path, stop):
    plug_in(talker(RIG, 1))
    process = daemon(save_rig(tmp_path, RIG), "--log", tmp_path / "log")
    process.stdout.readline()
    os.kill(process.pid, stop)
    _, message = process.communicate(timeout=30)
    assert process.returncode == 0 and "runs on ONNX Runtime" in message
    assert len(message.splitlines()) == 1
    assert all("t" in json.loads(line) for line in (tmp_path / "log").read_text().splitlines())


def test_a_reader_that_leaves_ends_it_without_a_traceback(plug_in, tmp_path):
    plug_in(talker(RIG, 1))
    process = daemon(save_rig(tmp_path, RIG))
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(30) == 1 and "Traceback" not in process.stderr.read()


def test_a_rig_after_view_is_not_silently_taken_for_its_port():
    assert "Put the rig first" in command("edge-localize", "run", "--view", "rig.toml").stderr
