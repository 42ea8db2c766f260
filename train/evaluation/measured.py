"""Real arrays in real rooms, from folders with a manifest.json. For evaluation only."""

import functools
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.input_files import read_bytes
from hearwhere.train.evaluation.labels import Label
from hearwhere.train.evaluation.paper_room import clip_label
from hearwhere.train.evaluation.suite import Family, Material, Tables, Take
from hearwhere.train.evaluation.voices import KINDS, other_sound
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import convolve
from hearwhere.train.scenes.sounds import unit, with_sensor_noise

_SHORT_S, _SHORT_SNR_DB, _SHORT_CLIPS = 0.25, 5.0, 240
_BESIDE_DEG = 15.0


@dataclass(frozen=True)
class _Case:
    files: tuple[Path, ...]  # summed
    channels: slice
    azimuths_deg: tuple[float, ...]
    is_response: bool = False
    array: str = ""


def measured_families(material: Material) -> list[Family]:
    """Each set's single-source cases whole and as short noisy clips, then its multi-source ones."""
    if material.measured is None:
        return []
    families = []
    for name, read in (("polimi", _polimi), ("dietzen", _dietzen), ("respeaker", _respeaker)):
        mics, cases = read(material.measured)
        rig: Tables = {"version": 1, "array": [{"name": name, "mics": mics.tolist()}]}
        single = [case for case in cases if len(case.azimuths_deg) == 1]
        several = [case for case in cases if len(case.azimuths_deg) > 1]
        for ending, make, own, count in (
            ("", _whole, single, len(single)),
            (" short noisy", _short, single, _SHORT_CLIPS),
            (" talkers", _stream, several, len(several)),
        ):
            if own:
                maker = functools.partial(make, own, material.speech)
                families.append(
                    Family(
                        f"measured {name}{ending}",
                        count,
                        maker,
                        {"": ("take", rig)},
                        make is _short,
                    )
                )
        if name == "polimi":
            for kind in KINDS:
                maker = functools.partial(_beside, kind, single, material)
                families.append(
                    Family(f"measured {name} beside {kind}", 48, maker, {"": ("take", rig)})
                )
    return [*families, *_ntnu(material), *_dechorate(material)]


def read_manifest(folder: Path) -> dict[str, Any]:
    """What a measured set says of its files."""
    path = folder / "manifest.json"
    try:
        manifest: dict[str, Any] = json.loads(read_bytes(path, "a manifest", 100))
    except (InputError, ValueError) as error:
        raise InputError(f"{folder}: no readable manifest.json. Check --measured.") from error
    return manifest


def _polimi(root: Path) -> tuple[Floats, list[_Case]]:
    """Positions 4 to 9, on each of the eight cuts of four microphones."""
    folder = root / "polimi_ula32_rir"
    manifest, cases = read_manifest(folder), []
    for entry in manifest["files"]:
        if int(entry["scene"].removeprefix("src")) >= 4:
            for cut in (slice(0, 4), slice(4, 8)):
                x, y, _ = entry["position"] - np.mean(
                    manifest["arrays"][entry["array"]][cut], axis=0
                )
                cases.append(
                    _Case(
                        (folder / entry["file"],),
                        cut,
                        (math.degrees(math.atan2(y, x)),),
                        True,
                        entry["array"],
                    )
                )
    mics = np.array(manifest["arrays"]["a"][:4])
    return mics - mics.mean(axis=0), cases


def _dietzen(root: Path) -> tuple[Floats, list[_Case]]:
    folder = root / "dietzen_ula5_speech"
    manifest = read_manifest(folder)
    azimuths = {folder / entry["file"]: entry["azimuth_deg"] for entry in manifest["files"]}
    groups = [(file,) for file in azimuths]
    groups += [
        tuple(f for f in azimuths if f.name.startswith(prefix)) for prefix in ("isclp", "sqrt")
    ]
    cases = [_Case(files, slice(None), tuple(azimuths[file] for file in files)) for files in groups]
    return np.array(manifest["arrays"]["ula5"]), cases


def _respeaker(root: Path) -> tuple[Floats, list[_Case]]:
    folder = root / "respeaker_usb4_speech"
    manifest = read_manifest(folder)
    cases = [
        _Case(
            (folder / entry["file"],),
            slice(None),
            tuple(s["azimuth_deg"] for s in entry["sources"]),
        )
        for entry in manifest["files"]
    ]
    return np.array(manifest["arrays"]["respeaker"]), cases


