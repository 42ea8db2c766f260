"""What is wrong with an array's channels, and what to do about it."""

from dataclasses import dataclass

import numpy as np

from hearwhere.edge.conventions import Bools, Floats, Ints
from hearwhere.edge.rig.model import Rig


@dataclass(frozen=True, eq=False)
class Miswiring:
    """Each field but the last has an entry for each microphone."""

    copied: Bools
    inverted: Bools
    late_us: Floats  # behind most others; negative if early
    order: Ints  # the microphone whose channel really carries this one
    certain: bool = True  # False if another wiring explains the sound almost as well

    @classmethod
    def none(cls, count: int) -> "Miswiring":
        """Nothing is wrong."""
        return cls(np.zeros(count, bool), np.zeros(count, bool), np.zeros(count), np.arange(count))

    @classmethod
    def joined(cls, count: int, subarrays: list[tuple[Ints, "Miswiring"]]) -> "Miswiring":
        """That of `count` microphones, from the indices and the miswiring of some of them."""
        whole = cls.none(count)
        for mics, own in subarrays:
            whole.copied[mics] |= own.copied
            whole.inverted[mics] |= own.inverted
            whole.late_us[mics] += own.late_us
            whole.order[mics] = whole.order[mics[own.order]]
        certain = all(own.certain for _, own in subarrays)
        return cls(whole.copied, whole.inverted, whole.late_us, whole.order, certain)

    @property
    def swapped(self) -> Bools:
        """The microphones that are on another's channel."""
        return np.asarray(self.order != np.arange(len(self.order)))

    @property
    def faults(self) -> dict[int, str]:
        """The word for each microphone that is affected."""
        kinds = {
            "swapped": self.swapped,
            "late": self.late_us > 0,
            "early": self.late_us < 0,
            "inverted": self.inverted,
            "copied": self.copied,
        }
        return {int(mic): kind for kind, mics in kinds.items() for mic in np.flatnonzero(mics)}

    def advice(self, rig: Rig, index: int) -> tuple[str, str]:
        """The cause and the remedy, if this is the miswiring of that array of the rig."""
        array = rig.arrays[index]
        device = rig.devices[array.device]
        if self.copied.any():
            remedy = (
                "Record the card's raw channels, by its own name from `edge-localize devices`, and "
                f"check the rig's channels. {device.firmware}"
            )
            cause = f"{_subject(self.copied)} copied to or from other channels, as by a mono mix."
            return cause, remedy.strip()
        causes, keys = [], []
        if self.inverted.any():
            causes.append(f"{_subject(self.inverted)} inverted against the others")
            flipped = (self.inverted ^ (array.signs < 0))[self.order]
            keys.append(f"inverted = {np.flatnonzero(flipped).tolist()}")
        for late_us in np.unique(self.late_us[self.late_us != 0]):
            side = "late" if late_us > 0 else "early"
            causes.append(f"{_subject(self.late_us == late_us)} {abs(late_us):.1f} µs {side}")
        if self.late_us.any():
            keys.append(f"delays_us = {np.round(array.delays_us + self.late_us, 1).tolist()}")
        if self.swapped.any():
            causes.append(f"{_subject(self.swapped)} on each other's channels")
            keys.append(f"channels = {(array.columns - device.first_column)[self.order].tolist()}")
        cause, lines = ", and ".join(causes), f"`{'` and `'.join(keys)}` in its [[array]]"
        if self.certain:
            return f"{cause}.", f"Write {lines}, or mend the wiring."
        return (
            f"its channels do not fit its microphones. Most likely, {cause}.",
            f"Check the rig with `edge-calibrate channels` and `spacing`, or try {lines}.",
        )


def _subject(mics: Bools) -> str:
    numbers = np.flatnonzero(mics).tolist()
    return f"microphones {numbers} are" if len(numbers) > 1 else f"microphone {numbers[0]} is"
