"""Lines as ROS 2 messages, checked against the real definitions, and the node around them."""

import contextlib
import importlib
import math
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace as Namespace
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import command, refusal
from daemons import Daemon, eventually, looping_talker
from fakeros import FakeRos
from hypothesis import example, given, settings
from hypothesis import strategies as st
from physics import LINE, SQUARE, angular_distance, at, save_audio, save_rig
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore
from sample_logs import HEALTH, line, source
from scipy.spatial.transform import Rotation

from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.ros.bridge import Bridge
from hearwhere.edge.ros.topics import TYPES, Translator, array_frames

RIG = build_rig({"array": [LINE | {"name": "front", "position": [0.2, 0, 0.5]}]})
POSE = {"x": 1.0, "y": 2.0, "yaw_deg": 90.0}
NOW = 1.8e9 + 0.25
PYTHON_TYPES = {"string": str, "bool": bool, "byte": bytes, "float32": float, "float64": float}


def translate(step, translator=None, time=NOW):
    return dict((translator or Translator(RIG)).messages(step, "text", time))


def rotation(quaternion):
    return Rotation.from_quat([quaternion[key] for key in "xyzw"])


def heading(pose):
    x, y, _ = rotation(pose["orientation"]).apply([1, 0, 0])
    return math.degrees(math.atan2(y, x))


def check(value, kind, detail, store):
    """As strict as the classes that ROS generates."""
    if kind == Nodetype.BASE:
        assert type(value) is PYTHON_TYPES.get(detail[0], int), (value, detail)
    elif kind == Nodetype.NAME:
        members = dict(store.fielddefs[detail][1])
        for name, member in value.items():
            check(member, *members[name], store)
    else:
        assert type(value) is list and (kind == Nodetype.SEQUENCE or len(value) == detail[1])
        for item in value:
            check(item, *detail[0], store)


def every_message():
    translator = Translator(RIG)
    yield from translator.latched(NOW)
    placed = [source(n, 10 * n, [1, 2, n], covariance=[[1, 0], [0, 1]]) for n in range(1, 5)]
    faults, health = {"front": {"1": "dead"}}, HEALTH | {"lost_devices": ["hw:1"]}
    for step in (
        line(1, *placed, pose=POSE, speaker=2),
        line(2, source(mirror_deg=9), faults=faults, health=health),
    ):
        yield from translator.odometry(step, NOW)
        yield from translator.messages(step, "text", NOW)
    yield translator.absence("gone", NOW)


@pytest.mark.parametrize("release", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY])
def test_every_topic_fits_its_real_definition(release):
    store, messages = get_typestore(release), list(every_message())
    for topic, fields in messages:
        check(fields, Nodetype.NAME, TYPES[topic], store)
    assert {topic for topic, _ in messages} == set(TYPES)


def test_directions_are_the_robots_own_and_positions_are_in_the_fixed_frame():
    talker = source(3, 120.0, [0.0, 3.7, 1.5], elevation_deg=30.0)
    found = translate(line(1, talker, source(5, active=False), pose=POSE))
    directions, best = found["hearwhere/directions"], found["hearwhere/best"]
    assert directions["header"] == {
        "stamp": {"sec": 1_800_000_000, "nanosec": 250_000_000},
        "frame_id": "base_link",
    }
    (pose,) = directions["poses"]
    assert np.allclose(rotation(pose["orientation"]).apply([1, 0, 0]), at(30, 0.75**0.5, 0.5))
    assert (
        best["header"]["frame_id"] == found["hearwhere/positions"]["header"]["frame_id"] == "odom"
    )
    assert best["pose"]["pose"]["position"] == {"x": 0.0, "y": 3.7, "z": 1.5}
    covariance = np.reshape(best["pose"]["covariance"], (6, 6))
    assert np.allclose(covariance[:3, :3], [[0.04, 0.01, 0], [0.01, 0.02, 0], [0, 0, 0.7**2 / 12]])
    assert np.linalg.eigvalsh(covariance).min() > 0
    assert translate(line(1, talker))["hearwhere/best"]["header"]["frame_id"] == "base_link"


def test_a_track_keeps_its_topic_and_what_has_gone_is_erased():
    translator = Translator(None)
    first, second, third = (source(n, 0.0, [n, 0, 0]) for n in (1, 2, 3))
    translate(line(1, first, second), translator)
    found = translate(line(2, third, second), translator)
    xs = [found[f"hearwhere/track_{n}"]["pose"]["pose"]["position"]["x"] for n in (0, 1)]
    assert xs == [3, 2]
    (eraser,) = translate(line(3), translator)["hearwhere/markers"]["markers"]
    assert (
        eraser["action"]
        == get_typestore(Stores.ROS2_HUMBLE).types["visualization_msgs/msg/Marker"].DELETEALL
    )
    assert "hearwhere/markers" not in translate(line(4), translator)


