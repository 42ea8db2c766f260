"""Measured rooms as tests. The networks for them learn in simulation alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.features.place_map import FRAME
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation.measured import measured_families, read_manifest
from hearwhere.train.evaluation.suite import Family, Material
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import convolve
from hearwhere.train.scenes.sounds import unit
from hearwhere.train.sslide.clips import clip_rows
from hearwhere.train.sslide.site import Site

_DECHORATE, _DECHORATE_TAKES, _TAKE_S = "dechorate_12mic_rir", 20, 2.0


@dataclass(frozen=True)
class MeasuredRoom:
    """Without `has_range`, a place stands only for its direction."""

    name: str
    site: Site
    has_range: bool
    takes: list[tuple[Floats, Floats]]  # audio (mic, sample), and the place

    def rows(self, frames: int, rng: np.random.Generator) -> np.ndarray:
        """The takes in clips of `frames`, pauses and all, in random order."""
        count = frames * FRAME
        rows = [
            clip_rows(audio[None, :, start : start + count], place[None])
            for audio, place in self.takes
            for start in range(0, audio.shape[1] - count + 1, count)
        ]
        return np.concatenate([rows[index] for index in rng.permutation(len(rows))])


def measured_rooms(folder: Path, speech: Corpus, seed: int) -> list[MeasuredRoom]:
    """Each set's single-source recordings."""
    families = measured_families(Material(speech, Corpus(()), seed, measured=folder))
    rng = np.random.default_rng(seed)
    names = ("measured polimi", "measured dietzen", "measured respeaker")
    rooms = [_one_array(family, rng) for family in families if family.name in names]
    return [*rooms, _dechorate(folder / _DECHORATE, speech, rng)]


def _one_array(family: Family, rng: np.random.Generator) -> MeasuredRoom:
    """The sets do not give their rooms, so the array is trained in the middle of an office."""
    tables = family.sets[""][1]
    above_m = 0.8 * build_rig(tables).sees_elevation
    rig = build_rig({**tables, "area": {"z": [0.0, above_m]}})
    takes = []
    for index in range(family.count):
        take = family.make(rng, index)["take"]
        turn = np.radians(take.labels[0].azimuth_deg)
        direction = np.array([np.cos(turn), np.sin(turn), 0])
        takes.append((unit(take.audio), rig.arrays[0].centre + direction))
    site = Site(rig, (6.0, 6.0, 3.0), (2.75, 3.25, 1.1))
    return MeasuredRoom(family.name.split()[1], site, False, takes)


def _dechorate(folder: Path, speech: Corpus, rng: np.random.Generator) -> MeasuredRoom:
    """Six pairs across a room of known size, and one loudspeaker."""
    try:
        manifest = read_manifest(folder)
        entries = manifest["files"]
        responses = np.vstack([soundfile.read(folder / entry["file"])[0].T for entry in entries])
    except (OSError, ValueError, soundfile.LibsndfileError) as error:
        raise InputError(f"{folder}: missing or unreadable. Check --measured.") from error
    pairs = np.reshape([manifest["arrays"][entry["array"]] for entry in entries], (-1, 2, 3))
    rig = build_rig({"array": [{"mics": pair.tolist()} for pair in pairs]})
    place = np.array(entries[0]["position"])
    takes = [
        (unit(convolve(speech.excerpt(rng, _TAKE_S), responses)), place)
        for _ in range(_DECHORATE_TAKES)
    ]
    return MeasuredRoom("dechorate", Site(rig, tuple(manifest["room_m"])), True, takes)
