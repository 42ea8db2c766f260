"""The verdict on an array's wiring, from a few seconds of speech."""

from dataclasses import replace

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Bools, Floats
from hearwhere.edge.frontend.wiring.copies import (
    exact_copies,
    is_noiseless,
    is_reverberant,
    noisy_copies,
)
from hearwhere.edge.frontend.wiring.direct_sound import Arrivals, measure_arrivals
from hearwhere.edge.frontend.wiring.miswiring import Miswiring
from hearwhere.edge.frontend.wiring.reverberation import Reverberation
from hearwhere.edge.frontend.wiring.spectra import FRAME, Speech
from hearwhere.edge.frontend.wiring.timing import Explanation, best_delays, best_order
from hearwhere.edge.rig.model import Rig, Subarray

EVIDENCE = 10.0  # twice the log likelihood ratio that makes a delay or a swap a fault
_CLEAR_MARGIN = 6.0  # the same, over the next best explanation
_CLOSE_SOURCE = 0.2  # the least directivity that a source on the robot gives
_FASTEST_HZ = 48_000  # a sample at a higher rate is under 4 mm of path, like an error of placement
_EXACT_SAMPLES = 512  # each side of the loudest moment
_SAME_PLACE = 0.1  # samples


def diagnose(
    samples: Floats, rig: Rig, subarray: Subarray, rate_hz: int, evidence: float = EVIDENCE
) -> Miswiring | None:
    """What the rig does not already put right, or None if the sound shows too little.

    `samples` (mic, sample) are at the pipeline's rate, with the rig's `inverted` undone but not its
    `delays_us`. They were recorded at `rate_hz`.
    """
    raw = Speech.of(samples, rate_hz)
    wiring = Miswiring.none(len(samples))
    loudest = raw.power.sum(axis=0).argmax() * FRAME
    exact = exact_copies(samples[:, max(loudest - _EXACT_SAMPLES, 0) :][:, : 2 * _EXACT_SAMPLES])
    if exact.any() and not is_noiseless(raw):
        return replace(wiring, copied=np.asarray(exact.any(axis=1)))
    if not raw.is_telling:
        return None
    device_hz = rig.devices[subarray.device].rate_hz or rate_hz
    unit = RATE_HZ / min(device_hz, _FASTEST_HZ)
    most = 4 if unit >= 1 else 8
    known_us = np.concatenate([array.delays_us for array in rig.arrays])[subarray.rows]
    speech = raw.advanced(known_us * 1e-6 * RATE_HZ)
    mics = subarray.mics * RATE_HZ / rig.speed_of_sound
    direct = measure_arrivals(speech, mics, unit * most)
    room = Reverberation(speech, mics, direct.signs)
    delays, order = best_delays(direct, room, unit, most), best_order(direct, room)

    if (copied := _copied(raw, direct, delays)).any():
        return replace(wiring, copied=copied)
    wiring = replace(wiring, inverted=direct.signs < 0)
    best, other = sorted((delays, order), key=lambda explanation: -explanation.evidence)
    if best.evidence >= evidence and room.directivity > _CLOSE_SOURCE:
        evidence += direct.nearby_excuse()
    if best.evidence < evidence:
        return wiring
    certain = min(best.margin, best.evidence - other.evidence) > _CLEAR_MARGIN
    if best is order:
        return replace(wiring, order=order.wiring, certain=certain)
    late = delays.wiring - np.bincount(delays.wiring).argmax()
    return replace(wiring, late_us=1e6 * late * unit / RATE_HZ, certain=certain)


def _copied(speech: Speech, direct: Arrivals, delays: Explanation) -> Bools:
    """Channels that are alike, unless a talker as far from one as from the other explains it."""
    alike = noisy_copies(speech, direct.mics)
    if not alike.any():
        return np.zeros(len(alike), bool)
    distinct = len(alike) - np.tril(alike).any(axis=1).sum()
    # Echoes reach two microphones alike only if the room is symmetric about them, and then every
    # microphone hears what its mirror image does.
    symmetric = distinct >= len(alike) - direct.redundancy and _mirrored(alike, direct.mics)
    # The direct sound should have reached them at different times.
    parted = (
        delays.evidence > EVIDENCE and (alike & (delays.wiring[:, None] != delays.wiring)).any()
    )
    guilty = parted or delays.misfit > EVIDENCE or (not symmetric and is_reverberant(speech))
    return np.asarray(alike.any(axis=1) & guilty)


def _mirrored(alike: Bools, mics: Floats) -> bool:
    """Whether `alike` pairs each microphone with its mirror image in one plane."""
    first, second = mics[np.argwhere(alike)[0]]
    normal = (first - second) / np.linalg.norm(first - second)
    images = mics - 2 * np.outer((mics - (first + second) / 2) @ normal, normal)
    meets = np.linalg.norm(images[:, None] - mics, axis=-1) < _SAME_PLACE
    return bool((meets & (alike | np.eye(len(mics), dtype=bool))).any(axis=1).all())
