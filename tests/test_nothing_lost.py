"""What commands write costs the user no file, and what they read has a limit."""

import json
import os
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import refusal
from fakemachine import invoke
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from physics import LINE, save_audio, save_rig
from sample_logs import as_text, line, source

from hearwhere.edge.capture.files import array_blocks, file_blocks
from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.capture.recording import Recorder
from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.inference.model_file import read_model
from hearwhere.edge.output_files import saving, vacated
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.log import Log
from hearwhere.edge.outputs.mcap import Mcap
from hearwhere.edge.rig.load import build_rig, load_rig
from hearwhere.edge.setup.odas_file import read_odas
from hearwhere.train.evaluation.labels import read_labels

TABLES = {"array": [LINE]}
RIG = build_rig(TABLES)
OLD, NEW = (as_text([line(step, source())]).encode() for step in (1, 2))


def append_to(path, *texts, log_mb=None):
    with closing(Log(str(path), Context(RIG, False, None, log_mb))) as log:
        for text in texts:
            log.write(None, text)


def sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


@pytest.mark.parametrize(
    "content",
    [
        b'{"t": 1, "temperature": 20}\n{"t": 2, "temperature": NaN}',
        b'{"t": [1, NaN]}',
        b'{"t": 0,\n "sources": [],\n "version": 1\n}',
        b'{"t":0.064,"sources":["mine"]}\n',
        b'{"version":1}\n',
        b"{",
        b"\n" + OLD,
        b"[" * 100_000,
        bytes(100),
        bytes(200_000),
    ],
    ids=range(10),
)
def test_a_file_that_is_not_certainly_a_log_is_left_alone(tmp_path, content):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(InputError, match="mine: exists and is not a log"):
        append_to(tmp_path / "mine", NEW)
    assert (tmp_path / "mine").read_bytes() == content


@given(st.integers(0, len(OLD)), st.sampled_from([0, 1, 4096, 65_536, 70_000_000]))
@settings(derandomize=True, deadline=None, max_examples=25)
def test_a_power_cut_costs_a_log_only_its_torn_line(tmp_path_factory, written, zeros):
    content = OLD + OLD[:written]
    log = sparse(tmp_path_factory.mktemp("cut") / "log", len(content) + zeros, content)
    append_to(log, NEW)
    assert log.read_bytes() == OLD * (1 + (written >= len(OLD) - 1)) + NEW


@pytest.mark.parametrize("note", [b"moved the robot here", b'{"t": NaN}'])
def test_what_someone_added_to_a_log_stays(tmp_path, note):
    (tmp_path / "log").write_bytes(OLD + note)
    append_to(tmp_path / "log", NEW)
    assert (tmp_path / "log").read_bytes() == OLD + note + b"\n" + NEW


def test_a_file_that_appears_among_a_logs_parts_is_not_rotated_away(tmp_path):
    with closing(Log(str(tmp_path / "log"), Context(RIG, False, None, 0.01))) as log:
        (tmp_path / "log.4").write_text("mine")
        with pytest.raises(HearwhereError, match=r"log\.4 exists and is not a log"):
            for _ in range(100):
                log.write(None, NEW)
    assert (tmp_path / "log.4").read_text() == "mine"


def test_only_a_recordings_own_events_are_taken_for_them(tmp_path):
    clip, events = save_audio(tmp_path, np.zeros((4, 2048))), tmp_path / "clip.events.jsonl"
    events.write_text('{"door": "opened"}\n')
    assert len(list(file_blocks(clip, RIG))) == 2
    clip.unlink()
    with pytest.raises(InputError, match=r"events\.jsonl: exists"):
        Recorder(clip, load_rig(save_rig(tmp_path, TABLES)))
    assert events.read_text() == '{"door": "opened"}\n' and not clip.exists()


