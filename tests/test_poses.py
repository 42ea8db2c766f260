import math

import pytest

from hearwhere.edge.capture.pose_file import read_poses
from hearwhere.edge.fusion.pose import wrapped
from hearwhere.edge.tracking.poses import PoseTrack


def track(*rows):
    poses = PoseTrack()
    for row in rows:
        poses.add(*row)
    return poses


def test_yaw_is_interpolated_the_short_way_round():
    pose = track((1, 2, 0, -170), (0, 0, 0, 170)).at(0.75)
    assert (pose.x, math.degrees(wrapped(pose.yaw)), pose.yaw_std) == pytest.approx((1.5, -175, 0))


def test_a_late_pose_is_bridged_briefly_and_then_doubted():
    poses = track((0, 0, 0, 0), (0.1, 0.05, 0, 3))
    soon, late = poses.at(0.2), poses.at(3)
    assert (soon.x, math.degrees(soon.yaw), soon.yaw_std) == pytest.approx((0.1, 6, 0))
    assert late.x == pytest.approx(0.3) and math.degrees(late.yaw_std) > 30


def test_a_gap_in_which_the_rig_moved_is_named_and_doubted(tmp_path, caplog):
    (tmp_path / "poses.csv").write_text("t,x,y,yaw_deg\n0,0,0,0\n1,0,0,0\n6,1,0,80\n7,1,0,80\n")
    poses = track(*read_poses(tmp_path / "poses.csv", 7))
    assert "t = 1 to 6 s" in caplog.text
    assert poses.at(0.5).yaw_std == 0 and math.degrees(poses.at(3.5).yaw_std) == pytest.approx(40)
