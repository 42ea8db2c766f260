"""Scenes for judging separated audio, each with its talkers' dry speech."""

import itertools
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from hearwhere.edge.conventions import RATE_HZ, STEP_S, Floats
from hearwhere.train.evaluation.labels import MACHINE
from hearwhere.train.evaluation.measured import read_manifest
from hearwhere.train.evaluation.paper_room import SIZE, SPEED_OF_SOUND, paper_place, paper_rig
from hearwhere.train.evaluation.stage import Flaws, Stage, around
from hearwhere.train.evaluation.suite import Material, Tables
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.room import Room, convolve

SECONDS, _LEAD_S, _RANGE_M = 11.0, 1.0, 1.5
_COUNT = round(SECONDS * RATE_HZ)
# Each with the height of mouths in its frame.
RIGS = {
    "line": ({"array": [{"ula": {"count": 4, "spacing": 0.05}}]}, 0.0),
    "respeaker": ({"array": [{"board": "respeaker-usb-v2", "position": [0, 0, 1.1]}]}, 1.5),
}
Heard = tuple[list[Tables], Floats, list[Floats]]  # arrays, dry speech, and each talker's audio


@dataclass(frozen=True)
class Scene:
    """A recording (channel, sample), and what each talker said (talker, sample)."""

    tables: Tables
    audio: Floats
    dry: Floats
    poses: Floats | None = None  # rows of t, x, y, yaw_deg


def scene(kind: str, rig: str, rt60_s: float, index: int, material: Material) -> Scene:
    """One of `KINDS`. Talkers and machines are equally loud at the rig."""
    rng = np.random.default_rng([zlib.crc32(f"{kind} {rig} {rt60_s}".encode()), index])
    return KINDS[kind](rng, material, rig, rt60_s)


def _voices(rng: np.random.Generator, material: Material, count: int) -> Floats:
    """Different speakers' readings from their start, since a recognizer stumbles on a cut word."""
    length = _COUNT - round(_LEAD_S * RATE_HZ)
    files = [file for file in material.speech.files if soundfile.info(file).frames >= length]
    chosen = [soundfile.read(files[n], length)[0] for n in rng.choice(len(files), count, False)]
    return np.array([np.pad(sounds.unit(voice), (_COUNT - length, 0)) for voice in chosen])


def _pair_deg(rng: np.random.Generator, rig: str) -> Floats:
    middle = rng.uniform(-20, 20) if rig == "line" else rng.uniform(0, 360)
    return middle + rng.permutation([-30.0, 30.0])


def _finish(stage: Stage, tables: Tables, dry: Floats, poses: Floats | None = None) -> Scene:
    audio = stage.take().audio
    return Scene(tables, 0.25 * audio / np.abs(audio).max(), dry, poses)


def _standing(talkers: int, other: str = "") -> Callable[..., Scene]:
    def make(rng: np.random.Generator, material: Material, rig: str, rt60_s: float) -> Scene:
        (tables, height_m), azimuths = RIGS[rig], _pair_deg(rng, rig)
        if other == "playback":
            tables = {"array": [tables["array"][0] | {"playback_channel": 4 + (rig != "line")}]}
        stage, dry = Stage(rng, material, tables, rt60_s, SECONDS), _voices(rng, material, 2)
        for n in range(talkers):
            stage.add(f"talker {n}", dry[n], around(azimuths[n], _RANGE_M, height_m))
        board_m = tables["array"][0].get("position", [0, 0, 0])[2]
        if other == "machine":
            noise = sounds.machine(rng, _COUNT, material.noises)
            stage.add(MACHINE, noise, around(azimuths[1], 0.5, board_m))
        elif other == "playback":
            stage.playback[:] = np.roll(dry[1], -round(_LEAD_S * RATE_HZ))
            late = np.pad(stage.playback[:-80], (80, 0))
            stage.add(MACHINE, late, around(azimuths[1], 0.2, board_m))
        return _finish(stage, tables, dry[:talkers])

    return make


def _walking(rng: np.random.Generator, material: Material, rig: str, rt60_s: float) -> Scene:
    """One talker paces at up to 0.7 m/s, 45° to 105° from another who stands."""
    tables, height_m = RIGS[rig]
    stage, dry = Stage(rng, material, tables, rt60_s, SECONDS), _voices(rng, material, 2)
    stage.add("0", dry[0], lambda t: around(25 + 30 * np.sin(0.9 * t), _RANGE_M, height_m), True)
    stage.add("1", dry[1], around(-50, _RANGE_M, height_m))
    return _finish(stage, tables, dry)


