"""Headings in the wrong unit or sense are named, and no honest drive is refused."""

import socket
import time

import numpy as np
import orjson
import pytest
from physics import LINE

from hearwhere.edge.api import Hearing, InputError
from hearwhere.edge.capture.headings import HeadingWatch, check_headings
from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.stream import Stream
from hearwhere.edge.rig.load import build_rig

RIG = build_rig({"array": [LINE]})
T = np.arange(0, 20, 0.1)


def drive(speed, turn_rate, sideways=0.0, start=0.0):
    """The places and headings, in radians, of a base with these velocities in its own frame."""
    yaw = start + np.cumsum(turn_rate + 0 * T) * 0.1
    midway = yaw - turn_rate * 0.05
    return np.cumsum((speed + 1j * sideways) * np.exp(1j * midway)) * 0.1, yaw


def wrapped(yaw):
    return np.angle(np.exp(1j * yaw))


def rows(path, yaw, decimals=4):
    return [tuple(row) for row in np.c_[T, path.real, path.imag, yaw].round(decimals).tolist()]


def wander(rng, scale):
    """A smooth random signal, which is zero for half of the time in some draws."""
    signal = np.interp(T, np.linspace(0, 20, knots := rng.integers(2, 9)), rng.normal(size=knots))
    return scale * signal * ((signal > 0) | (rng.random() < 0.5))


def honest(rng):
    """Still, reversing or holonomic, with headings that drift by anything from nothing up."""
    speed, sideways = (wander(rng, 0.5) * (rng.random() < 0.7) for _ in range(2))
    turn_rate = wander(rng, rng.choice([0, 0.001, 0.005, 0.1, 0.6]))
    path, yaw = drive(speed, turn_rate, sideways, rng.choice([0, 0.03, 2]) * rng.normal())
    noise = rng.choice([0, 0.002, 0.01]) * rng.normal(size=(3, len(T)))
    yaw_deg = np.degrees(wrapped(yaw + noise[2]))
    return rows(path + noise[0] + 1j * noise[1], yaw_deg, rng.choice([3, 4, 12]))


DRIVES = {
    "circle": drive(0.4, 0.3),
    "eight": drive(0.5, 0.7 * np.sign(10 - T)),
    "corner": drive(0.3 * (abs(T - 10) > 1), 0.6 * (abs(T - 10) <= 1)),
    "to and fro": drive(0.4 * np.sign(10 - T), 0.1),
    "straight": drive(0.3, 0, start=0.71),
    "spin": drive(0, 0.5),
    "quarter turn": drive(0, np.pi / 2 / 20),
    "parked": drive(0, 0, start=np.pi / 6),
}


@pytest.mark.parametrize("name", DRIVES)
def test_radians_in_a_file_are_refused_and_degrees_are_not(tmp_path, name):
    (path, yaw), file = DRIVES[name], tmp_path / "poses.csv"
    np.savetxt(file, rows(path, np.degrees(yaw)), "%.4f", ",", header="t,x,y,yaw_deg")
    assert len(read_poses(file, 20)) == len(T)
    np.savetxt(file, rows(path, wrapped(yaw)), "%.4f", ",", header="t,x,y,yaw_deg")
    with pytest.raises(InputError, match=r"poses\.csv: yaw_deg .*radians.*Give degrees"):
        read_poses(file, 20)


@pytest.mark.parametrize("north_deg", [0, 90])
@pytest.mark.parametrize("name", ["circle", "eight"])
def test_headings_that_run_clockwise_are_refused(name, north_deg):
    path, yaw = DRIVES[name]
    with pytest.raises(InputError, match=r"contradicts the path.*clockwise"):
        check_headings(rows(path, (north_deg - np.degrees(yaw)) % 360))


@pytest.mark.parametrize(
    ("path", "yaw"),
    [
        drive(-0.4, 0.3),
        drive(0, 0, sideways=0.3),
        drive(0, 0.3, sideways=-0.3),  # circling a talker while facing them
        (DRIVES["circle"][0], 0 * T),
        (DRIVES["circle"][0], 0 * T + np.radians(2)),
        (0.3 * T + 0j, 0.5 * T),  # spinning along a straight line
        (DRIVES["eight"][0], DRIVES["eight"][1] + np.pi / 2),  # mounted sideways
    ],
)
def test_a_base_may_reverse_and_slide(path, yaw):
    poses = rows(path, np.degrees(yaw))
    check_headings(poses)
    watch = HeadingWatch()
    for pose in poses:
        watch.add(*pose)


def test_random_honest_drives_pass():
    rng = np.random.default_rng(0)
    for _ in range(300):
        check_headings(honest(rng))


def test_live_radians_are_refused_through_the_api_and_the_socket(tmp_path, caplog):
    poses, hearing = rows(*DRIVES["circle"])[:60], Hearing(RIG)
    with pytest.raises(InputError, match="radians"):
        for pose in poses:
            hearing.add_pose(*pose)
    stream = Stream(str(tmp_path / "s"), Context(RIG, True, lambda *pose: None))
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(5)
        client.connect(str(tmp_path / "s"))
        began = time.time() - 6
        for t, x, y, yaw in poses:
            client.sendall(
                orjson.dumps({"time": began + t, "x": x, "y": y, "yaw_deg": yaw}) + b"\n"
            )
        for _ in range(3):
            stream.receive()
        assert b"radians" in client.recv(999) and "radians" in caplog.text
    stream.close()