def replay_beside(events):
    audio, kept = events.with_name("huge.wav"), events.rename(events.with_name("kept"))
    with closing(Recorder(audio, load_rig(save_rig(events.parent, TABLES)))) as recorder:
        recorder.write(array_blocks(np.zeros((4, 1024)), RIG)[0])
    kept.replace(events)
    list(file_blocks(audio, RIG))


def include(path):
    path.with_name("odas.cfg").write_text(f'@include "{path.name}"\n')
    read_odas(path.with_name("odas.cfg"))


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (load_rig, "over 1 MB"),
        (read_odas, "over 1 MB"),
        (include, "over 1 MB"),
        (lambda path: read_poses(path, 1), "over 100 MB"),
        (read_labels, "over 100 MB"),
        (read_model, "over 500 MB"),
        (replay_beside, "is damaged"),
    ],
)
def test_three_gigabytes_are_refused_unread(tmp_path, read, words):
    huge = sparse(tmp_path / "huge.events.jsonl", 3 << 30, b'{"version":1}\n')
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"huge.*{words}"):
            read(huge)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_a_stream_without_end_is_refused():
    with pytest.raises(InputError, match="over 1 MB"):
        load_rig("/dev/zero")


def test_the_demo_keeps_every_picture_that_it_finds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mine = [Path(name) for name in ("myrig.png", "hearwhere-demo.png")]
    for path in mine:
        path.write_text("mine")
    for name, words in (("myrig.png", "--force"), ("myrig", "cannot tell the format")):
        assert words in refusal("demo", "--picture", name)
    invoke("demo")
    assert Path("hearwhere-demo-2.png").read_bytes().startswith(b"\x89PNG")
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    invoke("demo", "--picture", "myrig.png", "--force")
    assert mine[0].read_bytes().startswith(b"\x89PNG")


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match="exists"), saving(tmp_path / "out", False) as partial:
        partial.write_text("ours")
        (tmp_path / "out").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_results_with_a_fixed_name_keep_the_earlier_ones(tmp_path):
    for text in "abc":
        vacated(tmp_path / "results.md").write_text(text)
    kept = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert kept == {"results.md": "c", "results-earlier.md": "a", "results-earlier-2.md": "b"}


def write_bags(target, steps, mcap_mb):
    with closing(Mcap(str(target), Context(RIG, False, None, mcap_mb=mcap_mb))) as output:
        for step in steps:
            output.write(None, as_text([line(step, source())]).encode())


def bagged_steps(path):
    with path.open("rb") as file:
        messages = make_reader(file).iter_messages(["/hearwhere/json"])
        return [round(json.loads(message.data[8:-1])["t"] / 0.064) for *_, message in messages]


@pytest.mark.parametrize("target", ["", "hearwhere.mcap"])
def test_mcap_keeps_to_its_cap_with_the_newest_lines_and_deletes_only_its_own(tmp_path, target):
    write_bags(tmp_path, [1], 0.2)
    (liked,) = tmp_path.iterdir()
    liked.rename(liked.with_stem(f"{liked.stem}-keep"))
    write_bags(tmp_path, [1], None)
    (tmp_path / "hearwhere-20200101T000000Z.mcap").write_text("mine")
    others = {path: path.read_bytes() for path in tmp_path.iterdir()}
    write_bags(tmp_path / target, range(1, 1500), 0.2)
    parts = sorted(set(tmp_path.iterdir()) - set(others), key=bagged_steps)
    kept = [step for part in parts for step in bagged_steps(part)]
    assert 120_000 < sum(part.stat().st_size for part in parts) <= 200_000
    assert kept == list(range(kept[0], 1500)) and kept[0] > 1
    assert not target or parts[-1].name == target
    assert all(path.read_bytes() == content for path, content in others.items())


def test_live_outputs_are_capped_unasked_and_replays_are_not():
    assert Context(RIG, True, None).part_bytes(None) == 100e6
    assert Context(RIG, False, None).part_bytes(None) == np.inf
