"""Telling which microphones of an array have failed, by comparing them with each other."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.rig.shape import distances

FAULTS = ("ok", "dead", "clipping", "disconnected", "inverted")
_OK, _DEAD, _CLIPPING, _DISCONNECTED, _INVERTED = range(5)

_METRES_A_SAMPLE = 343 / RATE_HZ
_DEAD_RATIO = 10**-3.0  # of the loudest microphone's power
_CLIPPED_SAMPLES = 8  # of a step, at its peak value
_LOWEST_CLIPPING = 0.01  # in a quieter signal, many samples share the top step of the converter
_HIGHEST_CREST = 33.0  # of a clipped signal: its peak's power over its mean power
_CORRELATED, _UNCORRELATED = 0.6, 0.2  # with the best of the nearest neighbours
_NEIGHBOURS = 3
_LANES = 64
_COHERENT_RADIANS = 1.0  # between neighbours, up to which a sound reaches both alike
_SUSPECT_FOR, _TRUST_AFTER = 3.0, 48.0  # steps that tell
_DIGITAL_SILENCE = 32  # steps, or 2 s, in which no channel changes at all


class Health:
    """A fault must last a few steps to count, and be gone for three seconds of sound to clear."""

    def __init__(self, mics: Floats) -> None:
        self._faults, self._suspicion = np.zeros(len(mics), np.int64), np.zeros(len(mics))
        nearest = np.argsort(distances(mics), axis=1)[:, 1 : _NEIGHBOURS + 1]
        self._neighbours = np.ascontiguousarray(nearest)
        self._widest_spacing = float(
            np.sort(distances(mics), axis=1)[:, 1].max() / _METRES_A_SAMPLE
        )
        self._silent = False  # no channel has changed for a while
        self._resting = False  # the next step need not be checked
        self.clear()

    @property
    def faults(self) -> Ints:
        """Each microphone's, as an index into FAULTS."""
        return np.full_like(self._faults, _DEAD) if self._silent else self._faults

    def check(self, samples: Floats, loudest: float, streaming: bool) -> bool:
        """Take in a step's raw samples (mic, sample); whether `faults` changed.

        `loudest` is the greatest `power` among the rig's arrays. In a clip, which is not
        `streaming`, a fault never clears.
        """
        if self._resting and streaming:
            self._resting = False
            return False
        changed, calm, self.power = _check(
            samples,
            self._neighbours,
            self._widest_spacing,
            loudest,
            streaming,
            self._suspicion,
            self._faults,
        )
        self._resting = calm and self.power > 0  # while all is well, every other step is enough
        if self.power > 0:
            changed, self._silent = changed or self._silent, False
            self._silent_steps, self._has_sounded = 0, True
        else:
            self._silent_steps += 1
            if streaming and self._silent_steps == _DIGITAL_SILENCE:
                changed = self._silent = True
        return changed

    def conclude(self) -> bool:
        """A clip has ended, which is dead only if it all was silence; whether `faults` changed."""
        self._silent = not self._has_sounded and self._silent_steps >= _DIGITAL_SILENCE
        return self._silent

    def clear(self) -> None:
        """Trust all microphones again."""
        self._faults[:] = self._suspicion[:] = 0
        self.power, self._silent_steps = 0.0, 0
        self._silent = self._has_sounded = self._resting = False


@kernel
def _levels(samples: Floats) -> tuple[Floats, Floats, Ints]:
    """Each microphone's mean, energy about that, and number of clipped samples."""
    mics, count = samples.shape
    means, energies, clipped = np.zeros(mics, np.float32), np.zeros(mics), np.zeros(mics, np.int64)
    for mic in range(mics):
        line = samples[mic]
        # Sums are taken about the first sample, so that a constant has no energy at all.
        total = energy = np.float32(0)
        for n in range(count):
            total += line[n] - line[0]
        means[mic] = mean = line[0] + total / np.float32(count)
        for n in range(count):
            energy += (line[n] - mean) * (line[n] - mean)
        energies[mic] = energy
        if energy * _HIGHEST_CREST > count * _LOWEST_CLIPPING**2:
            clipped[mic] = _clipped(line, energies[mic])
    return means, energies, clipped


