"""Scenes that ask which sound is a person: other sounds beside a talker, and the robot's own."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.signal

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.train.evaluation.labels import MACHINE
from hearwhere.train.evaluation.people import BOARDS, RT60S, Board
from hearwhere.train.evaluation.stage import Flaws, Stage, around
from hearwhere.train.evaluation.suite import Family, Material, Take
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.corpus import Corpus, Library

KINDS = ("music", "animal", "bang")
_TALK_S, _MACHINE_S = 14.0, 25.0
# How late the sound is after its playback channel, and the times between which it is muted.
_LOUDSPEAKERS = {
    "loud": (0.005, (0.0, 0.0)),
    "late sound": (0.2, (0.0, 0.0)),
    "late reference": (-0.1, (0.0, 0.0)),
    "muted": (0.005, (0.0, _TALK_S)),
    "muted awhile": (0.005, (5.0, 11.0)),
}

Scene = Callable[[Stage, Material, Board], None]


def voice_families(material: Material) -> list[Family]:
    """Each scene on each board, but the loudspeaker only where there is a playback channel."""
    scenes: dict[str, tuple[Scene, float, int]] = {
        f"beside {kind}": (functools.partial(_beside, kind), _TALK_S, 9) for kind in KINDS
    }
    scenes["motors"] = _motors, _MACHINE_S, 9
    scenes["motors and talker"] = _motors_and_talker, _MACHINE_S, 9
    scenes["thumps"] = _thumps, _TALK_S, 9
    scenes["long alarm"] = _long_alarm, _MACHINE_S, 6
    for file in material.noises.files:
        scenes[f"recorded {file.stem}"] = functools.partial(_recorded, file), _MACHINE_S, 3
    for name, flaws in _LOUDSPEAKERS.items():
        scenes[f"loudspeaker {name}"] = functools.partial(_loudspeaker, *flaws), _TALK_S, 6
    return [
        Family(
            f"{name} {board}",
            count,
            functools.partial(_take, scene, seconds, material, BOARDS[board]),
            {"": ("take", BOARDS[board].tables)},
        )
        for name, (scene, seconds, count) in scenes.items()
        for board in BOARDS
        if board == "respeaker" or not name.startswith("loudspeaker")
    ]


def other_sound(kind: str, library: Library, rng: np.random.Generator, count: int) -> Floats:
    """One of `KINDS`: recordings if the library has any, and else a synthetic stand-in."""
    if kind == "music":
        tunes = library.music
        return tunes.excerpt(rng, count / RATE_HZ) if tunes.files else sounds.music(rng, count)
    corpus = library.animal if kind == "animal" else library.impact
    stand_in = sounds.beeps if kind == "animal" else sounds.clap
    signal, start = np.zeros(count), round(rng.uniform(0, 0.5) * min(count, 2 * RATE_HZ))
    while start < count:
        event = corpus.whole(rng)[: 3 * RATE_HZ] if corpus.files else stand_in(rng, RATE_HZ // 2)
        signal[start : start + len(event)] = sounds.unit(event)[: count - start]
        start += len(event) + round(rng.uniform(0.3, 2) * RATE_HZ)
    return signal


def _take(
    scene: Scene,
    seconds: float,
    material: Material,
    board: Board,
    rng: np.random.Generator,
    index: int,
) -> dict[str, Take]:
    rt60_s = RT60S[index % len(RT60S)]
    stage = Stage(rng, material, board.tables, rt60_s, seconds, flaws=Flaws(mismatch=1.0))
    scene(stage, material, board)
    return {"take": stage.take()}


def _on_the_rig(stage: Stage, board: Board, azimuth_deg: float) -> Floats:
    level = board.tables["array"][0].get("position", [0, 0, 0])[2]
    return around(azimuth_deg, stage.rng.uniform(0.12, 0.3), level - stage.rng.uniform(0, 0.2))


def _beside(kind: str, stage: Stage, material: Material, board: Board) -> None:
    rng = stage.rng
    talker, other = (board.place(rng, azimuth) for azimuth in board.azimuths(rng, 2, 45.0))
    stage.add("talker", stage.turns((2, 6), (8.5, 12.5)), talker)
    stage.add(kind, other_sound(kind, material.library, rng, stage.count), other)


def _motors(stage: Stage, _material: Material, board: Board) -> None:
    """Two drive motors that stop and go together."""
    rng, time = stage.rng, np.arange(stage.count) / RATE_HZ
    period_s, ramp = rng.uniform(3, 5), round(rng.uniform(0.05, 0.3) * RATE_HZ)
    going = (time + rng.uniform(0, period_s)) % period_s < rng.uniform(0.4, 0.7) * period_s
    speed = np.maximum(scipy.signal.fftconvolve(going, np.ones(ramp) / ramp, "same"), 0)
    for azimuth_deg in board.azimuths(rng, 2, 60.0):
        phase = 2 * np.pi * np.cumsum(rng.uniform(150, 600) * speed) / RATE_HZ
        whine = sum(np.sin(order * phase) / order for order in range(1, 9))
        dry = (whine + rng.uniform(0.1, 1) * sounds.hiss(rng, stage.count)) * speed
        stage.add(MACHINE, dry * (speed > 1e-6), _on_the_rig(stage, board, azimuth_deg))


def _motors_and_talker(stage: Stage, material: Material, board: Board) -> None:
    _motors(stage, material, board)
    place = board.place(stage.rng, board.azimuths(stage.rng, 1)[0])
    stage.add("talker", stage.turns((12, _MACHINE_S)), place)


def _thumps(stage: Stage, _material: Material, board: Board) -> None:
    """Knocks through the board, or clicks through the wires."""
    rng = stage.rng
    stage.add("talker", stage.speech((0.5, _TALK_S)), board.place(rng, rng.choice([-50, 50])))
    low_pass = scipy.signal.butter(2, rng.choice([300, 600, 2000, 6000]), fs=RATE_HZ, output="sos")
    knock = scipy.signal.sosfilt(low_pass, sounds.clap(rng, RATE_HZ // 10))
    pulses = rng.random(stage.count) < 2 / RATE_HZ
    stage.add_to_all(0.3 * sounds.unit(scipy.signal.fftconvolve(pulses, knock)[: stage.count]))


def _long_alarm(stage: Stage, _material: Material, board: Board) -> None:
    place = board.place(stage.rng, board.azimuths(stage.rng, 1)[0])
    stage.add("alarm", sounds.beeps(stage.rng, stage.count), place)


def _recorded(file: Path, stage: Stage, _material: Material, board: Board) -> None:
    dry = Corpus((file,)).excerpt(stage.rng, _MACHINE_S)
    stage.add(MACHINE, dry, board.place(stage.rng, board.azimuths(stage.rng, 1)[0]))


def _loudspeaker(
    late_s: float, muted_s: tuple[float, float], stage: Stage, _material: Material, board: Board
) -> None:
    """The robot talks, 20 dB over someone who cuts in, through a loudspeaker that distorts."""
    talker, own = board.azimuths(stage.rng, 2, 45.0)
    stage.playback[:] = stage.speech((0.5, 3.5), (4.5, 8.5), (10, _TALK_S - 0.5))
    dry = np.tanh(np.roll(stage.playback, round(late_s * RATE_HZ)) / 2)
    dry[round(muted_s[0] * RATE_HZ) : round(muted_s[1] * RATE_HZ)] = 0
    if dry.any():
        stage.add(MACHINE, dry, _on_the_rig(stage, board, own), level_db=20)
    stage.add("talker", stage.turns((6, _TALK_S)), board.place(stage.rng, talker))
    stage.snr_db += 20 * dry.any()
