"""A library of sounds from Debian's packages, of which whole packages are held out."""

import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import HearwhereError
from hearwhere.train.scenes.corpus import Split, read_audio
from hearwhere.train.scenes.demo import speak


class Package(NamedTuple):
    """For each kind of sound, the patterns of its files below `folder`."""

    split: Split
    folder: str
    patterns: dict[str, str]


PACKAGES = {
    "colobot-common-sounds": Package(
        "train", "games/colobot", {"music": "music/*", "machine": "sounds/*"}
    ),
    "drascula-music": Package("train", "scummvm/drascula", {"music": "audio/*"}),
    "extremetuxracer-data": Package("train", "games/etr", {"music": "music/*.ogg"}),
    "fillets-ng-data-cs": Package("train", "games/fillets-ng/sound", {"voice": "[ab]*/cs/*.ogg"}),
    "fillets-ng-data-nl": Package("train", "games/fillets-ng/sound", {"voice": "c[a-h]*/nl/*.ogg"}),
    "gcompris-qt-data": Package(
        "train", "gcompris-qt/rcc", {"music": "instruments.rcc", "animal": "explore_farm*.rcc"}
    ),
    "hyperrogue-music": Package(
        "train",
        "hyperrogue",
        {
            "music": "music/*.ogg",
            "animal": "sounds/bull* sounds/mouse* sounds/seen-eagle* sounds/seen-frog* **/*woof*",
            "impact": "sounds/hit-[acs]* sounds/*gate* sounds/pickup* sounds/trap* sounds/expl*",
        },
    ),
    "klettres-data": Package("train", "klettres", {"voice": "*/*/*.ogg"}),
    "lincity-ng-data": Package(
        "train",
        "games/lincity-ng/sounds",
        {
            "animal": "Farm* Organic* Parkland*",
            "impact": "Blacksmith* Build* Raze*",
            "machine": "*Mine* Industry* *Mill* Power* Rail* Recycle* Substation* Trafic*",
        },
    ),
    "lmms-common": Package(
        "train",
        "lmms/samples",
        {"music": "instruments/* latin/* bassloops/* beats/*", "impact": "drums/* misc/[dhms]*"},
    ),
    "sonic-pi-samples": Package(
        "train",
        "sonic-pi/samples",
        {
            "music": "guit_* loop_[a-z]* ambi_piano* ambi_glass*",
            "animal": "misc_crow*",
            "impact": "drum_* perc_* tabla_* elec_*",
            "machine": "loop_3d* mehackit_* glitch_robot* ambi_soft* ambi_drone*",
        },
    ),
    "tuxpaint-stamps-default": Package(
        "train",
        "tuxpaint/stamps",
        {
            "music": "hobbies/music/**/*.ogg",
            "animal": "animals/**/*.ogg",
            "machine": "household/**/*.ogg vehicles/**/*.ogg",
            "voice": "animals/birds/*_desc*.ogg household/*_desc*.ogg food/fruit/*_desc*.ogg",
        },
    ),
    "wesnoth-1.16-data": Package(
        "train",
        "games/wesnoth/1.16/data/core/sounds",
        {
            "music": "horn-signals/* fanfare*",
            "animal": "ambient/*bird* ambient/night* bat-hit* gryphon* horse* tusker* wolf*",
            "impact": "axe* cave-in* club.* explosion* fist* gunshot* mace.* open-chest* staff.*",
        },
    ),
    "frozen-bubble-data": Package("held-out", "games/frozen-bubble", {"music": "snd/*zik*"}),
    "ktuberling-data": Package("held-out", "ktuberling/sounds", {"voice": "??/[a-h]*.ogg"}),
    "minetest-data": Package(
        "held-out",
        "games/minetest",
        {"impact": "**/*door_close* **/*break* **/*place_node* **/*dug_* **/tnt_explode*"},
    ),
    "scratch": Package(
        "held-out",
        "scratch/Media/Sounds",
        {
            "music": "Music*/[CDGJMTXx]* Music*/HipHop* Instruments/*",
            "animal": "Animal/*",
            "impact": "Percussion/* Effects/DoorClose* Effects/Pop* Human/FingerSnap*",
        },
    ),
}
_SPOKEN_NAME = "_desc"  # Tux Paint keeps a stamp's spoken name beside its sound
_JOINED_S = 20
_FIRST_OGG_PAGE = b"OggS\x00\x02"
_SYNTHETIC_VOICES = ("en-us+m2", "de+f2", "fr+m4", "es+f4", "ru+m6", "hi+f1", "it+m7", "pl+f5")


