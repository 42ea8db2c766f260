"""SSLIDE's simulated set-up: three lines of four microphones around an 8 x 5 x 4 m room."""

import functools
import math

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation.labels import Label
from hearwhere.train.evaluation.suite import Family, Material, Tables, Take
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import Room
from hearwhere.train.scenes.sounds import with_sensor_noise

SIZE = (8.0, 5.0, 4.0)
RT60S = (0.2, 0.4, 0.6, 0.8)
SPEED_OF_SOUND, SNR_DB = 340.0, 35.0
_WINDOWS_MS = (256, 64, 16)

Size = tuple[float, float, float]


def paper_rig(
    one_clock: bool,
    size: Size = SIZE,
    misplaced_m: float = 0.0,
    warmer_k: float = 0.0,
    turned_deg: float = 0.0,
) -> Tables:
    """The rig's tables. The last three arguments make it wrong, as a user's file may be."""
    width, depth, height = size
    walls = {
        "west": (0.01, depth / 2, 0),
        "south": (width / 2, 0.01, 90),
        "east": (width - 0.01, depth / 2, 180),
    }
    arrays = []
    for slip, (name, (x, y, yaw_deg)) in zip((0.6, 1.9, 4.0), walls.items(), strict=True):
        position = [x + misplaced_m * math.cos(slip), y + misplaced_m * math.sin(slip), height / 2]
        array = {
            "name": name,
            "ula": {"count": 4, "spacing": 0.026},
            "position": position,
            "yaw_deg": yaw_deg + turned_deg * (-1 if name == "east" else 1),
        }
        arrays.append(array if one_clock else {**array, "device": name})
    area = {"x": [0.0, width], "y": [0.0, depth], "z": height / 2}
    return {
        "version": 1,
        "speed_of_sound": SPEED_OF_SOUND + 0.6 * warmer_k,
        "array": arrays,
        "area": area,
    }


def paper_place(rng: np.random.Generator, room: Room) -> Floats:
    """Uniform in the arrays' plane, 0.3 m or more from the walls."""
    return np.append(room.random_place(rng)[:2], room.size[2] / 2)


def clip_label(place: Floats) -> Label:
    """For a clip with one source at `place` in the rig's frame."""
    x, y = place[:2].tolist()
    return Label("", "talker", None, None, math.degrees(math.atan2(y, x)), x, y)


def paper_room_families(material: Material, size: Size = SIZE) -> list[Family]:
    """200 positions at each RT60: separate boards, shorter windows, and one clock."""
    sets = {"boards": ("1s", paper_rig(False, size))}
    sets |= {f"boards {ms} ms": (f"{ms}ms", paper_rig(False, size)) for ms in _WINDOWS_MS}
    sets["one clock"] = ("1s", paper_rig(True, size))
    faults = {
        "2 cm off": {"misplaced_m": 0.02},
        "10 K off": {"warmer_k": 10.0},
        "2 cm and 2° off": {"misplaced_m": 0.02, "turned_deg": 2.0},
    }
    for fault, error in faults.items():
        sets[f"boards {fault}"] = ("1s", paper_rig(False, size, **error))
        sets[f"one clock {fault}"] = ("1s", paper_rig(True, size, **error))
    return [
        Family(f"paper-room {rt60_s}", 200, functools.partial(_takes, room, material.speech), sets)
        for rt60_s in RT60S
        for room in [Room(size, rt60_s, SPEED_OF_SOUND)]
    ]


def _takes(room: Room, speech: Corpus, rng: np.random.Generator, _index: int) -> dict[str, Take]:
    place, dry = paper_place(rng, room), speech.excerpt(rng, 1.0)
    audio = with_sensor_noise(
        rng, room.hear(dry, place, build_rig(paper_rig(True, room.size)).mics), SNR_DB
    )
    takes = {"1s": Take(audio, [clip_label(place)])}
    for ms in _WINDOWS_MS:  # anywhere in the clip, pauses too, as the paper's frames are
        count = ms * RATE_HZ // 1000
        start = rng.integers(RATE_HZ - count)
        takes[f"{ms}ms"] = Take(audio[:, start : start + count], [clip_label(place)])
    return takes
