"""The socket: lines out to many clients, poses in, and clients that misbehave."""

import json
import re
import socket
import stat
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import jsonschema
import pytest
from commands import command, lines, refusal
from daemons import Daemon, looping_talker, shared_clock
from hypothesis import given, settings
from hypothesis import strategies as st
from physics import LINE, SQUARE, angular_distance, at, record, save_audio, save_rig, syllables

from hearwhere.edge.client import Client
from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.stream import Stream
from hearwhere.edge.rig.load import build_rig

RIG = {"array": [{**LINE, "device": "mic"}]}
POSE = b'{"x": 1, "y": 2, "yaw_deg": 3}\n'


@pytest.fixture
def served(plug_in, tmp_path):
    plug_in(looping_talker(RIG), extra=shared_clock())
    with Daemon("run", save_rig(tmp_path, RIG), "--socket", tmp_path / "s") as daemon:
        daemon.until(lambda line: line["sources"])
        yield daemon


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


def resident_kb(daemon):
    return int(
        re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]
    )


def test_a_client_gets_the_lines_and_its_poses_turn_them(served, tmp_path):
    assert stat.S_IMODE((tmp_path / "s").stat().st_mode) == 0o660
    with Client(tmp_path / "s") as client:
        client.send_pose(1, 2, 90)
        line = next(line for line in client if "pose" in line)
        assert line == served.until(lambda other: other["t"] == line["t"])
        assert line["pose"] == {"x": 1, "y": 2, "yaw_deg": 90}
        assert angular_distance(line["sources"][0]["azimuth_deg"], 125) < 4
        served.stop()
        with pytest.raises(HearwhereError, match="hung up"):
            list(client)
    assert not (tmp_path / "s").exists()


def test_fifty_clients_half_stalled_and_some_flooding_cost_no_audio(served, tmp_path):
    def flood(connection):
        with suppress(OSError):
            while True:
                connection.sendall(POSE * 1000)
                time.sleep(0.001)

    with ExitStack() as stack:
        stalled = [stack.enter_context(connect(tmp_path / "s")) for _ in range(25)]
        readers = [stack.enter_context(Client(tmp_path / "s")) for _ in range(25)]
        for connection in stalled[:3]:
            threading.Thread(target=flood, args=[connection], daemon=True).start()
        connect(tmp_path / "s").close()  # one that vanishes
        rounds = zip(*readers, strict=True)
        # By then the first check of the wiring has taken its memory.
        first = [next(rounds) for _ in range(140)][-1]
        before, last = resident_kb(served), [next(rounds) for _ in range(100)][-1]
        assert resident_kb(served) < before + 1000
        for early, late in zip(first, last, strict=True):
            assert late["t"] - early["t"] == pytest.approx(6.4)
            assert late["health"]["dropped_s"] == 0
        # The stalled were owed little, and whole lines only.
        owed = stalled[-1].recv(1 << 20).splitlines()
        assert 10 < len([json.loads(text) for text in owed]) < 130
        for connection in stalled:
            connection.shutdown(socket.SHUT_RDWR)


def exchange(folder, data):
    """The poses that `data` gives, and the reply."""
    poses = []
    context = Context(build_rig(RIG), True, lambda *pose: poses.append(pose[1:]))
    stream = Stream(str(folder / "s"), context)
    with connect(folder / "s") as connection:
        connection.sendall(data)
        stream.receive()
        stream.receive()
        stream.close()
        return poses, connection.recv(9999).decode()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"POST / HTTP/1.1\r\n\r\n" + POSE, "not a pose"),
        (b'{"x": 1, "y": 2, "yaw": 3}\n', "yaw_deg"),
        (b'{"x": "1", "y": 2, "yaw_deg": 3}\n', "not a pose"),
        (b'{"x": NaN, "y": 2, "yaw_deg": 3}\n', "not a pose"),
        (b'{"x": 1e300, "y": 2, "yaw_deg": 3}\n', "metres"),
        (b'{"time": 12.5, "x": 1, "y": 2, "yaw_deg": 3}\n', "Unix time"),
        (b"[" * 50_000, "over 1024 bytes"),
    ],
)
def test_bad_input_gets_its_cause_and_no_effect(tmp_path, data, words):
    poses, reply = exchange(tmp_path, data)
    assert poses == [] and words in json.loads(reply)["error"]


