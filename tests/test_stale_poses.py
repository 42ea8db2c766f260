"""Odometry that stops, in each way that poses come."""

import socket

import numpy as np
from commands import lines
from physics import LINE, save_audio, save_rig

from hearwhere.edge.api import Health, Hearing
from hearwhere.edge.daemon.systemd import Notifier

RIG = {"array": [LINE]}
HISS = np.random.default_rng(0).normal(0, 0.001, (4, 5 * 16000))
POSE_TIMES = (0.5, 0.75, 1.0, 4.0, 4.5)


def stale_span(times_and_flags):
    stale = [t for t, flag in times_and_flags if flag]
    return stale[0], stale[-1], len(stale)


def test_poses_are_stale_from_one_and_a_half_seconds_after_the_last_until_the_next(tmp_path):
    rig, poses, take = save_rig(tmp_path, RIG), tmp_path / "poses.csv", tmp_path / "take.wav"
    hearing, steps = Hearing(rig), []
    for start in range(0, HISS.shape[1], 4000):
        if start / 16000 + 0.25 in POSE_TIMES:
            hearing.add_pose(start / 16000 + 0.25, 0, 0, 0)
        steps += hearing.feed(HISS[:, start : start + 4000].T)
    expected = 2.56, 3.968, 23  # every step that ends between 2.5 and 4 s
    assert stale_span((step.t, step.health.stale_poses) for step in steps) == expected

    poses.write_text("t,x,y,yaw_deg\n" + "".join(f"{t},0,0,0\n" for t in POSE_TIMES))
    clip = save_audio(tmp_path, HISS)
    from_file = lines("run", rig, "--input", clip, "--poses", poses, "--record", take)
    assert stale_span((line["t"], line["health"]["stale_poses"]) for line in from_file) == expected
    replayed = Hearing(rig).replay(take)
    assert stale_span((step.t, step.health.stale_poses) for step in replayed) == expected


def test_a_rig_without_poses_has_no_stale_ones(tmp_path):
    steps = Hearing(save_rig(tmp_path, RIG)).feed(HISS.T)
    assert not any(step.health.stale_poses for step in steps)


def test_systemd_is_told():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        notifier = Notifier("@" + systemd.getsockname()[1:].decode())
        notifier.stepped(2.0, Health(stale_poses=True))
        notifier.close()
        assert systemd.recv(999).endswith(b"STATUS=Listening; poses have stopped")
