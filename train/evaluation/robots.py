"""Scenes of a robot that is low, turns or drives."""

import functools
from dataclasses import replace

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.train.evaluation.people import RT60S
from hearwhere.train.evaluation.stage import Path3, Stage, around
from hearwhere.train.evaluation.suite import Family, Material, Tables, Take

_POSE_RATE_HZ = 20
_WEAVE_S = 15.0


def _line(x: float, y: float, yaw_deg: float, height_m: float = 0.5) -> Tables:
    return {"ula": {"count": 4, "spacing": 0.05}, "position": [x, y, height_m], "yaw_deg": yaw_deg}


_ONE: Tables = {"array": [_line(0, 0, 0)]}
_LOW = {
    "right angles": {"array": [_line(0.283, 0, 0), _line(0, 0.283, 90)]},
    "side by side": {"array": [_line(0, -0.2, 0), _line(0, 0.2, 0)]},
    "alone": _ONE,
}


def robot_families(material: Material) -> list[Family]:
    """Lines of four microphones at 5 cm, half a metre high, among people who stand."""
    families = []
    for name, tables in _LOW.items():
        boards = {
            "array": [{**array, "device": f"usb{n}"} for n, array in enumerate(tables["array"])]
        }
        sets = (
            {"boards": ("take", boards), "one clock": ("take", tables)}
            if tables is not _ONE
            else {"": ("take", tables)}
        )
        families.append(Family(f"low {name}", 36, functools.partial(_low, material, tables), sets))
    poses = {variant: (variant, _ONE) for variant in ("exact", "drifting", "sparse")}
    families.append(Family("weave", 9, functools.partial(_weave, material), poses))
    return [*families, Family("turn", 9, functools.partial(_turn, material), poses)]


def _low(
    material: Material, tables: Tables, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage = Stage(rng, material, tables, RT60S[index % len(RT60S)], 3.0)
    place = around(10 * index + rng.uniform(0, 10), rng.uniform(1, 3), rng.uniform(1.4, 1.75))
    stage.add("talker", stage.speech((0, 3)), place)
    take = stage.take()
    return {"take": replace(take, labels=[replace(take.labels[0], start=None, end=None)])}


def _weave(material: Material, rng: np.random.Generator, index: int) -> dict[str, Take]:
    """Three metres forward, swinging 30 cm to each side and facing the way it goes."""
    waves = rng.uniform(1.5, 2.5)

    def pose(time: float) -> Floats:
        phase = 2 * np.pi * waves * time / _WEAVE_S
        slope = 0.3 * np.cos(phase) * 2 * np.pi * waves / 3
        return np.array(
            [3 * time / _WEAVE_S - 1.5, 0.3 * np.sin(phase), np.degrees(np.arctan(slope))]
        )

    place = np.array(
        [rng.uniform(-0.5, 0.5), rng.choice([-1, 1]) * rng.uniform(1.2, 2), rng.uniform(1.4, 1.75)]
    )
    return _moving(material, rng, index, pose, place, _WEAVE_S, positions=True)


def _turn(material: Material, rng: np.random.Generator, index: int) -> dict[str, Take]:
    """On the spot at 30 degrees a second, from the first second on."""
    place = around(rng.uniform(0, 360), rng.uniform(1.5, 3), rng.uniform(1.4, 1.75))
    return _moving(
        material, rng, index, lambda t: np.array([0, 0, 30 * max(t - 1, 0)]), place, 9.0, False
    )


def _moving(
    material: Material,
    rng: np.random.Generator,
    index: int,
    pose: Path3,
    place: Floats,
    seconds: float,
    positions: bool,
) -> dict[str, Take]:
    stage = Stage(rng, material, _ONE, RT60S[index % len(RT60S)], seconds, pose)
    stage.add("talker", stage.speech((0, seconds)), place)
    exact = sampled_poses(pose, seconds)
    take = stage.take(positions, exact)
    return {
        "exact": take,
        "drifting": replace(take, poses=drifted(rng, exact)),
        "sparse": replace(take, poses=exact[:: _POSE_RATE_HZ // 2]),
    }


def sampled_poses(pose: Path3, seconds: float) -> Floats:
    """Rows of t, x, y and yaw_deg, as exact odometry would give them."""
    times = np.arange(0, seconds + 0.1, 1 / _POSE_RATE_HZ)
    return np.column_stack([times, [pose(time) for time in times]])


def drifted(rng: np.random.Generator, poses: Floats) -> Floats:
    """Odometry that errs by 2% in distance and in turning, and by 0.2 degrees a second."""
    steps = np.diff(poses, axis=0)
    yaw_errors = np.cumsum(rng.normal(0, 0.02) * steps[:, 3] + rng.normal(0, 0.2) * steps[:, 0])
    moves = (
        (steps[:, 1] + 1j * steps[:, 2]) * rng.normal(1, 0.02) * np.exp(1j * np.radians(yaw_errors))
    )
    wrong = poses.copy()
    wrong[1:, 1:3] = poses[0, 1:3] + np.cumsum(np.column_stack([moves.real, moves.imag]), axis=0)
    wrong[1:, 3] += yaw_errors
    return wrong
