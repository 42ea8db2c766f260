"""The rigs and the audio that the timing benchmarks share."""

from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import soundfile
import tomli_w

from hearwhere.edge.cli.options import PATH
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.demo.replay import FOLDER
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.train.evaluation.paper_room import SIZE, SPEED_OF_SOUND, paper_place, paper_rig
from hearwhere.train.evaluation.people import BOARDS, Board
from hearwhere.train.evaluation.stage import Stage, around
from hearwhere.train.evaluation.suite import Material, Tables
from hearwhere.train.scenes.arrays import ring
from hearwhere.train.scenes.corpus import Corpus, speech_corpus
from hearwhere.train.scenes.room import Room

ARRAYS = {
    "lin4": BOARDS["line"],
    "resp4": BOARDS["respeaker"],
    "lin8": Board({"array": [{"ula": {"count": 8, "spacing": 0.08}}]}, 70.0, (0.0, 0.0)),
    "circ12": Board({"array": [{"mics": ring(12, 0.1).tolist()}]}, 180.0, (0.2, 0.7)),
}
PAPER_ROOM = "paper-room"
_TALKERS, _TURN_S, _RT60_S = 3, 6.0, 0.4

speech_option = click.option(
    "--speech", type=PATH, help="A folder of speech. Default: the demo's synthetic voices."
)


@dataclass(frozen=True)
class Scene:
    """A rig's tables, and audio (channel, sample) that can be played in a loop."""

    tables: Tables
    audio: Floats

    @property
    def rig(self) -> Rig:
        return build_rig(self.tables)

    @property
    def seconds(self) -> float:
        return self.audio.shape[1] / RATE_HZ

    def silenced(self) -> "Scene":
        """Only the microphones' own noise, at -70 dBFS."""
        noise = np.random.default_rng(0).standard_normal(self.audio.shape, np.float32)
        return Scene(self.tables, 3e-4 * noise * self.audio.any(axis=1, keepdims=True))

    def each_array(self) -> list["Scene"]:
        """Every array on its own, as a peer that takes only one would hear it."""
        if len(self.rig.arrays) == 1:
            return [self]
        pairs = zip(self.tables["array"], self.rig.arrays, strict=True)
        return [Scene({"array": [table]}, self.audio[array.columns]) for table, array in pairs]

    def save_rig(self, path: Path) -> Path:
        path.write_text(tomli_w.dumps(self.tables), encoding="utf-8")
        return path

    def save_audio(self, path: Path, seconds: float) -> Path:
        """Loop the audio for `seconds`, as 16-bit WAV or RAW by the path's suffix."""
        frames, count = np.round(self.audio.T * 2**15).astype(np.int16), round(seconds * RATE_HZ)
        with soundfile.SoundFile(path, "w", RATE_HZ, frames.shape[1], "PCM_16") as sound:
            for start in range(0, count, len(frames)):
                sound.write(frames[: count - start])
        return path


def conversation(name: str, speech: Path | None) -> Scene:
    """People who take turns with no break between them, around one of `ARRAYS` or `PAPER_ROOM`."""
    rng = np.random.default_rng(0)
    if name == PAPER_ROOM:
        tables, room = paper_rig(one_clock=False), Room(SIZE, _RT60_S, SPEED_OF_SOUND)
        places = [paper_place(rng, room) for _ in range(_TALKERS)]
    else:
        board = ARRAYS[name]
        tables, room = board.tables, None
        places = [board.place(rng, azimuth) for azimuth in board.azimuths(rng, _TALKERS)]
    return _turns(rng, tables, places, speech, room)


def around_rig(tables: Tables, speech: Path | None) -> Scene:
    """The same, 1.5 m from the origin of any rig that has no heights."""
    places = [around(azimuth_deg, 1.5, 0.0) for azimuth_deg in (-50, 5, 45)]
    return _turns(np.random.default_rng(0), tables, places, speech, None)


def _turns(
    rng: np.random.Generator,
    tables: Tables,
    places: list[Floats],
    speech: Path | None,
    room: Room | None,
) -> Scene:
    voices = speech_corpus(speech, "held-out") if speech else Corpus((FOLDER / "recording.flac",))
    material = Material(voices, Corpus(()))
    stage = Stage(rng, material, tables, _RT60_S, len(places) * _TURN_S, room=room)
    for turn, place in enumerate(places):
        stage.add(f"talker {turn}", stage.speech((turn * _TURN_S, (turn + 1) * _TURN_S)), place)
    audio = stage.take().audio
    return Scene(tables, 0.5 * audio / np.abs(audio).max())
