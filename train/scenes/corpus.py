"""Folders of speech and noise, with part of each held out for evaluation."""

import re
import zlib
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
import soxr

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError

Split = Literal["train", "held-out"]

_SUFFIXES = {".flac", ".wav", ".ogg", ".mp3"}
_LONGEST_S = 60


@dataclass(frozen=True)
class Corpus:
    """Audio files to draw excerpts from."""

    files: tuple[Path, ...]

    def excerpt(self, rng: np.random.Generator, seconds: float, rate_hz: int = RATE_HZ) -> Floats:
        """Part of one file that is not a pause, at unit RMS. A short file is repeated."""
        audio, count = self.whole(rng, rate_hz), round(seconds * rate_hz)
        audio = np.resize(audio, count) if len(audio) < count else audio
        starts = rng.integers(len(audio) - count + 1, size=8)
        excerpts = [audio[start : start + count] for start in starts]
        typical = audio.std()
        chosen = next((e for e in excerpts if e.std() > 0.5 * typical), max(excerpts, key=np.std))
        return np.asarray(chosen / (chosen.std() + 1e-12))

    def whole(self, rng: np.random.Generator, rate_hz: int = RATE_HZ) -> Floats:
        """One file, which must not be changed."""
        return _cached_audio(self.files[rng.integers(len(self.files))], rate_hz)


NO_FILES = Corpus(())


@dataclass(frozen=True)
class Library:
    """Recordings by kind, beside the speech and the noise. Scenes synthesize what is missing."""

    music: Corpus = NO_FILES
    animal: Corpus = NO_FILES
    impact: Corpus = NO_FILES
    machine: Corpus = NO_FILES
    voice: Corpus = NO_FILES


NO_LIBRARY = Library()


def sound_library(folder: Path | None, split: Split) -> Library:
    """The files in FOLDER/SPLIT/KIND, as `edge-train sounds` leaves them."""
    if folder is None:
        return NO_LIBRARY
    kinds = [field.name for field in fields(Library)]
    found = [kind for kind in kinds if (folder / split / kind).is_dir()]
    if not found:
        raise InputError(
            f"{folder / split}: it has none of the folders {', '.join(kinds)}. "
            f"Make them with `edge-train sounds {folder}`."
        )
    return Library(**{kind: Corpus(tuple(_audio_files(folder / split / kind))) for kind in found})


def speech_corpus(folder: Path, split: Split) -> Corpus:
    """The speakers on one side of the split; about one in five is held out.

    The speaker is the file's name up to its first `-` or `_`, as in LibriSpeech and VCTK.
    """
    files = _audio_files(folder)
    speakers = {file: re.split(r"[-_]", file.stem)[0] for file in files}
    held_out = {name for name in speakers.values() if zlib.crc32(name.encode()) % 5 == 0}
    chosen = [file for file in files if (speakers[file] in held_out) == (split == "held-out")]
    if not chosen:
        raise InputError(
            f"{folder}: none of its {len(set(speakers.values()))} speakers falls in the {split} "
            "set. Add speakers, with files named SPEAKER-anything."
        )
    return Corpus(tuple(chosen))


def noise_corpus(folder: Path | None, split: Split) -> Corpus:
    """Every second file by name is held out. With no folder, scenes use synthetic noise alone."""
    if folder is None:
        return NO_FILES
    return Corpus(tuple(_audio_files(folder)[split == "held-out" :: 2]))


def _audio_files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES)
    if not files:
        raise InputError(f"{folder}: no WAV, FLAC, Ogg or MP3 files there. Name a folder of audio.")
    for file in files:
        try:
            if soundfile.info(file).frames == 0:
                raise InputError(f"{file}: holds no audio. Remove it.")
        except soundfile.LibsndfileError as error:
            raise InputError(f"{file}: {error.error_string} Remove or replace it.") from error
    return [file.resolve() for file in files]


def read_audio(file: Path, rate_hz: int) -> Floats:
    """The first minute of the first channel."""
    try:
        with soundfile.SoundFile(file) as sound:
            audio = sound.read(_LONGEST_S * sound.samplerate, "float32", always_2d=True)[:, 0]
            return np.asarray(soxr.resample(audio - audio.mean(), sound.samplerate, rate_hz))
    except soundfile.LibsndfileError as error:
        raise InputError(f"{file}: {error.error_string} Remove or replace it.") from error


_cached_audio = lru_cache(maxsize=1200)(read_audio)
