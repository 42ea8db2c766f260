"""The audio of a rig's microphones, for the commands that rely on its channels being right."""

import numpy as np

from hearwhere.calibration.listening import faults
from hearwhere.calibration.listening.arrivals import reach_of, time_claps
from hearwhere.calibration.listening.claps import share_of_sound, sharpen
from hearwhere.calibration.outcome import Unsettled
from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.rig.model import Rig

RUN_CHANNELS = "Run `edge-calibrate channels` first, and use the rig that it writes."
MOSTLY = 0.55


def sharp_microphones(rig: Rig, audio: Floats) -> Floats:
    """`sharpen`ed audio (mic, sample), the right way up and with gains undone."""
    factors = np.concatenate([a.signs * 10 ** (-a.gains_db / 20) for a in rig.arrays])
    return sharpen(audio[rig.columns]) * factors.astype(np.float32)[:, None]


def check_wiring(rig: Rig, sharp: Floats) -> float:
    """Refuse channels that would spoil the answer. Gives the share of the sound that is claps."""
    shares = []
    for subarray in rig.subarrays:
        name, own = rig.arrays[subarray.array].name, sharp[subarray.rows]
        if not own.any():
            raise Unsettled(f"Array {name!r} recorded only silence.", "Check its cable and mixer.")
        found = {
            row: "dead" if original is None else "a copy of another"
            for row, original in faults.dead_or_copied(own).items()
        }
        claps = time_claps(own, reach_of(subarray.mics), either_sign=True)
        shares.append(share_of_sound(own, (claps.starts_s * RATE_HZ).astype(int)))
        if not found and len(claps) > 2 and shares[-1] > MOSTLY:
            flipped = faults.signs(claps.likeness, np.ones(len(own))) < 0
            sure = np.mean(np.abs(np.sign(claps.likeness).mean(axis=1)) < 1) > 0.8
            found = dict.fromkeys(np.flatnonzero(flipped & sure).tolist(), "inverted")
        for row, fault in found.items():
            column = rig.columns[subarray.rows[row]]
            raise Unsettled(
                f"Array {name!r}: channel {column} of the recording is {fault}.", RUN_CHANNELS
            )
    return float(np.mean(shares))
