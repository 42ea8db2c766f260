"""Loading the kernels before capture starts, so that the first talker causes no overrun."""

import numpy as np

from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES
from hearwhere.edge.localizer import Localizer
from hearwhere.edge.methods.base import Method
from hearwhere.edge.rig.model import Rig

_STEPS = 8


def warm_up(rig: Rig, method: Method) -> None:
    """Follow bursts of noise, from where a talker could be, with a localizer of its own."""
    rng, count = np.random.default_rng(0), _STEPS * STEP_SAMPLES
    bursts = rng.normal(0, 0.05, count) * (np.arange(count) % 700 < 200) * (np.arange(count) > 2000)
    centre = rig.mics.mean(axis=0)
    place = [
        np.mean(rig.area_x or centre[0] + 1.5),
        np.mean(rig.area_y or centre[1] + 0.5),
        np.mean(rig.talker_heights),
    ]
    delays = np.linalg.norm(rig.mics - place, axis=1)[:, None] / rig.speed_of_sound
    shifts = np.exp(-2j * np.pi * np.fft.rfftfreq(count, 1 / RATE_HZ) * (delays - delays.min()))
    audio = np.zeros((rig.width, count))
    audio[rig.columns] = np.fft.irfft(np.fft.rfft(bursts) * shifts) + rng.normal(
        0, 1e-4, (len(delays), count)
    )
    localizer = Localizer(rig, method)
    for block in array_blocks(audio, rig):
        localizer.step(block)