def _turning(rng: np.random.Generator, material: Material, rig: str, rt60_s: float) -> Scene:
    """The rig swings by 30° each way, at up to 45° a second."""

    def pose(time: float) -> Floats:
        return np.array([0, 0, 30 * np.sin(1.5 * time)])

    (tables, height_m), dry = RIGS[rig], _voices(rng, material, 2)
    stage = Stage(rng, material, tables, rt60_s, SECONDS, pose)
    for n, azimuth_deg in enumerate((-30, 30)):
        stage.add(f"talker {n}", dry[n], around(azimuth_deg, _RANGE_M, height_m), quick=True)
    poses = np.array([[t, *pose(t)] for t in np.arange(0, SECONDS + 0.1, STEP_S)])
    return _finish(stage, tables, dry, poses)


def _room(rng: np.random.Generator, material: Material, rig: str, rt60_s: float) -> Scene:
    """Two talkers among three lines in an 8 x 5 m room, on one clock or on three that drift."""
    tables, room = paper_rig(rig == "one clock"), Room(SIZE, rt60_s, SPEED_OF_SOUND, max_order=40)
    flaws = Flaws() if rig == "one clock" else Flaws(start_apart_s=0.002, drift_ppm=100)
    stage = Stage(rng, material, tables, rt60_s, SECONDS, room=room, flaws=flaws)
    dry, places = _voices(rng, material, 2), np.zeros((2, 3))
    while np.linalg.norm(places[0] - places[1]) < 1.5:
        places = np.array([paper_place(rng, room) for _ in dry])
    for n, place in enumerate(places):
        stage.add(f"talker {n}", dry[n], place)
    return _finish(stage, tables, dry)


def _measured(rng: np.random.Generator, material: Material, rig: str, rt60_s: float) -> Scene:
    """A real array in a real room, from one of the measured sets."""
    assert material.measured is not None
    folder = material.measured / _SETS[rig][0]
    arrays, dry, parts = _SETS[rig][1](rng, material, folder, read_manifest(folder))
    audio = sounds.with_sensor_noise(rng, np.sum([sounds.unit(part) for part in parts], 0), 30)
    return Scene({"array": arrays}, 0.25 * audio / np.abs(audio).max(), dry)


def _line(mics: Floats) -> list[Tables]:
    return [{"mics": (mics - np.mean(mics, axis=0)).tolist()}]


def _read(path: Path) -> Floats:
    return soundfile.read(path, dtype="float32")[0].T


def _polimi(rng: np.random.Generator, material: Material, folder: Path, manifest: Tables) -> Heard:
    """Four microphones 6 cm apart, and two of the positions 4 to 9, at least 30° apart."""
    files = [own for own in manifest["files"] if own["array"] == "b" and own["scene"] >= "src4"]
    pairs = itertools.combinations(files, 2)
    apart = [(a, b) for a, b in pairs if abs(a["azimuth_deg"] - b["azimuth_deg"]) >= 30]
    dry, pair = _voices(rng, material, 2), apart[rng.integers(len(apart))]
    parts = [convolve(dry[n], _read(folder / own["file"])[::2]) for n, own in enumerate(pair)]
    return _line(np.array(manifest["arrays"]["b"][::2])), dry, parts


def _dietzen(rng: np.random.Generator, material: Material, folder: Path, manifest: Tables) -> Heard:
    """There is no dry speech, so each talker alone at the first microphone stands in for it."""
    parts = [_read(folder / own["file"]) for own in manifest["files"] if "isclp" in own["file"]]
    return _line(np.array(manifest["arrays"]["ula5"])), np.array(parts)[:, 0], parts


_SETS = {"polimi": ("polimi_ula32_rir", _polimi), "dietzen": ("dietzen_ula5_speech", _dietzen)}
KINDS: dict[str, Callable[..., Scene]] = {
    "two": _standing(2),
    "machine": _standing(1, "machine"),
    "alone": _standing(1),
    "playback": _standing(1, "playback"),
    "walking": _walking,
    "turning": _turning,
    "room": _room,
    "measured": _measured,
}