def write_library(folder: Path) -> None:
    """Fill FOLDER/SPLIT/KIND. Each package's licence goes beside it, and marks it as done."""
    for name, package in PACKAGES.items():
        if not (folder / package.split / f"{name}.copyright").exists():
            with tempfile.TemporaryDirectory() as unpacked:
                _unpack(name, Path(unpacked))
                write_package(name, Path(unpacked), folder)
    write_synthetic_voices(folder)


def write_package(name: str, unpacked: Path, folder: Path) -> None:
    """Convert the sounds of one package, which lies in `unpacked`."""
    split, below, patterns = PACKAGES[name]
    share = unpacked / "usr/share"
    for kind, own in patterns.items():
        files = {file for pattern in own.split() for file in (share / below).glob(pattern)}
        chosen = sorted(f for f in files if kind == "voice" or _SPOKEN_NAME not in f.name)
        parts = (part for file in chosen for part in _parts(file))
        sounds = (sound for part in parts if (sound := _usable(part)) is not None)
        for index, sound in enumerate(_joined(sounds) if kind == "voice" else sounds):
            _write(folder / split / kind / f"{name}-{index:03}.wav", sound)
    licence = (share / "doc" / name / "copyright").read_bytes()
    (folder / split / f"{name}.copyright").write_bytes(licence)


def write_synthetic_voices(folder: Path) -> None:
    """A speech synthesizer is a voice too. It reads numbers, which every language has."""
    rng = np.random.default_rng(0)
    for index, voice in enumerate(_SYNTHETIC_VOICES):
        words = ", ".join(map(str, rng.integers(10 ** rng.integers(1, 6, 10))))
        _write(folder / "train/voice" / f"espeak-{index}.wav", speak(voice, words))


def _unpack(name: str, folder: Path) -> None:
    try:
        subprocess.run(["apt-get", "-qq", "download", name], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", next(folder.glob("*.deb")), folder], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise HearwhereError(
            f"Cannot get the package {name}: {error} Run this on Debian 12, after `apt-get update`."
        ) from error


def _parts(file: Path) -> Iterable[Path]:
    """The file itself, or each Ogg stream in a Qt resource file, written beside it."""
    if file.suffix != ".rcc":
        yield file
        return
    content = file.read_bytes()
    for start in (match.start() for match in re.finditer(_FIRST_OGG_PAGE, content)):
        length = int.from_bytes(content[start - 4 : start], "big")
        (part := file.with_suffix(".ogg")).write_bytes(content[start : start + length])
        yield part


def _usable(file: Path) -> Floats | None:
    """The sound at full scale, less the silence at its ends."""
    try:
        soundfile.info(file)
    except soundfile.LibsndfileError:  # packages hold a few files in formats of their own
        return None
    sound = read_audio(file, RATE_HZ)
    loud = np.flatnonzero(np.abs(sound) > 0.01 * np.abs(sound).max(initial=0))
    if len(loud) < RATE_HZ // 200:
        return None
    return np.asarray(sound[max(loud[0] - 64, 0) : loud[-1] + 800] / np.abs(sound).max())


def _joined(words: Iterable[Floats]) -> Iterable[Floats]:
    """Single words, strung together."""
    run: list[Floats] = []
    for word in words:
        run.append(word)
        if sum(map(len, run)) > _JOINED_S * RATE_HZ:
            yield np.concatenate(run)
            run = []


def _write(path: Path, sound: Floats) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.9 * sound / np.abs(sound).max(), RATE_HZ)
