"""`doctor`'s check of each array's wiring, which needs someone to speak."""

from collections.abc import Iterator

import numpy as np

from hearwhere.edge.capture.resampling import Resampler
from hearwhere.edge.conventions import Floats
from hearwhere.edge.frontend.wiring.diagnosis import diagnose
from hearwhere.edge.frontend.wiring.miswiring import Miswiring
from hearwhere.edge.frontend.wiring.spectra import Speech
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.setup.finding import Finding

SPEECH_S = 8.0  # to listen for in all, once someone speaks


def holds_speech(frames: Floats, rate_hz: int) -> bool:
    """Whether sounds come and go in frames (sample, channel)."""
    return Speech.of(_samples(frames, rate_hz), rate_hz).is_telling


def check_wiring(rig: Rig, device: int, frames: Floats, rate_hz: int) -> Iterator[Finding]:
    """`frames` is (sample, channel), of all that device's channels."""
    samples, first = _samples(frames, rate_hz), 0
    for index, array in enumerate(rig.arrays):
        rows, first = first + np.arange(len(array.mics)), first + len(array.mics)
        if array.device != device:
            continue
        channels = array.columns - rig.devices[device].first_column
        upright, verdicts = samples[channels] * array.signs[:, None].astype(np.float32), []
        for subarray in rig.subarrays:
            mics = subarray.rows - rows[0]
            if subarray.array == index and (
                found := diagnose(upright[mics], rig, subarray, rate_hz)
            ):
                verdicts.append((mics, found))
        miswiring = Miswiring.joined(len(rows), verdicts)
        if miswiring.faults:
            yield Finding("fail", "wiring", array.name, *miswiring.advice(rig, index))
        elif verdicts:
            detail = "speech shows no copied, inverted, late or swapped channel."
            yield Finding("ok", "wiring", array.name, detail)
        else:
            detail = "nobody spoke. To check it, talk from one side while doctor listens."
            yield Finding("skip", "wiring", array.name, detail)


def _samples(frames: Floats, rate_hz: int) -> Floats:
    return Resampler(frames.shape[1], rate_hz)(frames, last=True)