def test_the_ellipse_holds_95_percent_and_the_arrow_starts_at_the_robot():
    talker = source(3, 120.0, [0.0, 3.7, 1.5])
    drawn = {
        m["ns"]: m for m in translate(line(1, talker, pose=POSE))["hearwhere/markers"]["markers"]
    }
    errors = np.random.default_rng(0).multivariate_normal([0, 0], talker["covariance"], 20_000)
    ellipse = drawn["ellipse"]
    local = errors @ rotation(ellipse["pose"]["orientation"]).as_matrix()[:2, :2]
    inside = ((2 * local / [ellipse["scale"]["x"], ellipse["scale"]["y"]]) ** 2).sum(axis=1) < 1
    assert inside.mean() == pytest.approx(0.95, abs=0.005)
    assert drawn["bearing"]["pose"]["position"] == {"x": 1.0, "y": 2.0, "z": 0.0}
    assert (
        angular_distance(heading(drawn["bearing"]["pose"]), 120) < 1e-6
        and drawn["id"]["text"] == "3"
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(-180, 180), st.integers(-180, 180), st.integers(-180, 180))
@example(30, 90, 50)
@example(0, -90, 180)
def test_an_arrays_frame_puts_its_microphones_where_the_rig_does(yaw, pitch, roll):
    angles = {"yaw_deg": yaw, "pitch_deg": pitch, "roll_deg": roll}
    rig = build_rig({"array": [SQUARE | angles | {"position": [1, 2, 3]}]})
    (frame,) = dict(Translator(rig).latched(NOW))["/tf_static"]["transforms"]
    turn, shift = rotation(frame["transform"]["rotation"]), frame["transform"]["translation"]
    assert np.allclose(turn.apply(SQUARE["mics"]) + [shift[key] for key in "xyz"], rig.mics)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("a_ /1é\0", max_size=3), unique=True, max_size=6))
def test_any_names_give_distinct_and_plain_frames(names):
    frames = array_frames(names)
    assert len(set(frames)) == len(names)
    assert all(re.fullmatch("hearwhere_[a-z0-9_]*", frame) for frame in frames)


def test_diagnostics_come_each_second_and_at_once_on_a_change():
    translator = Translator(RIG)

    def levels(time, faults=None, **health):
        found = translate(line(1, health=HEALTH | health, faults=faults), translator, time)
        return [ord(status["level"]) for status in found.get("/diagnostics", {}).get("status", [])]

    assert levels(0.0, overruns=3) == [0, 0]  # from before we came
    assert levels(0.5, overruns=3) == []
    assert levels(1.0, overruns=3) == [0, 0]
    assert levels(1.1, {"front": {"1": "dead"}}, overruns=3) == [0, 1]
    assert levels(1.2, overruns=4) == [1, 0]
    assert levels(7.0, overruns=4) == [0, 0]
    assert levels(7.1, overruns=4, lost_devices=["hw:1"]) == [2, 0]
    assert levels(7.2, overruns=4) == [0, 0]
    assert levels(7.3, overruns=4, stale_poses=True) == [1, 0]


def odometry(yaw_deg, x=1.0, age_s=0.0, frame="odom", child="base_link"):
    """Of a robot on a ramp, so that the quaternion is more than a yaw."""
    turn = Rotation.from_euler("ZYX", [yaw_deg, 10, 5], degrees=True).as_quat()
    sec, nanosec = divmod(time.time_ns() - int(age_s * 1e9), 10**9)
    orientation = Namespace(**dict(zip("xyzw", turn, strict=True)))
    return Namespace(
        header=Namespace(stamp=Namespace(sec=sec, nanosec=nanosec), frame_id=frame),
        child_frame_id=child,
        pose=Namespace(pose=Namespace(position=Namespace(x=x, y=2.0), orientation=orientation)),
    )


def test_odometry_that_the_daemon_would_refuse_is_left_out_and_said_once(tmp_path):
    warnings = []
    bridge = Bridge(str(tmp_path / "socket"), Translator(None), lambda *_: None, warnings.append)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "socket"))
        server.listen()
        (thread := threading.Thread(target=bridge.run, daemon=True)).start()
        with server.accept()[0] as connection:
            connection.setblocking(False)

            def sent():
                for bad in (odometry(0, x=7, age_s=1000), odometry(0, x=math.nan)):
                    bridge.take_odometry(bad)
                bridge.take_odometry(odometry(0, x=5, child="base_footprint"))
                with contextlib.suppress(BlockingIOError):
                    return connection.recv(4096)

            assert set(re.findall(rb'"x":([^,]*)', eventually(sent))) == {b"5.0"}
            sent()
            bridge.close()
            thread.join(60)
    assert not thread.is_alive() and len(warnings) == 3 and "-1000." in warnings[0]


