"""Live capture through the real libasound, from the test device in fakemic.c."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from commands import installed, lines, refusal
from physics import LINE, at, gap, record, save_audio, save_rig, syllables

from hearwhere.edge.capture.live import live_blocks
from hearwhere.edge.capture.timeline import Timeline
from hearwhere.edge.rig.load import build_rig

RIG = {"array": [{**LINE, "device": "mic"}]}


def integers(audio, bits):
    return np.rint(audio.T * 2 ** (bits - 1)).astype("<i4", order="C")


ENCODERS = {
    "S16_LE": lambda audio: integers(audio, 16).astype("<i2"),
    "S24_3LE": lambda audio: integers(audio, 24).view(np.uint8).reshape(-1, 4)[:, :3],
    "S24_LE": lambda audio: integers(audio, 24) & 0xFFFFFF,
    "S32_LE": lambda audio: integers(audio, 32),
    "FLOAT_LE": lambda audio: audio.T.astype("<f4"),
}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path, source = (
        tmp_path_factory.mktemp("alsa") / "fakemic.so",
        Path(__file__).parent / "fakemic.c",
    )
    subprocess.run(["gcc", "-shared", "-fPIC", "-DPIC", "-o", path, source, "-lasound"], check=True)
    return path


@pytest.fixture
def plug_in(plugin, tmp_path, monkeypatch):
    configuration = tmp_path / "asound.conf"
    configuration.write_text(f'pcm_type.fakemic.lib "{plugin}"\n')
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(configuration))

    def add(audio, name="mic", sample_format="S16_LE", rate=16000, extra=""):
        raw = tmp_path / f"{name}.raw"
        raw.write_bytes(ENCODERS[sample_format](audio).tobytes())
        with configuration.open("a") as file:
            file.write(
                f'pcm.{name} {{ type fakemic; infile "{raw}"; channels {len(audio)}; rate {rate}; '
                f'format {sample_format}; unplug_flag "{tmp_path}/gone"; {extra} }}\n'
            )

    return add


def talker(tables, seconds, rate=16000):
    """On a 16-bit grid, which every format holds exactly."""
    audio = record(tables, (syllables(seconds, rate=rate), at(35)), rate=rate)
    return np.rint(audio * 16384) / 32768


def daemon(rig_file, *arguments):
    words = [installed("edge-localize"), "run", rig_file, *arguments]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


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
    times = np.array([line.pop("time") for line in live])
    assert live == lines(
        "run", rig, "--duration", 1, "--input", save_audio(tmp_path, audio, rate=rate)
    )
    assert gap(live[-1]["sources"][0]["azimuth_deg"], 35) < 3
    assert began < times[0] < times[-1] < time.time()


def test_two_devices_of_different_kinds_give_a_position(plug_in, tmp_path):
    arrays = [{**LINE, "device": name, "position": [0, y, 0]} for name, y in (("a", -1), ("b", 1))]
    tables = {"array": arrays, "area": {"x": [0, 5]}}
    plug_in(talker(tables, 2)[:4], "a")
    plug_in(talker(tables, 2, 48000)[4:], "b", "S32_LE", 48000)
    source = lines("run", save_rig(tmp_path, tables), "--duration", 1.5)[-1]["sources"][0]
    assert np.linalg.norm(source["position"] - at(35)) < 0.15


def test_an_overrun_is_marked_and_time_goes_on(plug_in):
    ramp = np.tile(np.arange(6 * 16000) // 4 / 32768, (4, 1))  # each sample tells its own time
    plug_in(ramp)
    source = live_blocks(build_rig(RIG))
    blocks = [next(source) for _ in range(6)]
    time.sleep(1.5)  # longer than the driver's buffer
    blocks += [next(source) for _ in range(32)]
    source.close()
    lost = [index for index, block in enumerate(blocks) if not block.valid[0]]
    assert len(lost) > 15 and blocks[lost[-1] + 1].gap == (True,)
    assert not any(block.gap[0] for block in blocks[: lost[0]])
    assert blocks[-1].samples[0, 0] * 32768 * 4 == pytest.approx(37 * 1024, abs=512)


def test_a_timeline_can_be_moved_either_way():
    for shift_s, first_after in ((0.01, 3 * 1024 - 160), (-0.01, 3 * 1024 + 160)):
        timeline, counter = Timeline(1, 16000), np.arange(6000, dtype=np.float32)[:, None]
        timeline.add(counter[:1500], 0.0)
        timeline.shift(shift_s)
        timeline.add(counter[1500:], 0.3)
        samples, valid, gaps = zip(*(timeline.take() for _ in range(4)), strict=True)
        assert (valid, gaps) == ((True, False, True, True), (False, False, True, False))
        assert samples[3][0, 0] == first_after


@pytest.mark.parametrize(
    ("channels", "keys", "words"),
    [
        (6, {}, "device_channels = 6"),
        (4, {"rate": 48000}, "rate = 16000"),
        (4, {"format": "S32_LE"}, "format = 'S16_LE'"),
        (4, {"device": "other"}, "arecord -L"),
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


def test_unplugging_is_a_fault_at_run_time(plug_in, tmp_path):
    plug_in(talker(RIG, 1))
    process = daemon(save_rig(tmp_path, RIG))
    process.stdout.readline()
    (tmp_path / "gone").touch()
    _, message = process.communicate(timeout=30)
    assert process.returncode == 1 and "Capture from mic failed" in message


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly(plug_in, tmp_path, stop):
    plug_in(talker(RIG, 1))
    process = daemon(save_rig(tmp_path, RIG), "--log", tmp_path / "log")
    process.stdout.readline()
    os.kill(process.pid, stop)
    _, message = process.communicate(timeout=30)
    assert (process.returncode, message) == (0, "")
    assert all("t" in json.loads(line) for line in (tmp_path / "log").read_text().splitlines())
