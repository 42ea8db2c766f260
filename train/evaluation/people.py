"""Scenes of people, machines and other sounds around a rig that stands still."""

import functools
from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.train.evaluation.labels import MACHINE
from hearwhere.train.evaluation.paper_room import SIZE, SPEED_OF_SOUND, Size, paper_place, paper_rig
from hearwhere.train.evaluation.stage import Stage, around
from hearwhere.train.evaluation.suite import Family, Material, Tables, Take
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.room import Room

RT60S = (0.3, 0.5, 0.7)
_SECONDS = 14.0


@dataclass(frozen=True)
class Board:
    """A rig, and where talkers stand so that a method which gives only directions can be right."""

    tables: Tables
    half_view_deg: float
    heights_m: tuple[float, float]

    def place(self, rng: np.random.Generator, azimuth_deg: float) -> Floats:
        return around(azimuth_deg, rng.uniform(1, 3), rng.uniform(*self.heights_m))

    def azimuths(self, rng: np.random.Generator, count: int, apart_deg: float = 35.0) -> Floats:
        while True:
            drawn = rng.uniform(-self.half_view_deg, self.half_view_deg, count)
            apart = np.abs((drawn[:, None] - drawn + 180) % 360 - 180) + 360 * np.eye(count)
            if apart.min() >= apart_deg:
                return drawn


BOARDS = {
    "line": Board({"array": [{"ula": {"count": 4, "spacing": 0.026}}]}, 70.0, (0.0, 0.0)),
    "respeaker": Board(
        {"array": [{"board": "respeaker-usb-v2", "position": [0, 0, 0.9]}]}, 180.0, (1.2, 1.75)
    ),
}


def people_families(material: Material, size: Size = SIZE) -> list[Family]:
    """Each scene on each board; recordings take the RT60s in turn."""
    scenes = {"turns": _turns, "walking": _walking, "two": _two, "pause": _pause, "near": _near}
    families = [
        Family(
            f"{scene} {name}",
            9,
            functools.partial(make, material, board),
            {"": ("take", board.tables)},
        )
        for scene, make in scenes.items()
        for name, board in BOARDS.items()
    ]
    rigs = {
        "boards": ("take", paper_rig(False, size)),
        "one clock": ("take", paper_rig(True, size)),
    }
    families.append(
        Family("two in the paper's room", 9, functools.partial(_room, material, size, 2), rigs)
    )
    families.append(
        Family("one in the paper's room", 18, functools.partial(_room, material, size, 1), rigs)
    )
    four = functools.partial(_four, material, BOARDS["respeaker"])
    return [
        *families,
        Family("four respeaker", 6, four, {"": ("take", BOARDS["respeaker"].tables)}),
    ]


def noise_families(material: Material) -> list[Family]:
    """A machine beside a talker, a machine alone for ten minutes, and sounds other than speech."""
    scenes = {"machine": (_machine, 12), "steady": (_steady, 1), "events": (_events, 9)}
    scenes["own voice"] = (_own_voice, 9)
    return [
        Family(
            f"{scene} {name}",
            count,
            functools.partial(make, material, board),
            {"": ("take", board.tables)},
        )
        for scene, (make, count) in scenes.items()
        for name, board in BOARDS.items()
        if make is not _own_voice or name == "respeaker"  # the line has no playback channel
    ]


def _stage(
    material: Material,
    board: Board,
    rng: np.random.Generator,
    index: int,
    seconds: float = _SECONDS,
) -> Stage:
    return Stage(rng, material, board.tables, RT60S[index % len(RT60S)], seconds)


