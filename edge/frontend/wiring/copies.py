"""Channels that carry one microphone's signal between them. Lengths are in samples."""

from dataclasses import replace

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Bools, Floats
from hearwhere.edge.frontend.wiring.miswiring import Miswiring
from hearwhere.edge.frontend.wiring.spectra import Speech, coherence
from hearwhere.edge.rig.model import Rig, Subarray
from hearwhere.edge.rig.shape import distances

_FLOAT_ROUNDING = 1e-9  # of a channel's power
_INT16_ROUNDING = 0.5 / 32768**2  # the power of two channels' errors, once differenced, and a half
_AUDIBLE = 1e3  # times that
_DYNAMIC_RANGE, _NOISELESS_COHERENCE = 1e-7, 0.95
_APART_RADIANS = 0.7  # of a wave between two microphones, from which a room makes them differ
_SUSPECT_COHERENCE = 0.8
_LOUD, _QUIET = 30.0, 3.0  # cells' power over the floor
_LEAST_CELLS = 100
_MOST_RESIDUAL, _MOST_OWN_SOUND = 0.04, 0.003  # of the loud cells' power

_DECAY_BINS, _DECAY_FRAMES, _DECAY_QUANTILE = 16, 3, 0.03
_DECAY_SNR, _DECAY_LEAST_FRAMES = 100.0, 120
_DRY_FALL_DB = 16.0  # in those 48 ms; dry voices reach 18 dB or more, and rooms about 12

_SLOWEST_CHECK, _RECHECK = 128, 8  # steps apart, and the same while there are copies


class CopyWatch:
    """Finds the exact copies that need no speech to tell: mono, and those between subarrays."""

    def __init__(self, rig: Rig) -> None:
        self._owners = np.zeros(len(rig.mics), int)
        for index, subarray in enumerate(rig.subarrays):
            self._owners[subarray.rows] = index
        self.clear()

    def clear(self) -> None:
        """Forget the verdict."""
        self._copied = np.zeros(len(self._owners), bool)
        self._wait = self._interval = 1

    def verdict(self, subarray: Subarray) -> Miswiring | None:
        """None unless some of its channels are copies."""
        copied = self._copied[subarray.rows]
        return replace(Miswiring.none(len(copied)), copied=copied) if copied.any() else None

    def hear(self, samples: Floats, after_dropout: bool, streaming: bool) -> bool:
        """Take in a step of all microphones (mic, sample); whether a verdict changed."""
        if after_dropout:
            self._wait = self._interval = 1
        self._wait -= 1
        if self._wait > 0 or samples.shape[1] < STEP_SAMPLES:
            return False
        copies, own = exact_copies(samples), self._owners[:, None] == self._owners
        mono = (copies & own).sum(axis=1) == own.sum(axis=1) - 1
        before, copied = self._copied, mono | (copies & ~own).any(axis=1)
        if before.any():  # a quiet step cannot clear a copy
            audible = np.diff(samples).var(axis=1) > 10 * _AUDIBLE * _INT16_ROUNDING
            copied |= before & ~(audible & streaming)
        self._copied = copied
        self._wait = self._interval = min(
            2 * self._interval, _RECHECK if copied.any() else _SLOWEST_CHECK
        )
        return bool((copied != before).any())


def exact_copies(samples: Floats) -> Bools:
    """(mic, mic): which others are the same but for gain and rounding. No two microphones are."""
    changes = np.diff(samples).astype(np.float64)  # without the rumble that all microphones share
    products = changes @ changes.T / max(changes.shape[1], 1)
    powers = products.diagonal()
    weaker = np.minimum.outer(powers, powers)
    unexplained = 1 - products**2 / (np.outer(powers, powers) + 1e-100)
    rounded = (unexplained * weaker < _INT16_ROUNDING) & (weaker > _AUDIBLE * _INT16_ROUNDING)
    return np.asarray(
        (rounded | (unexplained < _FLOAT_ROUNDING)) & ~np.eye(len(samples), dtype=bool)
    )


def noisy_copies(speech: Speech, mics: Floats) -> Bools:
    """(mic, mic): which others differ only by a noise that does not grow with the speech."""
    apart = np.multiply.outer(speech.frequencies, distances(mics)) > _APART_RADIANS
    decays = (speech.decay_covariance * apart).sum(axis=0).real
    powers = np.einsum("bii,bij->ij", speech.decay_covariance.real, apart)
    if not (decays**2 > _SUSPECT_COHERENCE**2 * powers * powers.T).any():
        return np.zeros((len(mics), len(mics)), bool)
    loud, quiet = speech.power > _LOUD * speech.floor, speech.power < _QUIET * speech.floor
    cells = loud.sum(axis=1)
    weights = cells / ((loud * speech.power).sum(axis=1) + 1e-20)  # each loud cell counts about one
    quiet_weights = weights * cells / np.maximum(quiet.sum(axis=1), 1)

    def sums(chosen: Floats) -> tuple[Floats, Floats]:
        covariance = speech.covariance(chosen.astype(np.float32))[0].real
        return (covariance * apart).sum(axis=0), np.einsum("bii,bij->ij", covariance, apart)

    cross, own = sums(loud * weights[:, None])
    quiet_cross, quiet_own = sums(quiet * quiet_weights[:, None])
    gains = cross / (own.T + 1e-20)
    residual = own - gains * cross
    noise = quiet_own - 2 * gains * quiet_cross + gains**2 * quiet_own.T
    alike = (residual < _MOST_RESIDUAL * own) & (residual - noise < _MOST_OWN_SOUND * own)
    return np.asarray(alike & alike.T & (np.tensordot(cells, apart, 1) >= _LEAST_CELLS))


def is_noiseless(speech: Speech) -> bool:
    """Whether it is a simulation with neither noise nor walls, where channels can be equal."""
    weights = 1 / (speech.power + _DYNAMIC_RANGE * speech.power.max())
    shares = (weights * speech.power).sum(axis=1)
    magnitudes = np.abs(coherence(speech.covariance(weights)[0]))
    return bool(np.average(magnitudes, axis=0, weights=shares).min() > _NOISELESS_COHERENCE)


def is_reverberant(speech: Speech) -> bool:
    """Whether sound dies away no faster than a room lets it. One channel is enough to tell."""
    bands = min(len(speech.power) // _DECAY_BINS, 4)
    power, floor = (
        cells[: bands * _DECAY_BINS].reshape(bands, _DECAY_BINS, -1).sum(axis=1)
        for cells in (speech.power, speech.floor)
    )
    before, after = power[:, :-_DECAY_FRAMES], power[:, _DECAY_FRAMES:]
    falls = (after / before)[before > _DECAY_SNR * floor]
    if power.shape[1] < _DECAY_LEAST_FRAMES or len(falls) < 2 / _DECAY_QUANTILE:
        return False
    return bool(np.quantile(falls, _DECAY_QUANTILE) > 10 ** (-_DRY_FALL_DB / 10))
