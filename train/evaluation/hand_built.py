"""Scenes of rigs as people build them: measured with a tape, on USB boards, with real odometry."""

import functools
import math
from dataclasses import replace

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.train.evaluation.paper_room import SIZE, SPEED_OF_SOUND, paper_rig
from hearwhere.train.evaluation.people import RT60S
from hearwhere.train.evaluation.robots import drifted, sampled_poses
from hearwhere.train.evaluation.stage import Flaws, Stage
from hearwhere.train.evaluation.suite import Family, Material, Tables, Take
from hearwhere.train.scenes.room import Room

_TAPED = Flaws(mismatch=1.0, misplaced_m=0.02, turned_deg=2.0)
_USB = replace(_TAPED, start_apart_s=0.3, drift_ppm=100.0)
_DRIVE_S, _DRIVE_M = 25.0, 15.0
_HALL = (24.0, 9.0, 3.2)
_DRIVERS: dict[str, Tables] = {
    "line": {
        "array": [{"ula": {"count": 4, "spacing": 0.05}, "position": [0, 0, 0.5], "yaw_deg": 90}]
    },
    "respeaker": {"array": [{"board": "respeaker-usb-v2", "position": [0, 0, 0.9]}]},
}


def hand_built_families(material: Material) -> list[Family]:
    """Three arrays that are each 2 cm and 2 degrees off, and long drives."""
    families = []
    for name, flaws in (("boards", _USB), ("one clock", _TAPED)):
        for rig, tables in (
            ("lines", _lines(name != "boards")),
            ("rings", _rings(name != "boards")),
        ):
            for people, talkers, count in (("one", 1, 18), ("two", 2, 9)):
                make = functools.partial(_room, material, tables, flaws, talkers)
                families.append(
                    Family(f"taped {people} {rig} {name}", count, make, {"": ("take", tables)})
                )
    for name, tables in _DRIVERS.items():
        sets = {variant: (variant, tables) for variant in ("exact", "drifting")}
        families.append(
            Family(f"drive {name}", 6, functools.partial(_drive, material, tables), sets)
        )
    return families


def _lines(one_clock: bool) -> Tables:
    """SSLIDE's lines, a little out from the walls, and with nothing known of the mouths' height."""
    tables = paper_rig(one_clock)
    for array in tables["array"]:
        x, y, _ = array["position"]
        array["position"] = [min(max(x, 0.15), SIZE[0] - 0.15), max(y, 0.15), 1.3]
    del tables["area"]["z"]
    return tables


def _rings(one_clock: bool) -> Tables:
    """Three ReSpeakers on furniture."""
    ring = [[-0.032, 0, 0], [0, -0.032, 0], [0.032, 0, 0], [0, 0.032, 0]]
    tables = _lines(one_clock)
    places = ([1.2, 1.4, 0.8], [4.2, 4.1, 0.9], [6.7, 1.2, 0.75])
    for array, position in zip(tables["array"], places, strict=True):
        del array["ula"]
        array |= {"mics": ring, "position": position}
    return tables


def _room(
    material: Material,
    tables: Tables,
    flaws: Flaws,
    talkers: int,
    rng: np.random.Generator,
    index: int,
) -> dict[str, Take]:
    rt60_s, seconds = RT60S[index % len(RT60S)], 5.0 * talkers
    room = Room((*SIZE[:2], rng.uniform(2.6, 3.5)), rt60_s, SPEED_OF_SOUND, max_order=30)
    stage = Stage(rng, material, tables, rt60_s, seconds, room=room, flaws=flaws)
    taken = [array["position"] for array in tables["array"]]
    for talker in range(talkers):
        place = _free_place(rng, room, taken)
        stage.add(f"talker {talker}", stage.speech((0.5 + talker * (index % 2), seconds)), place)
        taken.append(place)
    return {"take": stage.take(positions=True)}


def _free_place(rng: np.random.Generator, room: Room, taken: list[Floats]) -> Floats:
    while True:
        place = np.append(room.random_place(rng, 0.5)[:2], rng.uniform(1.1, 1.8))
        if all(math.dist(place[:2], other[:2]) > 1 for other in taken):
            return place


def _drive(
    material: Material, tables: Tables, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    """Past a talker and on down a hall, swinging a little."""
    start, sway_m = np.array([3.0, rng.uniform(3, 5), 0]), rng.uniform(0, 0.4)

    def pose(time: float) -> Floats:
        x = _DRIVE_M * time / _DRIVE_S
        return np.array([x, sway_m * np.sin(x), np.degrees(np.arctan(sway_m * np.cos(x)))])

    rt60_s = RT60S[index % len(RT60S)] + 0.1
    room = Room(_HALL, rt60_s)
    stage = Stage(rng, material, tables, rt60_s, _DRIVE_S, pose, room, Flaws(mismatch=1.0), start)
    place = np.array([rng.uniform(1, 4), rng.uniform(1.3, 3), rng.uniform(1.1, 1.8)])
    stage.add("talker", stage.speech((0, _DRIVE_S)), place, quick=True)
    take = stage.take(True, sampled_poses(pose, _DRIVE_S))
    assert take.poses is not None
    return {"exact": take, "drifting": replace(take, poses=drifted(rng, take.poses))}
