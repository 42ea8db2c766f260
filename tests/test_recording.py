"""`record`, logs, and the resampler that files and devices share."""

import json
import stat
import time
from dataclasses import replace

import numpy as np
import pytest
import scipy.io.wavfile
import soundfile
from commands import command, follow, lines, refusal
from daemons import Daemon, eventually, looping_talker, shared_clock
from hypothesis import given, settings
from hypothesis import strategies as st
from physics import LINE, angular_distance, at, record, save_audio, save_rig, syllables

from hearwhere.edge.capture.files import array_blocks, file_blocks
from hearwhere.edge.capture.resampling import Resampler
from hearwhere.edge.capture.wav_writer import WavWriter
from hearwhere.edge.client import Client
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.load import build_rig

RIG = {"array": [{**LINE, "device": "mic"}]}


def test_a_replay_gives_the_live_sources_through_faults_and_late_poses(cards, tmp_path):
    cards.plug_in(looping_talker(RIG, rate=48000), rate=48000, extra=shared_clock())
    take, socket = tmp_path / "take.wav", tmp_path / "s"
    with Daemon("record", save_rig(tmp_path, RIG), take, "--socket", socket) as daemon:
        daemon.until(lambda line: line["sources"])
        with Client(socket) as client:
            for turn in range(5):
                client.send_pose(0, 0, 3 * turn, time.time() - 0.1)
                daemon.until(lambda line: "pose" in line)
        cards.fault("mic", "unplugged").touch()
        daemon.until(lambda line: line["health"]["lost_devices"])
        cards.fault("mic", "unplugged").unlink()
        back = daemon.until(lambda line: not line["health"]["lost_devices"])
        daemon.until(lambda line: line["t"] > back["t"] + 0.5)
        daemon.stop()
    replay = lines("run", take.with_suffix(".rig.toml"), "--input", take)
    for live, again in zip(daemon.lines, replay, strict=True):
        assert again.pop("time") == pytest.approx(live.pop("time"), abs=0.003)
        assert again == live | {"health": live["health"] | {"lag_s": None}}
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("take.*")} == {0o600}
    assert scipy.io.wavfile.read(take)[1].shape == (round(replay[-1]["t"] * 16000), 4)


