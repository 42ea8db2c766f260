"""MCAP files, read back by a decoder that shares no code with our encoder."""

import json
import logging
import resource
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pytest
from commands import command, lines, refusal
from daemons import Daemon, eventually
from mcap.exceptions import EndOfFile
from mcap.reader import NonSeekingReader, make_reader
from mcap_ros2.decoder import DecoderFactory
from physics import LINE, at, record, save_audio, save_rig, syllables
from rosbags.rosbag2 import Reader
from sample_logs import as_text, clip, line, save_log, source

from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.mcap import Mcap
from hearwhere.edge.rig.load import build_rig

NAME = "front/$x é"
TABLES = {
    "array": [
        LINE | {"name": NAME, "position": [0, 1, 0]},
        LINE | {"name": "side", "position": [1, -1, 0], "yaw_deg": 90},
    ]
}


def read(path, indexed=True):
    """Each topic's messages, with their log times in seconds."""
    topics = defaultdict(list)
    with path.open("rb") as file, suppress(() if indexed else EndOfFile):
        reader = (make_reader if indexed else NonSeekingReader)(
            file, validate_crcs=True, decoder_factories=[DecoderFactory()]
        )
        for _, channel, message, decoded in reader.iter_decoded_messages(log_time_order=indexed):
            topics[channel.topic].append((message.log_time / 1e9, decoded))
    return topics


def logged(topics):
    return [json.loads(message.data) for _, message in topics["/hearwhere/json"]]


def feed(output, steps):
    for step in steps:
        output.write(None, as_text([step]).encode())


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    audio = record(TABLES, (syllables(2), at(45, 2**0.5 * 1.5)))
    return save_rig(folder, TABLES), save_audio(folder, audio)


def test_a_replay_holds_what_was_heard_and_export_gives_the_same_file(scene, tmp_path):
    (rig, audio), bag, log = scene, tmp_path / "run.mcap", tmp_path / "log"
    (poses := tmp_path / "poses.csv").write_text("t,x,y,yaw_deg\n0,1,2,90\n2,1,2,90\n")
    steps = lines("run", rig, "--input", audio, "--poses", poses, "--mcap", bag, "--log", log)
    topics = read(bag)
    assert logged(topics) == steps and bag.stat().st_mode & 0o777 == 0o600
    (time, best), (said,) = topics["/hearwhere/best"][-1], steps[-1]["sources"]
    stamp, place = best.header.stamp, best.pose.pose.position
    assert time == stamp.sec + stamp.nanosec / 1e9 == 2.0 and best.header.frame_id == "odom"
    assert np.allclose([place.x, place.y], [1 - 1.5, 2 + 1.5], atol=0.15)
    assert np.reshape(best.pose.covariance, (6, 6))[:2, :2].tolist() == said["covariance"]
    frames = topics["/tf"][-1][1].transforms + topics["/tf_static"][0][1].transforms
    assert [(frame.header.frame_id, frame.child_frame_id) for frame in frames] == [
        ("odom", "base_link"),
        ("base_link", "hearwhere_front__x__"),
        ("base_link", "hearwhere_side"),
    ]
    assert topics["/diagnostics"][-1][1].status[1].name == f"hearwhere: array {NAME}"
    assert [m.text[:2] for m in topics["/hearwhere/markers"][-1][1].markers if m.ns == "id"] == [
        "1:"
    ]
    assert len(topics["/hearwhere/microphones"][0][1].markers[0].points) == 8
    with Reader(bag) as reader:
        (static,) = (c for c in reader.connections if c.topic == "/tf_static")
        assert static.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"

    command("edge-localize", "export", log, "--rig", rig, "--out", tmp_path / "again.mcap")
    assert (tmp_path / "again.mcap").read_bytes() == bag.read_bytes()
    assert "exists" in refusal("run", rig, "--input", audio, "--mcap", bag)
    assert read(bag).keys() == topics.keys()