def _turns(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage = _stage(material, board, rng, index)
    for turn, azimuth in enumerate(board.azimuths(rng, 3)):
        spans = [(0.5 + 2.25 * n, 2.5 + 2.25 * n) for n in (turn, turn + 3)]
        stage.add(f"talker {turn}", stage.speech(*spans), board.place(rng, azimuth))
    return {"take": stage.take()}


def _walking(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage, way = _stage(material, board, rng, index, 9.0), rng.choice([-1, 1])
    middle = rng.uniform(-1, 1) * (board.half_view_deg - 67.5)
    range_m, height_m = rng.uniform(1, 2.5), rng.uniform(*board.heights_m)
    stage.add(
        "walker",
        stage.speech((0.5, 9)),
        lambda t: around(middle + way * 15 * (t - 4.5), range_m, height_m),
    )
    return {"take": stage.take()}


def _two(
    material: Material, board: Board, rng: np.random.Generator, index: int, count: int = 2
) -> dict[str, Take]:
    stage = _stage(material, board, rng, index)
    for n, azimuth in enumerate(board.azimuths(rng, count)):
        stage.add(f"talker {n}", stage.speech((0.5 + n, _SECONDS)), board.place(rng, azimuth))
    return {"take": stage.take()}


_four = functools.partial(_two, count=4)


def _pause(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage = _stage(material, board, rng, index, 11.0)
    stage.add(
        "talker", stage.speech((0.5, 3), (8, 11)), board.place(rng, board.azimuths(rng, 1)[0])
    )
    return {"take": stage.take()}


def _near(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage, level = (
        _stage(material, board, rng, index, 5.0),
        board.tables["array"][0].get("position", [0, 0, 0])[2],
    )
    place = around(board.azimuths(rng, 1)[0], rng.uniform(0.25, 0.5), level * 1.15)
    stage.add("talker", stage.speech((0.5, 5)), place)
    return {"take": stage.take()}


def _room(
    material: Material, size: Size, talkers: int, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    rt60_s = RT60S[index % len(RT60S)]
    room = Room(size, rt60_s, SPEED_OF_SOUND, max_order=40)
    stage = Stage(rng, material, paper_rig(True, size), rt60_s, 5.0 * talkers, room=room)
    places = [paper_place(rng, room)]
    while len(places) < talkers:
        places += [
            place for place in [paper_place(rng, room)] if np.linalg.norm(place - places[0]) > 2
        ]
    for n, place in enumerate(places):
        stage.add(f"talker {n}", stage.speech((0.5 + n * (index % 2), 5.0 * talkers)), place)
    return {"take": stage.take(positions=True)}


def _add_machine(stage: Stage, material: Material, board: Board, azimuth_deg: float) -> None:
    level = board.tables["array"][0].get("position", [0, 0, 0])[2]
    stage.add(
        MACHINE,
        sounds.machine(stage.rng, stage.count, material.noises),
        around(azimuth_deg, 0.5, level),
    )


def _machine(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage, (talker, machine) = (
        _stage(material, board, rng, index, 18.0),
        board.azimuths(rng, 2, 45.0),
    )
    stage.add("talker", stage.speech((2, 18)), board.place(rng, talker))
    _add_machine(stage, material, board, machine)
    return {"take": stage.take()}


def _steady(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage = _stage(material, board, rng, index + 1, max(600 * material.scale, 8))
    _add_machine(stage, material, board, board.azimuths(rng, 1)[0])
    return {"take": stage.take()}


def _own_voice(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    """The robot talks throughout, 20 cm away, and someone as loud cuts in half way."""
    stage, (talker, speaker) = _stage(material, board, rng, index), board.azimuths(rng, 2, 45.0)
    stage.playback[:] = stage.speech((0.5, _SECONDS))
    stage.add(MACHINE, np.pad(stage.playback[:-80], (80, 0)), around(speaker, 0.2, 0.9))
    stage.add("talker", stage.speech((_SECONDS / 2, _SECONDS)), board.place(rng, talker))
    return {"take": stage.take()}


def _events(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage = Stage(rng, material, board.tables, RT60S[index // 3 % 3], 4.0)
    name, make = (("clap", sounds.clap), ("alarm", sounds.beeps), ("hiss", sounds.hiss))[index % 3]
    dry = np.pad(make(rng, 2 * RATE_HZ), (2 * RATE_HZ, 0)) * 1.0
    dry[np.abs(dry) < 1e-3 * np.abs(dry).max()] = 0
    stage.add(name, dry, board.place(rng, board.azimuths(rng, 1)[0]))
    return {"take": stage.take()}