@kernel
def _clipped(line: Floats, energy: float) -> int:
    """How many samples stand at the peak."""
    # A running maximum is slow unless it has lanes, which the compiler turns into a vector.
    lanes, whole = np.zeros(_LANES, np.float32), len(line) // _LANES * _LANES
    for start in range(0, whole, _LANES):
        for lane in range(_LANES):
            lanes[lane] = max(lanes[lane], abs(line[start + lane]))
    peak = lanes.max()
    if peak <= _LOWEST_CLIPPING or energy * _HIGHEST_CREST <= len(line) * peak**2:
        return 0
    level, count = peak * np.float32(0.9999), np.int32(0)
    for n in range(whole):
        count += np.int32(abs(line[n]) >= level)
    return int(count)


@kernel
def _correlations(samples: Floats, means: Floats, energies: Floats, neighbours: Ints) -> Floats:
    """Each microphone's best correlation coefficient with a neighbour."""
    best = np.full(len(samples), -1.0)
    for mic in range(len(samples)):
        for other in neighbours[mic]:
            if best[mic] < _CORRELATED:
                product = np.float32(0)
                for n in range(samples.shape[1]):
                    product += (samples[mic, n] - means[mic]) * (samples[other, n] - means[other])
                scale = np.sqrt(energies[mic] * energies[other] + 1e-40)
                best[mic] = max(best[mic], product / scale)
    return best


@kernel
def _check(
    samples: Floats,
    neighbours: Ints,
    widest_spacing: float,
    loudest: float,
    streaming: bool,
    suspicion: Floats,
    faults: Ints,
) -> tuple[bool, bool, float]:
    means, powers, clipped = _levels(samples)
    correlations = _correlations(samples, means, powers, neighbours)
    mics = len(samples)
    greatest = second = 0.0
    for power in powers:
        greatest, second = max(greatest, power), max(second, min(greatest, power))
    typical = second if mics > 2 and second > 0 else greatest
    # Sound that is coherent across the array shows up any microphone that does not share it.
    coherent = mics > 2 and np.sum(correlations > _CORRELATED) >= max(2, mics // 2)
    if coherent and correlations.min() < _CORRELATED:
        best = np.argmax(correlations)
        line = samples[best]
        radians_a_sample = np.sqrt(np.sum((line[1:] - line[:-1]) ** 2) / powers[best])
        coherent = radians_a_sample * widest_spacing < _COHERENT_RADIANS
    changed = False
    for mic in range(mics):
        fault, correlation = _OK, correlations[mic]
        if powers[mic] < _DEAD_RATIO * max(typical, _DEAD_RATIO * loudest) and not (
            coherent and correlation > _CORRELATED
        ):
            fault = _DEAD
        elif clipped[mic] >= _CLIPPED_SAMPLES and 2 * np.sum(clipped >= 2) <= mics:
            fault = _CLIPPING  # when most clip, the sound is simply loud, and all are kept
        elif coherent and correlation < _UNCORRELATED:
            fault = _INVERTED if correlation < -_UNCORRELATED * 2 else _DISCONNECTED
        if fault != _OK:
            suspicion[mic] += 1.0 if fault < _DISCONNECTED else 0.5
            if faults[mic] != _OK or suspicion[mic] >= _SUSPECT_FOR:
                changed |= faults[mic] == _OK
                suspicion[mic] = _TRUST_AFTER
                if faults[mic] == _OK:
                    faults[mic] = fault
        elif correlation > _CORRELATED or (mics == 2 and powers[mic] > 0.3 * typical > 0):
            relief = 1.0 * streaming if faults[mic] != _OK else 0.25
            suspicion[mic] = max(suspicion[mic] - relief, 0.0)
            if suspicion[mic] == 0 and faults[mic] != _OK:
                faults[mic], changed = _OK, True
    return changed, not suspicion.any(), typical