def test_a_client_that_only_sends_learns_that_it_was_refused(tmp_path, caplog):
    stream = Stream(str(tmp_path / "s"), Context(build_rig(RIG), True, lambda *pose: None))
    with closing(stream), Client(tmp_path / "s") as client:
        stream.receive()
        for _ in range(1000):
            stream.write(None, b" " * 300 + b"\n")
        client.send_pose(float("nan"), 0, 0)
        stream.receive()
        with pytest.raises(HearwhereError, match="hung up"):
            client.send_pose(0, 0, 0)
    assert "sent a bad pose" in caplog.text


@given(st.binary(max_size=40), st.integers(0, len(POSE)), st.integers(0, 9))
@settings(derandomize=True, deadline=None, max_examples=150)
def test_a_damaged_pose_is_either_a_pose_or_refused(tmp_path_factory, noise, start, length):
    data = b"\r\n" + POSE + POSE[:start] + noise + POSE[start + length :] + b"\n"
    poses, reply = exchange(tmp_path_factory.getbasetemp(), data)
    assert poses[0] == (1, 2, 3) and (reply == "" or "error" in json.loads(reply))


def test_tcp_listens_on_loopback_only(plug_in, tmp_path):
    plug_in(looping_talker(RIG))
    rig = save_rig(tmp_path, RIG)
    assert "ssh -L" in refusal("run", rig, "--socket", "0.0.0.0:9000")
    with Daemon("run", rig, "--socket", 0) as daemon:
        port = int(re.search(r"port (\d+)", daemon.process.stderr.readline())[1])
        assert f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
        assert "in use" in refusal("run", rig, "--socket", port)
        with Client(port) as client, pytest.raises(InputError, match="Unix time"):
            client.send_pose(0, 0, 0, time=5)
            list(client)


def test_a_socket_replaces_only_a_dead_one(served, tmp_path):
    rig = tmp_path / "rig.toml"
    assert "in use" in refusal("run", rig, "--socket", tmp_path / "s")
    assert "in use" in refusal("run", rig, "--socket", rig) and rig.is_file()
    served.process.kill()
    served.process.wait()
    assert lines("run", rig, "--socket", tmp_path / "s", "--duration", 0.1)


def test_lines_follow_the_schema_and_it_names_every_key(served, tmp_path):
    schema = json.loads(command("edge-localize", "schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    source = schema["properties"]["sources"]["items"]
    for part in (schema, source, schema["properties"]["health"]):
        part["additionalProperties"] = False
    tables = {"array": [{**SQUARE, "position": [0, y, 0.5]} for y in (-1, 1)]}
    audio = record(tables, (syllables(2), at(20, z=1.5)))
    audio[1] = 0
    rig, clip = save_rig(tmp_path, tables, "two.toml"), save_audio(tmp_path, audio)
    (tmp_path / "poses.csv").write_text("t,x,y,yaw_deg\n0,1,2,3\n")
    found = lines("run", rig, "--input", clip, "--poses", tmp_path / "poses.csv")
    found += [*lines("locate", rig, clip), *served.lines]
    for line in found:
        jsonschema.validate(line, schema)
    assert {key for line in found for key in line} == set(schema["properties"])


def test_an_output_that_is_off_is_not_imported(tmp_path):
    clip, rig = save_audio(tmp_path, looping_talker(RIG)), save_rig(tmp_path, RIG)
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
        "from hearwhere.edge.cli.main import main; main()"
    )
    words = [sys.executable, "-c", code, "run", rig, "--input", clip]
    modules = subprocess.run(words, capture_output=True, text=True, check=True).stderr.split()
    outputs = {name.split(".")[3] for name in modules if name.startswith("hearwhere.edge.outputs.")}
    assert outputs == {"base", "lines", "registry", "spool", "stdout"}
    assert not {"matplotlib", "h11", "rosbags", "mcap", "jinja2", "tomlkit"} & set(modules)
