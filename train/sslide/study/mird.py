"""MIRD's 8 cm line (Hadad et al., IWAENC 2014): the real responses, or a simulated twin."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
import soxr

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.features.place_map import FRAME
from hearwhere.edge.rig.load import build_rig
from hearwhere.train.evaluation.paper_room import SNR_DB
from hearwhere.train.scenes import sounds
from hearwhere.train.scenes.corpus import Corpus
from hearwhere.train.scenes.room import convolve
from hearwhere.train.sslide.clips import clip_rows
from hearwhere.train.sslide.site import Site

RT60S = (0.16, 0.36, 0.61)
SPOTS = [(range_m, angle_deg) for range_m in (1, 2) for angle_deg in range(-90, 91, 15)]
_MICS, _RECORDED_HZ, _KEPT_S = 8, 48_000, 2


def mird_site() -> Site:
    """The lab is 6 x 6 x 2.4 m. The line stands off its centre, where echoes would coincide."""
    rig = build_rig({"array": [{"name": "mird", "ula": {"count": _MICS, "spacing": 0.08}}]})
    return Site(rig, (6.0, 6.0, 2.4), (2.75, 3.25, 1.1))


def spot_places() -> Floats:
    """(spot, 3) in the rig's frame."""
    ranges, angles = np.array(SPOTS).T
    turns = np.radians(angles)
    return np.stack([ranges * np.cos(turns), ranges * np.sin(turns), 0 * turns], axis=1)


def twin_responses(rt60_s: float) -> list[Floats]:
    """(mic, sample) for each of `SPOTS`, simulated."""
    site = mird_site()
    room, mics = site.room(rt60_s), site.rig.mics + site.origin
    return [room.responses(place + site.origin, mics) for place in spot_places()]


def mird_files(folder: Path, rt60_s: float) -> list[Path]:
    """The file for each of `SPOTS`, anywhere under `folder`."""
    found, files = sorted(folder.rglob("*.mat")), []
    for range_m, angle_deg in SPOTS:
        ending = f"{rt60_s:.3f}s)_8-8-8-8-8-8-8_{range_m}m_{angle_deg % 360:03}.mat"
        file = next((file for file in found if file.name.endswith(ending)), None)
        if file is None:
            raise InputError(
                f"{folder}: no file's name ends in {ending}. Unpack MIRD's three 8-8-8-8-8-8-8 "
                "archives there, or leave out --mird to use the simulated twin."
            )
        files.append(file)
    return files


def real_responses(folder: Path, rt60_s: float) -> list[Floats]:
    """As `twin_responses`, from the database."""
    responses = [_read(file) for file in mird_files(folder, rt60_s)]
    # Which end the channels start from is read off the direct sound, and not assumed.
    arrivals = np.abs(responses[SPOTS.index((1, 45))]).argmax(axis=1)
    return responses if arrivals[-1] < arrivals[0] else [own[::-1] for own in responses]


def mird_rows(
    responses: Callable[[], list[Floats]], speech: Corpus, frames: int, rng: np.random.Generator
) -> np.ndarray:
    """An excerpt from each file of `speech`, spoken at every spot."""
    spots, rows = responses(), []
    for file in speech.files:
        dry = Corpus((file,)).excerpt(rng, frames * FRAME / RATE_HZ)
        heard = [
            sounds.with_sensor_noise(rng, sounds.unit(convolve(dry, r)), SNR_DB) for r in spots
        ]
        rows.append(clip_rows(np.array(heard), spot_places()))
    return np.concatenate(rows)


def _read(file: Path) -> Floats:
    try:
        response = np.asarray(scipy.io.loadmat(file)["impulse_response"], np.float32)
    except Exception as error:  # SciPy has many kinds for a damaged file
        raise InputError(f"{file}: holds no readable impulse_response. Unpack it again.") from error
    if response.ndim != 2 or response.shape[1] != _MICS or not np.isfinite(response).all():
        raise InputError(f"{file}: not a response at {_MICS} microphones. Unpack it again.")
    return np.asarray(soxr.resample(response[: _KEPT_S * _RECORDED_HZ], _RECORDED_HZ, RATE_HZ).T)
