"""Loading the kernels before capture starts, so that the first talker causes no overrun."""

from dataclasses import replace

import numpy as np

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.capture.resampling import Resampler
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.locate import Locator
from hearwhere.edge.methods.base import Method
from hearwhere.edge.rig.model import Beam, Rig

_SAMPLES = 5 * STEP_SAMPLES


def warm_up(rig: Rig, method: Method) -> None:
    """Follow one made-up talker, then drive off and follow another, with a localizer of its own."""
    audio = np.zeros((rig.width, 3 * _SAMPLES))  # the silence at the end has tracks held
    audio[rig.columns, : 2 * _SAMPLES] = np.hstack([_bursts(rig, share) for share in (0.3, 0.7)])
    audio[list(rig.playback_columns), -STEP_SAMPLES:] = audio[
        rig.columns[0], _SAMPLES - STEP_SAMPLES : _SAMPLES
    ]
    localizer = Localizer(rig, method)
    localizer.add_pose(_SAMPLES / RATE_HZ, 0.0, 0.0, 0.0)
    localizer.add_pose(2 * _SAMPLES / RATE_HZ, 0.3, 0.0, 0.0)
    for block in array_blocks(audio, rig):
        localizer.step(block)
    Resampler(1, 48_000)(np.zeros((STEP_SAMPLES, 1), np.float32))


def first_step(rig: Rig, method: Method) -> None:
    """Hear one step of silence, which loads the kernels that every step needs."""
    (block,) = array_blocks(np.zeros((rig.width, STEP_SAMPLES)), rig)
    Localizer(rig, method).step(block)


def separate_once(rig: Rig, method: Method) -> None:
    """Hear one step of noise with a beam, which loads all of separation's kernels for a rig."""
    from hearwhere.edge.voices.utterances import load_segmenter

    (block,) = array_blocks(np.random.default_rng(0).normal(0, 0.1, (rig.width, STEP_SAMPLES)), rig)
    Localizer(replace(rig, beams=(Beam("", (1, 0, 0)),)), method, separate=True).step(block)
    load_segmenter()


def locate_once(rig: Rig, method: Method) -> None:
    """Locate a made-up talker in a clip."""
    audio = np.zeros((rig.width, _SAMPLES))
    audio[rig.columns] = _bursts(rig, 0.3)
    Locator(rig, method)(lambda: array_blocks(audio, rig))


def _bursts(rig: Rig, share: float) -> Floats:
    """Bursts of noise (mic, sample), from `share` of the way across the area."""
    rng, time = np.random.default_rng(0), np.arange(_SAMPLES)
    x, y, _ = rig.mics.mean(axis=0)
    spans = rig.area_x or (x + 1, x + 2), rig.area_y or (y - 3, y + 3), rig.talker_heights
    place = [low + share * (high - low) for low, high in spans]
    delays = np.linalg.norm(rig.mics - place, axis=1)[:, None] / rig.speed_of_sound
    shifts = np.exp(-2j * np.pi * np.fft.rfftfreq(_SAMPLES, 1 / RATE_HZ) * (delays - delays.min()))
    dry = rng.normal(0, 0.05, _SAMPLES) * (time % 700 < 200) * (time > 1500)
    return np.fft.irfft(np.fft.rfft(dry) * shifts) + rng.normal(0, 1e-4, (len(delays), _SAMPLES))
