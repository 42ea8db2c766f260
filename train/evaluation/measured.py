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
from hearwhere.train.evaluation.suite import Family, Material, Tables, Take
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import convolve
from hearwhere.train.scenes.sounds import with_sensor_noise

_SHORT_S, _SHORT_SNR_DB, _SHORT_CLIPS = 0.25, 5.0, 240


@dataclass(frozen=True)
class _Case:
    files: tuple[Path, ...]  # summed
    channels: slice
    azimuths_deg: tuple[float, ...]
    is_response: bool = False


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
    return families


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
                    _Case((folder / entry["file"],), cut, (math.degrees(math.atan2(y, x)),), True)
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