def node_under(ros, monkeypatch):
    for name, module in ros.modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    node = importlib.import_module("hearwhere.edge.ros.node")
    del sys.modules[node.__name__]
    return node


def test_the_node_outlives_the_daemon_and_passes_odometry_to_it(tmp_path, monkeypatch):
    tables = {"array": [SQUARE]}
    rig, address = save_rig(tmp_path, tables), str(tmp_path / "socket")
    audio = save_audio(tmp_path, np.tile(looping_talker(tables), 60), subtype="PCM_16")
    ros = FakeRos(socket=address, rig=str(rig))
    node = node_under(ros, monkeypatch)
    ending = queue.SimpleQueue()
    (thread := threading.Thread(target=node.run_node, args=[ending], daemon=True)).start()

    def is_down(diagnostics):
        return diagnostics["status"][0]["level"] == b"\x02"

    def in_the_map(markers):
        ros.subscriptions["odom"](odometry(90, frame="map"))
        return markers["markers"][-1]["header"]["frame_id"] == "map"

    try:
        assert len(ros.until("/tf_static")["transforms"]) == 1 and "/tf_static" in ros.latched
        assert "Cannot connect" in ros.until("/diagnostics", is_down)["status"][0]["message"]
        with Daemon("run", rig, "--input", audio, "--real-time", "--socket", address) as daemon:
            drawn = ros.until("hearwhere/markers", in_the_map)["markers"]
            arrow = next(marker for marker in drawn if marker.get("ns") == "bearing")
            assert angular_distance(heading(arrow["pose"]), 125) < 4
            stamp = arrow["header"]["stamp"]
            heard = daemon.until(
                lambda step: step["time"] > stamp["sec"] + stamp["nanosec"] / 1e9 - 1e-5
            )
            assert heard["time"] == pytest.approx(stamp["sec"] + stamp["nanosec"] / 1e9, abs=1e-5)
            assert heard["pose"] == POSE
            daemon.stop()
        ros.until("/diagnostics", is_down)
    finally:
        ending.put(None)
        thread.join(60)
    assert not thread.is_alive() and ros.down.is_set()

    launch = ElementTree.parse(command("edge-ros", "--launch-file").stdout.strip())
    defaults = {arg.get("name"): arg.get("default") for arg in launch.iter("arg")}
    assert {p.get("name"): defaults[p.get("name")] for p in launch.iter("param")} == node.PARAMETERS


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_node_ends_quietly_on_a_signal(tmp_path, number):
    script = (
        "import sys, fakeros; ros = fakeros.FakeRos(socket=sys.argv.pop()); "
        "sys.modules |= ros.modules; import atexit; "
        "atexit.register(lambda: print(ros.down.is_set())); "
        "from hearwhere.edge.cli.ros import main; main()"
    )
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address := str(tmp_path / "socket"))
        server.listen()
        server.settimeout(120)
        node = subprocess.Popen(
            [sys.executable, "-c", script, address],
            cwd=Path(__file__).parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even under nohup
        )
        with server.accept()[0]:
            node.send_signal(number)
            assert (node.communicate(timeout=120)[0], node.returncode) == ("True\n", 0)


def test_the_node_imports_neither_numba_nor_numpy():
    script = (
        "import sys, fakeros; sys.modules |= fakeros.FakeRos().modules; "
        "import hearwhere.edge.cli.ros, hearwhere.edge.ros.node; "
        "assert 'numpy' not in sys.modules; "
        "import hearwhere.edge.rig.load; assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)


def test_without_ros_there_is_one_message(tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ImportError('No module named rclpy._rclpy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "setup.bash" in refusal("--ros-args", "-p", "rig:=x", name="edge-ros", status=1)


def test_arguments_that_ros_refuses_give_one_message(monkeypatch):
    def init(**options):  # in Humble's words
        raise RuntimeError("Couldn't parse parameter override rule: '-p oops', at /rcl/args.c:343")

    ros = FakeRos()
    ros.modules["rclpy"].init = init
    with pytest.raises(InputError, match=r"'-p oops'\. Check what follows --ros-args"):
        node_under(ros, monkeypatch).run_node(queue.SimpleQueue())


def test_the_docs_name_every_topic_with_its_type():
    rows = (Path(__file__).parent.parent / "docs/ros.md").read_text().splitlines()
    for topic, name in TYPES.items():
        topic = re.sub(r"\d", "N", topic)
        assert any(f"| `{topic}`" in row and name.replace("/msg", "") in row for row in rows), topic
