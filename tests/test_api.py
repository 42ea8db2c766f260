"""The Python API, and the examples in its manual."""

import dataclasses
import itertools
import json
import pickle
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import lines
from daemons import Daemon, looping_talker, shared_clock
from hypothesis import given, settings
from hypothesis import strategies as st
from physics import LINE, SQUARE, angular_distance, save_audio, save_rig, speak

from hearwhere.edge.api import Hearing, InputError
from hearwhere.edge.rig.load import build_rig

RIG = {"array": [{**LINE, "device": "mic"}]}
EXAMPLES = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL
)


def example(word):
    (found,) = (code for code in EXAMPLES if word in code)
    return found


def sources(steps):
    return [(step.t, [dataclasses.asdict(source) for source in step.sources]) for step in steps]


@pytest.mark.parametrize("rate", [16000, 44100])
def test_feeding_replaying_and_the_command_agree(tmp_path, rate):
    audio, rig = looping_talker(RIG, rate=rate), save_rig(tmp_path, RIG)
    clip = save_audio(tmp_path, audio, rate=rate)
    expected = [(line["t"], line["sources"]) for line in lines("run", rig, "--input", clip)]
    assert expected[-1][1] and sources(Hearing(rig).replay(clip)) == expected
    for frames in (audio.T, (audio.T * 2**15).astype("i2"), (audio.T * 2**31).astype(">i4")):
        assert sources(Hearing(rig, rate_hz=rate).feed(frames, last=True)) == expected
    located = [dataclasses.asdict(source) for source in Hearing(rig).locate(clip)]
    assert located == lines("locate", rig, clip)[0]["sources"]


@given(st.sampled_from([16000, 48000]), st.lists(st.integers(0, 5000), min_size=1).filter(sum))
@settings(derandomize=True, deadline=None, max_examples=10)
def test_the_size_of_blocks_changes_nothing_even_in_a_reused_buffer(rate, sizes):
    frames = looping_talker(RIG, rate=rate).T[: rate // 2].astype(np.float32)
    whole, cut = (Hearing(build_rig(RIG), rate_hz=rate) for _ in range(2))
    steps, rest, buffer = [], frames, np.zeros((5000, 4), np.float32)
    endless = itertools.cycle(sizes)
    while len(rest):
        piece, rest = np.split(rest, [next(endless)])
        buffer[: len(piece)] = piece
        steps += cut.feed(buffer[: len(piece)])
    assert steps == whole.feed(frames) and steps[-1].sources


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        (np.zeros((4, 100)), "Transpose"),
        (np.zeros(400), "reshape"),
        (np.zeros((100, 4), np.int64), "int16"),
        (np.full((100, 4), np.nan), "NaN"),
    ],
)
def test_bad_frames_are_refused_and_leave_no_trace(frames, words):
    hearing = Hearing(build_rig(RIG))
    with pytest.raises(InputError, match=words):
        hearing.feed(frames)
    assert [step.t for step in hearing.feed(np.zeros((2047, 4)))] == [0.064]


def test_an_unknown_back_end_is_refused():
    with pytest.raises(InputError, match="onnxruntime"):
        Hearing(build_rig(RIG), backend="cuda")


def test_a_step_is_plain_data():
    step = Hearing(build_rig(RIG)).feed(looping_talker(RIG).T)[-1]
    assert step.sources and pickle.loads(pickle.dumps(step)) == step
    assert json.loads(json.dumps(dataclasses.asdict(step)))["sources"][0]["id"] == 1


def test_a_second_stream_is_refused(tmp_path):
    hearing, clip = Hearing(build_rig(RIG)), save_audio(tmp_path, np.zeros((4, 2000)))
    assert len(list(hearing.replay(clip))) == 2
    with pytest.raises(InputError, match="Make a new one"):
        next(hearing.replay(clip))


def test_listening(plug_in):
    plug_in(looping_talker(RIG), extra=shared_clock())
    with closing(Hearing(build_rig(RIG)).listen()) as steps:
        step = next(step for step in steps if step.sources)
    assert angular_distance(step.sources[0].azimuth_deg, 35) < 4 and step.time > 1e9


@pytest.mark.parametrize("word", [".replay(", "soundfile.blocks"])
def test_the_file_examples(tmp_path, monkeypatch, capsys, word):
    save_rig(tmp_path, RIG)
    save_audio(tmp_path, looping_talker(RIG, rate=48000), rate=48000)
    monkeypatch.chdir(tmp_path)
    exec(example(word), {})
    assert angular_distance(float(capsys.readouterr().out.split()[-1]), 35) < 3


def test_the_client_example(plug_in, tmp_path, monkeypatch, capsys):
    plug_in(looping_talker(RIG), extra=shared_clock())
    monkeypatch.chdir(tmp_path)
    with Daemon("run", save_rig(tmp_path, RIG), "--socket", "hearwhere.sock") as daemon:
        daemon.until(lambda line: line["sources"])
        exec(example("Client("), {})
    assert angular_distance(float(capsys.readouterr().out.split()[-1]), 125) < 4


@pytest.mark.parametrize("array", [LINE, SQUARE])
def test_the_example_robot_turns_to_whoever_speaks(tmp_path, monkeypatch, capsys, array):
    save_rig(tmp_path, {"array": [array]})
    save_audio(tmp_path, 0.3 * speak("en-us", "Hey robot, over here!"), "call.wav")
    monkeypatch.chdir(tmp_path)
    exec(example("yaw_deg +="), {})
    headings = [float(text.split()[-1]) for text in capsys.readouterr().out.splitlines()]
    assert (
        len(headings) == 2
        and angular_distance(headings[0], 60) < 4
        and angular_distance(headings[1], -140) < 4
    )
