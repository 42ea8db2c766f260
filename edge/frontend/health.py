"""Telling which microphones of an array have failed, by comparing them with each other."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.shape import distances

FAULTS = ("ok", "dead", "clipping", "disconnected", "inverted")
_OK, _DEAD, _CLIPPING, _DISCONNECTED, _INVERTED = range(5)

_METRES_A_SAMPLE = 343 / RATE_HZ
_DEAD_RATIO = 10**-3.0  # of the loudest microphone's power
_RAIL_SAMPLES = 8  # of a step, at its extreme value
_LINKED, _UNLINKED = 0.6, 0.2  # correlation with the best of the nearest neighbours
_NEIGHBOURS = 3
_IN_STEP_RADIANS = 1.0  # between neighbours, up to which a sound reaches both alike
_SUSPECT_FOR, _TRUST_AFTER = 3.0, 48.0  # steps that tell


class Health:
    """A fault must last a few steps to count, and be gone for three seconds of sound to clear."""

    def __init__(self, mics: Floats) -> None:
        self.faults = np.zeros(len(mics), np.int64)  # indices into FAULTS
        self.power = 0.0
        self._doubts = np.zeros(len(mics))
        nearest = np.argsort(distances(mics), axis=1)[:, 1 : _NEIGHBOURS + 1]
        self._neighbours = np.ascontiguousarray(nearest)
        self._widest_gap = float(np.sort(distances(mics), axis=1)[:, 1].max() / _METRES_A_SAMPLE)

    def check(self, samples: Floats, loudest: float, forgiving: bool) -> bool:
        """Take in a step's raw samples (mic, sample); whether `faults` changed.

        `loudest` is the greatest `power` among the rig's arrays.
        """
        changed, self.power = _check(
            samples,
            self._neighbours,
            self._widest_gap,
            loudest,
            forgiving,
            self._doubts,
            self.faults,
        )
        return changed

    def clear(self) -> None:
        """Trust all microphones again."""
        self.faults[:] = self._doubts[:] = 0
        self.power = 0.0


@kernel
def _measure(samples: Floats, neighbours: Ints) -> tuple[Floats, Ints, Floats]:
    """Each microphone's power, samples at its rail, and best correlation with a neighbour."""
    mics, count = samples.shape
    means, powers, railed = np.zeros(mics, np.float32), np.zeros(mics), np.zeros(mics, np.int64)
    for mic in range(mics):
        line, bits = samples[mic], samples[mic].view(np.int32)
        total, largest, power, hits = np.float32(0), np.int32(0), np.float32(0), np.int32(0)
        for n in range(count):
            total += line[n]
            largest = max(largest, np.int32(bits[n] & 0x7FFFFFFF))
        means[mic] = mean = total / np.float32(count)
        rail = np.full(1, largest, np.int32).view(np.float32)[0] * np.float32(0.9999)
        for n in range(count):
            power += (line[n] - mean) * (line[n] - mean)
            hits += np.int32(abs(line[n]) >= rail)
        # In a quiet signal, many samples share the top step of the converter.
        powers[mic], railed[mic] = power, hits * (rail > 0.01 and power > 0.03 * count * rail**2)
    links = np.full(mics, -1.0)
    for mic in range(mics):
        for other in neighbours[mic]:
            if links[mic] < _LINKED:
                product = np.float32(0)
                for n in range(count):
                    product += (samples[mic, n] - means[mic]) * (samples[other, n] - means[other])
                links[mic] = max(links[mic], product / np.sqrt(powers[mic] * powers[other] + 1e-40))
    return powers, railed, links


@kernel
def _check(
    samples: Floats,
    neighbours: Ints,
    widest_gap: float,
    loudest: float,
    forgiving: bool,
    doubts: Floats,
    faults: Ints,
) -> tuple[bool, float]:
    powers, railed, links = _measure(samples, neighbours)
    mics = len(samples)
    greatest = second = 0.0
    for power in powers:
        greatest, second = max(greatest, power), max(second, min(greatest, power))
    typical = second if mics > 2 and second > 0 else greatest
    # Sound that the array as a whole hears in step shows up any microphone that does not.
    in_step = mics > 2 and np.sum(links > _LINKED) >= max(2, mics // 2)
    if in_step and links.min() < _LINKED:
        line = samples[np.argmax(links)]
        radians_a_sample = np.sqrt(np.sum((line[1:] - line[:-1]) ** 2) / powers[np.argmax(links)])
        in_step = radians_a_sample * widest_gap < _IN_STEP_RADIANS
    changed = False
    for mic in range(mics):
        fault = _OK
        if powers[mic] < _DEAD_RATIO * max(typical, _DEAD_RATIO * loudest) and not (
            in_step and links[mic] > _LINKED
        ):
            fault = _DEAD
        elif railed[mic] >= _RAIL_SAMPLES and 2 * np.sum(railed >= 2) <= mics:
            fault = _CLIPPING  # when most clip, the sound is simply loud, and all are kept
        elif in_step and links[mic] < _UNLINKED:
            fault = _INVERTED if links[mic] < -_UNLINKED * 2 else _DISCONNECTED
        if fault != _OK:
            doubts[mic] += 1.0 if fault < _DISCONNECTED else 0.5
            if faults[mic] != _OK or doubts[mic] >= _SUSPECT_FOR:
                changed |= faults[mic] == _OK
                doubts[mic] = _TRUST_AFTER
                if faults[mic] == _OK:
                    faults[mic] = fault
        elif links[mic] > _LINKED or (mics == 2 and powers[mic] > 0.3 * typical > 0):
            doubts[mic] = max(doubts[mic] - (1.0 * forgiving if faults[mic] != _OK else 0.25), 0.0)
            if doubts[mic] == 0 and faults[mic] != _OK:
                faults[mic], changed = _OK, True
    return changed, typical