def test_a_killed_daemon_leaves_a_readable_file_stamped_with_capture_time(scene, tmp_path):
    audio = save_audio(tmp_path, np.zeros((8, 16_000 * 120), np.float32), subtype="PCM_U8")
    bag = tmp_path / "run.mcap"

    def flushed():
        with suppress(Exception):  # it may be read in the middle of a write
            return len(logged(read(bag, indexed=False))) > 15

    with Daemon("run", scene[0], "--input", audio, "--real-time", "--mcap", bag) as daemon:
        daemon.until(lambda step: step["t"] > 1.2)
        eventually(flushed)
    topics = read(bag, indexed=False)
    assert logged(topics)[:16] == daemon.lines[:16]
    assert topics["/hearwhere/directions"][0][0] == pytest.approx(daemon.lines[0]["time"], abs=1e-5)


def test_exported_runs_and_clips_follow_each_other_in_time(tmp_path):
    steps = [line(1, source(), faults={"a\0b": {"0": "dead"}}), line(100), line(1), clip("a.wav")]
    command("edge-localize", "export", save_log(tmp_path, steps), "--out", tmp_path / "all.mcap")
    topics = read(tmp_path / "all.mcap")
    assert logged(topics) == steps
    assert [time for time, _ in topics["/hearwhere/json"]] == [0.064, 6.4, 7.464, 9.464]
    assert topics["/diagnostics"][0][1].status[1].level == 1


def test_a_folder_gets_a_whole_file_for_each_hour_and_each_run(tmp_path):
    context = Context(build_rig(TABLES), False, None)
    for steps in ([line(1), line(56_000), line(57_000)], [line(2)], []):
        feed(output := Mcap(str(tmp_path), context), steps)
        output.close()
    files = [read(path) for path in sorted(tmp_path.iterdir())]
    assert [logged(topics) for topics in files] == [
        [line(1), line(56_000)],
        [line(57_000)],
        [line(2)],
    ]
    assert all(topics["/tf_static"] for topics in files)


def test_a_folder_that_comes_back_is_written_again(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    (folder := tmp_path / "bags").mkdir()
    feed(output := Mcap(str(folder), Context(build_rig(TABLES), True, None)), [line(1)])
    folder.rename(tmp_path / "away")
    feed(output, [line(57_000), line(57_001)])
    eventually(lambda: output.failing)
    folder.mkdir()
    feed(output, [line(59_000)])
    eventually(lambda: not output.failing)
    output.close()
    assert [logged(read(path)) for path in folder.iterdir()] == [[line(59_000)]]
    assert caplog.text.count("Cannot write") == 1


def test_a_full_disk_ends_a_replay_with_one_message(scene, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    words = "run", scene[0], "--input", scene[1], "--quiet", "--mcap"
    lines(*words, tmp_path / "roomy.mcap")  # fills the caches, which would not fit either
    assert "too large" in refusal(*words, tmp_path / "run.mcap", status=1, preexec_fn=small_disk)


def test_without_the_extra_there_is_one_message(tmp_path):
    script = (
        "import sys; sys.modules['rosbags'] = None; import hearwhere.edge.cli.main as m; m.main()"
    )
    words = "export", save_log(tmp_path, [line(1)]), "--out", tmp_path / "out.mcap"
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.endswith("Install hearwhere[mcap].\n")


def test_a_folder_on_a_full_disk_gathers_no_stubs_and_is_back_within_two_seconds(tmp_path):
    output = Mcap(str(tmp_path), Context(build_rig(TABLES), True, None))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    output._spool.close()  # deliver by hand, so that the disk is full for nothing else

    def deliver(step):
        output._add(json.dumps(line(step)).encode())

    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        failed = []
        for step in range(1, 100):
            try:
                deliver(step)
            except OSError:
                failed.append(step)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failed == list(range(failed[0], 100)) and len(list(tmp_path.iterdir())) == 1
    (torn,) = tmp_path.iterdir()
    deliver(130)
    output.close()
    assert [logged(read(path)) for path in tmp_path.iterdir() if path != torn] == [[line(130)]]