def test_a_recording_overwrites_nothing_and_none_is_made_unasked(plug_in, tmp_path):
    plug_in(looping_talker(RIG))
    rig = save_rig(tmp_path, RIG, "take.rig.toml")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*") if path.is_file()}
    assert "take.rig.toml: exists" in refusal("record", rig, tmp_path / "take.wav")
    lines("run", rig, "--duration", 0.2, cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*") if path.is_file()} == before


def test_past_4_gb_a_recording_becomes_rf64(tmp_path):
    samples, first = np.arange(8, dtype=np.float32).reshape(2, 4) / 8, 600_000_000
    with (tmp_path / "long.wav").open("wb") as file:
        WavWriter(file.fileno(), 2).write_at(first, samples)  # a sparse file
    with soundfile.SoundFile(tmp_path / "long.wav") as sound:
        sound.seek(first)
        assert sound.format == "RF64" and np.array_equal(sound.read(), samples.T)


def test_a_log_rotates_within_its_cap_and_keeps_the_newest_lines(tmp_path):
    clip = save_audio(tmp_path, record(RIG, (syllables(20), at(20))))
    log, rig = tmp_path / "log", save_rig(tmp_path, RIG)
    written = lines("run", rig, "--input", clip, "--log", log, "--log-size", 0.05)
    parts = sorted(tmp_path.glob("log*"), reverse=True)
    kept = [json.loads(text) for part in parts for text in part.read_text().splitlines()]
    assert len(parts) == 5 and 38_000 < sum(part.stat().st_size for part in parts) <= 50_000
    assert kept == written[-len(kept) :]


def test_rotation_never_touches_a_file_that_is_no_log(tmp_path):
    (tmp_path / "log.2").write_text("notes")
    clip, rig = save_audio(tmp_path, np.zeros((4, 999))), save_rig(tmp_path, RIG)
    options = "--input", clip, "--log", tmp_path / "log", "--log-size", 1
    assert "log.2: exists and is not a log" in refusal("run", rig, *options)


def test_a_deleted_log_starts_anew_and_a_second_run_is_refused(plug_in, tmp_path):
    plug_in(looping_talker(RIG))
    log, rig = tmp_path / "log", save_rig(tmp_path, RIG)
    with Daemon("run", rig, "--log", log) as daemon:
        daemon.until(bool)
        log.unlink()
        eventually(lambda: log.exists() and log.stat().st_size)
        assert "another run logs there" in refusal("run", rig, "--log", log)


@pytest.mark.parametrize("jump_s", [-3600, 3600])
def test_a_step_of_the_system_clock_moves_time_but_neither_t_nor_the_talker(jump_s):
    rig, talk = build_rig(RIG), syllables(3, spans=[(0.5, 3)])
    localizer = Localizer(rig, load_method("direct-path", rig, Options()))
    for n, block in enumerate(array_blocks(record(RIG, (talk, at(20))), rig), 1):
        unix = 1.8e9 + n * 0.064 + jump_s * (n > 20)
        # The robot drove up before the talker spoke, and sends no pose just after the step.
        if not 20 < n < 24:
            localizer.add_pose(unix, 0, 0, 90 if n > 1 else 0)
        step = localizer.step(replace(block, time=unix, ended=n * 0.064))
        if 15 < n < 46:
            assert (step.t, step.time) == (pytest.approx(n * 0.064), unix)
            assert (
                step.sources[0].id == 1 and angular_distance(step.sources[0].azimuth_deg, 110) < 3
            )
            assert step.sources[0].azimuth_std_deg < 5


def test_an_inverted_microphone_that_the_rig_names_is_put_right():
    audio = record(RIG, (syllables(1.5), at(20)))
    flipped = {"array": [{**LINE, "inverted": [2]}]}
    assert follow(flipped, audio * [[1], [1], [-1], [1]]) == follow(RIG, audio)


@pytest.mark.parametrize("rate", [8000, 11025, 44100, 48000, 96001, 192000])
def test_resampling_keeps_tones_in_time_and_drops_what_would_alias(tmp_path, rate):
    tones_hz = np.array([[100], [1000], [min(0.45 * rate, 7400)], [min(0.45 * rate, 8500)]])
    tones = np.sin(2 * np.pi * tones_hz * np.arange(rate) / rate)
    blocks = file_blocks(save_audio(tmp_path, tones, rate=rate), build_rig(RIG))
    expected = np.sin(2 * np.pi * tones_hz * np.arange(16000) / 16000) * (tones_hz < 8000)
    assert np.abs(np.hstack([b.samples for b in blocks]) - expected)[:, 99:-99].max() < 0.005


@given(st.sampled_from([8000, 22050, 48000]), st.lists(st.integers(0, 3000), max_size=6))
@settings(derandomize=True, deadline=None, max_examples=30)
def test_resampling_does_not_depend_on_how_the_stream_is_cut(rate, cuts):
    frames = np.random.default_rng(0).standard_normal((3000, 3), np.float32)
    resample = Resampler(3, rate)
    pieces = [resample(piece) for piece in np.split(frames, sorted(cuts))]
    pieces.append(resample(frames[:0], last=True))
    assert np.array_equal(np.hstack(pieces), Resampler(3, rate)(frames, last=True))


def test_a_replay_in_real_time_gives_the_same_sources_with_the_same_poses(tmp_path):
    (tmp_path / "poses.csv").write_text("t,x,y,yaw_deg\n0,0,0,0\n0.5,0,0,10\n1,0,0,20\n")
    clip = save_audio(tmp_path, record(RIG, (syllables(0.9), at(20))))
    words = "run", save_rig(tmp_path, RIG), "--input", clip, "--poses", tmp_path / "poses.csv"
    paced = lines(*words, "--real-time")
    assert paced[-1]["time"] - paced[0]["time"] == pytest.approx(0.836, abs=0.01)
    assert [(a["pose"], a["sources"]) for a in paced] == [
        (b["pose"], b["sources"]) for b in lines(*words)
    ]


def test_events_are_missed_aloud_and_never_put_to_other_audio(tmp_path):
    audio, take = record(RIG, (syllables(0.5), at(20))), tmp_path / "take.wav"
    run, events = ("run", save_rig(tmp_path, RIG), "--input"), tmp_path / "take.events.jsonl"
    lines(*run, save_audio(tmp_path, audio), "--record", take)
    assert "missing" not in command("edge-localize", *run, take).stderr
    events.rename(tmp_path / "away")
    done = command("edge-localize", *run, take)
    assert done.returncode == 0 and done.stdout and f"{events} is missing" in done.stderr
    (tmp_path / "away").rename(events)
    save_audio(tmp_path, audio[:, 3000:], take.name)  # trimmed in an editor
    assert "no longer as `record` wrote it" in refusal(*run, take)


def test_a_pipe_is_refused_where_it_would_be_read_twice(tmp_path):
    rig, clip = save_rig(tmp_path, RIG), save_audio(tmp_path, np.zeros((4, 999)))
    words = "run", "/dev/stdin", "--input", clip, "--record", tmp_path / "take.wav"
    assert "a pipe" in refusal(*words, input=rig.read_text())
    assert "a pipe" in refusal("run", rig, "--input", "/dev/stdin", "--poses", "p.csv", input="")
