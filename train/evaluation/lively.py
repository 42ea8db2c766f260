"""Scenes that try a tracker: people who move quickly, take turns, stand close or fall silent."""

import functools
from collections.abc import Callable

import numpy as np

from hearwhere.edge.conventions import RATE_HZ
from hearwhere.train.evaluation.people import BOARDS, RT60S, Board
from hearwhere.train.evaluation.stage import Flaws, Stage, around
from hearwhere.train.evaluation.suite import Family, Material, Take
from hearwhere.train.scenes import sounds

_FASTEST_DEG_S = 100.0
_MOVING_S = 12.0

Course = Callable[[float], float]  # time to azimuth in degrees


def lively_families(material: Material) -> list[Family]:
    """Each scene on the line and the ReSpeaker, unless it needs all directions."""
    both, ring = tuple(BOARDS), ("respeaker",)
    scenes: dict[str, tuple[Callable[..., dict[str, Take]], int, tuple[str, ...]]] = {
        "sway": (functools.partial(_moving, _sway), 12, both),
        "dart": (functools.partial(_moving, _dart), 9, both),
        "circle": (functools.partial(_moving, _circle), 6, ring),
        "six": (_six, 9, ring),
        "claps": (_claps, 9, ring),
        "returning": (_returning, 6, both),
        "neighbours": (_neighbours, 42, both),
        "music": (_music, 9, both),
    }
    return [
        Family(
            f"{scene} {name}",
            count,
            functools.partial(make, material, BOARDS[name]),
            {"": ("take", BOARDS[name].tables)},
        )
        for scene, (make, count, names) in scenes.items()
        for name in names
    ]


def _stage(
    material: Material, board: Board, rng: np.random.Generator, index: int, seconds: float
) -> Stage:
    rt60_s = RT60S[index % len(RT60S)]
    return Stage(rng, material, board.tables, rt60_s, seconds, flaws=Flaws(mismatch=1.0))


def _sway(rng: np.random.Generator, half_view_deg: float) -> Course:
    reach_deg, phase = rng.uniform(10, 35), rng.uniform(0, 2 * np.pi)
    middle = rng.uniform(-1, 1) * (half_view_deg - reach_deg)
    rate = min(rng.uniform(0.4, 1) * _FASTEST_DEG_S / reach_deg, 4.0)
    return lambda time: float(middle + reach_deg * np.sin(rate * time + phase))


def _dart(rng: np.random.Generator, half_view_deg: float) -> Course:
    """Stands, and every second or two moves smoothly to somewhere else."""
    moves, time, azimuth = [], rng.uniform(1, 3), 0.0
    while time < _MOVING_S:
        turn = rng.uniform(15, 60) * rng.choice([-1, 1])
        turn *= -1 if abs(azimuth + turn) > half_view_deg else 1
        lasts_s = np.pi / 2 * abs(turn) / (rng.uniform(0.4, 1) * _FASTEST_DEG_S)
        moves.append((time, lasts_s, turn))
        time, azimuth = time + lasts_s + rng.uniform(0, 2), azimuth + turn
    starts, lengths, turns = np.transpose(moves)
    return lambda time: float(
        turns @ np.sin(np.pi / 2 * np.clip((time - starts) / lengths, 0, 1)) ** 2
    )


def _circle(rng: np.random.Generator, _half_view_deg: float) -> Course:
    rate_deg_s = rng.uniform(0.3, 1) * _FASTEST_DEG_S * rng.choice([-1, 1])
    return lambda time: float(rate_deg_s * time)


def _moving(
    course: Callable[[np.random.Generator, float], Course],
    material: Material,
    board: Board,
    rng: np.random.Generator,
    index: int,
) -> dict[str, Take]:
    """One person at about arm's length."""
    stage, azimuth_at = (
        _stage(material, board, rng, index, _MOVING_S),
        course(rng, board.half_view_deg),
    )
    range_m, height_m = rng.uniform(0.5, 1.1), rng.uniform(*board.heights_m)
    talk = stage.speech((0.5, _MOVING_S))
    stage.add("talker", talk, lambda time: around(azimuth_at(time), range_m, height_m), quick=True)
    return {"take": stage.take()}


def _six(material: Material, board: Board, rng: np.random.Generator, index: int) -> dict[str, Take]:
    """Twice round, so that each new talker finds four tracks held."""
    stage = _stage(material, board, rng, index, 19.0)
    for turn, azimuth in enumerate(board.azimuths(rng, 6)):
        spans = [(0.5 + 1.5 * n, 1.8 + 1.5 * n) for n in (turn, turn + 6)]
        stage.add(f"talker {turn}", stage.turns(*spans), board.place(rng, azimuth))
    return {"take": stage.take()}


def _claps(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage = _stage(material, board, rng, index, 8.0)
    for turn, azimuth in enumerate(board.azimuths(rng, 7)):
        dry, start = np.zeros(stage.count), round((turn + rng.uniform(0.8, 1.1)) * RATE_HZ)
        dry[start : start + 1600] = sounds.clap(rng, 1600)
        stage.add(f"clap {turn}", dry, board.place(rng, azimuth))
    return {"take": stage.take()}


def _returning(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    """Two people take turns of ten seconds, and then the first speaks after 45 s of silence."""
    stage, (first, second) = _stage(material, board, rng, index, 80.0), board.azimuths(rng, 2)
    stage.add("talker 0", stage.turns((0.5, 10), (20.5, 30), (75, 80)), board.place(rng, first))
    stage.add("talker 1", stage.turns((10.5, 20), (30.5, 40)), board.place(rng, second))
    return {"take": stage.take()}


def _neighbours(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    stage, apart_deg = _stage(material, board, rng, index, 14.0), rng.uniform(12, 30)
    middle, way = rng.uniform(-1, 1) * (board.half_view_deg - 15), rng.choice([-0.5, 0.5])
    starts = 0.5 + np.cumsum([0, *rng.uniform(1.8, 2.6, 5)])
    spans = list(zip(starts, starts[1:] - rng.uniform(0, 0.6, 5), strict=False))
    for turn, side in enumerate((-way, way)):
        place = board.place(rng, middle + side * apart_deg)
        stage.add(f"talker {turn}", stage.turns(*spans[turn::2]), place)
    return {"take": stage.take()}


def _music(
    material: Material, board: Board, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    """Someone falls silent, and music starts elsewhere."""
    stage, (talker, radio) = _stage(material, board, rng, index, 13.0), board.azimuths(rng, 2)
    stage.add("talker", stage.turns((0.5, 4)), board.place(rng, talker))
    quiet = round(rng.uniform(4.2, 6) * RATE_HZ)
    music = np.pad(sounds.music(rng, stage.count - quiet), (quiet, 0))
    stage.add("music", music, board.place(rng, radio))
    return {"take": stage.take()}
