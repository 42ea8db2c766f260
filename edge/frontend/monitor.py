"""Which of a rig's microphones can be trusted, and why the others cannot."""

import logging

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.frontend.channels import picker
from hearwhere.edge.frontend.health import FAULTS, Health
from hearwhere.edge.frontend.wiring.copies import CopyWatch
from hearwhere.edge.frontend.wiring.miswiring import Miswiring
from hearwhere.edge.frontend.wiring.watch import WiringWatch
from hearwhere.edge.rig.model import Rig, Subarray
from hearwhere.edge.rig.shape import principal_axes

_log = logging.getLogger(__name__)

_JUDGED_BY_WIRING = FAULTS.index("ok"), FAULTS.index("inverted")
_REMEDIES = {
    "dead": "Check its wiring, the rig's channels, and the capture volume in alsamixer.",
    "clipping": "Lower its capture volume in alsamixer.",
    "disconnected": "Check its wiring, and the rig's channels.",
    "inverted": "Mend its wiring, or change `inverted` in the rig.",
}


class Monitor:
    """Watches each microphone's level all the time, and each subarray's wiring now and then."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._health = [Health(subarray.mics) for subarray in rig.subarrays]
        self._wiring = [WiringWatch(rig, subarray) for subarray in rig.subarrays]
        self._copies = CopyWatch(rig)
        self._watched = [
            (subarray.device, picker(subarray.rows), health, wiring)
            for subarray, health, wiring in zip(
                rig.subarrays, self._health, self._wiring, strict=True
            )
        ]
        self._firsts = np.cumsum([0, *(len(array.mics) for array in rig.arrays)])
        self.retractions = 0  # how often channels that were in use have proved to be miswired
        self.clear()

    def clear(self) -> None:
        """Trust all microphones."""
        for _, _, health, wiring in self._watched:
            health.clear()
            wiring.clear()
        self._copies.clear()
        self._loudest = 0.0
        self._said: set[str] = set()
        self.faults: dict[str, dict[str, str]] = {}  # array, then microphone, to its fault
        self.bad_channels: tuple[int, ...] = ()  # the same, as channels of a recording
        self.trusted: Bools = np.ones(len(self._rig.mics), bool)  # those to listen with
        self.miswired = False

    def check(self, block: Block, raw: Floats, streaming: bool) -> bool:
        """Take in a block's microphones (mic, sample); whether anything changed.

        In a clip, which is not `streaming`, a fault never clears.
        """
        changed = self._copies.hear(raw, any(block.dropout), streaming)
        loudest, self._loudest = self._loudest, 0.0
        for device, rows, health, wiring in self._watched:
            if block.valid[device]:
                samples = raw[rows]
                if health.check(samples, loudest * (loudest > health.power), streaming):
                    changed = True
                    wiring.restart(np.isin(health.faults, _JUDGED_BY_WIRING))
                elif block.dropout[device]:
                    wiring.restart()
                changed |= wiring.hear(samples, block.rate_hz, streaming)
            self._loudest = max(self._loudest, health.power)
        if changed:
            self._review()
        return changed

    def conclude(self) -> bool:
        """A clip has ended; whether anything changed."""
        changes = [health.conclude() | wiring.conclude() for _, _, health, wiring in self._watched]
        if any(changes):
            self._review()
        return any(changes)

    def _review(self) -> None:
        rig, said, before = self._rig, self._said, self.trusted
        self.faults, self.trusted, self.miswired = {}, before.copy(), False
        channels, messages = [], []
        for index, array in enumerate(rig.arrays):
            failed, miswiring = self._review_array(index)
            faults = failed | miswiring.faults
            if faults:
                self.faults[array.name] = {str(mic): faults[mic] for mic in sorted(faults)}
                channels += array.columns[list(faults)].tolist()
            messages += self._messages(index, failed, miswiring)
            if miswiring.faults:
                rows = slice(*self._firsts[index : index + 2])
                self.miswired = True
                self.retractions += bool((before & ~self.trusted)[rows].any())
        self.bad_channels, self._said = tuple(sorted(channels)), set(messages)
        for message in messages:
            if message not in said:
                _log.warning("%s", message)

    def _review_array(self, index: int) -> tuple[dict[int, str], Miswiring]:
        """Update `trusted`, and give the array's failed microphones and its miswiring."""
        first, end = self._firsts[index : index + 2]
        failed: dict[int, str] = {}
        verdicts = []
        for subarray, health, wiring in zip(
            self._rig.subarrays, self._health, self._wiring, strict=True
        ):
            if subarray.array == index:
                mics, trusted = subarray.rows - first, health.faults == 0
                failed |= {int(mics[m]): FAULTS[health.faults[m]] for m in np.flatnonzero(~trusted)}
                verdict = self._copies.verdict(subarray) or wiring.verdict
                if verdict is not None:
                    verdicts.append((mics, verdict))
                    trusted[list(verdict.faults)] = False
                    trusted &= verdict.certain and _suffice(subarray, trusted)
                self.trusted[subarray.rows] = trusted
        return failed, Miswiring.joined(end - first, verdicts)

    def _messages(self, index: int, failed: dict[int, str], miswiring: Miswiring) -> list[str]:
        array, messages = self._rig.arrays[index], []
        if miswiring.faults:
            cause, remedy = miswiring.advice(self._rig, index)
            heard = self.trusted[slice(*self._firsts[index : index + 2])].any()
            effect = "It goes on with the rest." if heard else "It gives no directions until then."
            messages.append(f"Array {array.name!r}: {cause} {remedy} {effect}")
        if list(failed.values()) == ["dead"] * len(array.mics):
            return [f"Array {array.name!r} gives no sound at all. {_REMEDIES['dead']}"]
        return messages + [
            f"Array {array.name!r}: microphone {mic} (channel {array.columns[mic]} of the "
            f"recording) is {fault}, and is left out. {_REMEDIES[fault]}"
            for mic, fault in failed.items()
            if mic not in miswiring.faults
        ]


def _suffice(subarray: Subarray, rest: Bools) -> bool:
    """Whether the rest are a majority that sees in as many dimensions as the whole does."""
    if rest.sum() < max(3, len(rest) // 2 + 1):
        return False
    whole, remaining = (
        np.count_nonzero(principal_axes(mics, subarray.facing)[1])
        for mics in (subarray.mics, subarray.mics[rest])
    )
    return bool(remaining >= whole)