def _ntnu(material: Material) -> list[Family]:
    """Takes 4 to 10 from each angle. The first three have served to choose between models."""
    assert material.measured is not None
    folder = material.measured / "ntnu_triangle3"
    if not folder.is_dir():
        return []
    manifest = read_manifest(folder)
    cases = [
        _Case((folder / entry["file"],), slice(None), (entry["azimuth_deg"],))
        for entry in manifest["files"]
        if int(Path(entry["file"]).stem[-2:]) > 3
    ]
    sets = {"": ("take", {"array": [{"mics": manifest["arrays"]["triangle"]}]})}
    make = functools.partial(_whole, cases, material.speech)
    return [Family("measured ntnu", len(cases), make, sets, scalable=False)]


def _dechorate(material: Material) -> list[Family]:
    """Six pairs that were placed by hand across a room, and one loudspeaker."""
    assert material.measured is not None
    folder = material.measured / "dechorate_12mic_rir"
    if not folder.is_dir():
        return []
    manifest = read_manifest(folder)
    files = manifest["files"]
    pairs = np.reshape([manifest["arrays"][entry["array"]] for entry in files], (-1, 2, 3))
    arrays = [
        {"mics": (pair - pair.mean(axis=0)).tolist(), "position": pair.mean(axis=0).tolist()}
        for pair in pairs
    ]
    boards = [{**array, "device": f"usb{index}"} for index, array in enumerate(arrays)]
    area = {"x": [0, manifest["room_m"][0]], "y": [0, manifest["room_m"][1]]}
    sets = {
        name: ("take", {"array": own, "area": area})
        for name, own in (("boards", boards), ("one clock", arrays))
    }
    paths, place = [folder / entry["file"] for entry in files], np.array(files[0]["position"])
    make = functools.partial(_across_the_room, paths, place, material.speech)
    return [Family("measured dechorate", 16, make, sets)]


def _across_the_room(
    files: list[Path], place: Floats, speech: Corpus, rng: np.random.Generator, _index: int
) -> dict[str, Take]:
    responses = np.vstack([soundfile.read(file, dtype="float32")[0].T for file in files])
    return {"take": Take(convolve(speech.excerpt(rng, 1.0), responses), [clip_label(place)])}


def _beside(
    kind: str, cases: list[_Case], material: Material, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    """A second of a voice and of another sound as loud. Only the voice is labelled."""
    case = cases[index % len(cases)]
    others = [
        other
        for other in cases
        if (other.channels, other.array) == (case.channels, case.array)
        and abs(other.azimuths_deg[0] - case.azimuths_deg[0]) > _BESIDE_DEG
    ]
    played = (
        (material.speech.excerpt(rng, 1.0), case),
        (other_sound(kind, material.library, rng, RATE_HZ), others[rng.integers(len(others))]),
    )
    heard = (
        unit(convolve(dry, soundfile.read(own.files[0], dtype="float32")[0].T[own.channels]))
        for dry, own in played
    )
    return {"take": Take(np.add(*heard), _labels(case))}


def _audio(case: _Case, speech: Corpus, rng: np.random.Generator) -> Floats:
    parts = [soundfile.read(file, dtype="float32")[0].T[case.channels] for file in case.files]
    audio = np.sum([part[:, : min(p.shape[1] for p in parts)] for part in parts], axis=0)
    return convolve(speech.excerpt(rng, 3.0), audio) if case.is_response else np.asarray(audio)


def _labels(case: _Case, start: float | None = None, end: float | None = None) -> list[Label]:
    return [Label("", f"talker {n}", start, end, float(a)) for n, a in enumerate(case.azimuths_deg)]


def _whole(
    cases: list[_Case], speech: Corpus, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    return {"take": Take(_audio(cases[index], speech, rng), _labels(cases[index]))}


def _stream(
    cases: list[_Case], speech: Corpus, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    """When each talker speaks is not labelled, so all are taken to speak throughout."""
    audio = _audio(cases[index], speech, rng)
    return {"take": Take(audio, _labels(cases[index], 0.0, audio.shape[1] / RATE_HZ))}


def _short(
    cases: list[_Case], speech: Corpus, rng: np.random.Generator, index: int
) -> dict[str, Take]:
    """A window that is not a pause: at least half the recording's RMS."""
    case = cases[index % len(cases)]
    audio, count = _audio(case, speech, rng), round(_SHORT_S * RATE_HZ)
    windows = [
        audio[:, start : start + count] for start in rng.integers(audio.shape[1] - count, size=32)
    ]
    window = next((w for w in windows if w.std() > 0.5 * audio.std()), windows[0])
    return {"take": Take(with_sensor_noise(rng, window, _SHORT_SNR_DB), _labels(case))}
