"""Putting back the channels of a board whose stream starts at any slot of its TDM frame."""

import itertools
import logging

import numpy as np

from hearwhere.edge.conventions import Bools, Floats
from hearwhere.edge.rig.model import Slots

_log = logging.getLogger(__name__)

_ALIKE_DB, _UNLIKE_DB = 3.0, 9.0  # between two channels' levels
_ODD_COST = 0.45  # slots travel in stereo pairs, so an even shift wins a tie
_MEMORY, _LEAD = 0.8, 1.5
_CHECK_EVERY = 8
_PATIENCE_S = 3.0

_FRAME, _UPSAMPLING, _BAND_HZ = 256, 8, (300, 7000)
_LEAST_PEAK, _MOST_MISFIT, _VOTES = 0.3, 0.15, 12


class Unrotator:
    """Finds the shift from levels: microphones are alike, and empty channels are quieter.

    Until it is known, the output is silence, since any guess would give wrong directions.
    """

    def __init__(self, slots: Slots, width: int, rate_hz: int, name: str) -> None:
        self._slots, self._width, self._rate_hz, self._name = slots, width, rate_hz, name
        shifts = np.arange(width)[:, None]
        self._mics = (shifts + slots.mics) % width
        self._empty = (shifts + np.array(slots.empty, int)) % width
        self.restart()

    def restart(self) -> None:
        """The stream has started anew, as it does after an overrun."""
        self.shift: int | None = None  # channel c arrives in slot c + shift
        self._costs = np.zeros(self._width)
        self._reads = self._waited = 0

    def __call__(self, frames: Floats) -> Floats:
        """Frames (sample, channel) in the rig's numbering."""
        self._reads += 1
        telling = len(frames) >= _FRAME // 2
        if telling and self.shift is not None and self._reads % _CHECK_EVERY == 0:
            costs = self._misfits(frames)
            if costs[self.shift] - costs.min() >= _LEAD:
                self.restart()
        if telling and self.shift is None:
            self._search(frames)
        if self.shift is None:
            return np.zeros_like(frames)
        frames = self._skew(np.roll(frames, -self.shift, axis=1))
        return np.roll(frames, self._slots.offset, axis=1) if self._slots.offset else frames

    def _search(self, frames: Floats) -> None:
        self._costs = _MEMORY * self._costs + self._misfits(frames)
        best, second = np.argsort(self._costs)[:2]
        if self._costs[second] - self._costs[best] >= _LEAD:
            self.shift = int(best)
            self._skew = _Skew(
                self._slots, np.arange(self._width) + best < self._width, self._rate_hz
            )
            return
        before, self._waited = self._waited, self._waited + len(frames)
        if before < _PATIENCE_S * self._rate_hz <= self._waited:
            _log.warning(
                "%s: cannot yet tell which channels are the microphones, so it is not heard. "
                "If a sound does not settle that, run `edge-localize doctor`.",
                self._name,
            )

    def _misfits(self, frames: Floats) -> Floats:
        """For each shift, about how many channels have the wrong level."""
        levels = 10 * np.log10(np.mean(np.diff(frames, axis=0, prepend=frames[:1]) ** 2, 0) + 1e-20)
        typical = np.median(levels[self._mics], axis=1, keepdims=True)
        span = _ALIKE_DB, _UNLIKE_DB
        unlike = np.interp(np.abs(levels[self._mics] - typical), span, (0, 1)).sum(axis=1)
        too_loud = np.interp(typical - levels[self._empty], span, (2, 0)).sum(axis=1)
        return np.asarray(unlike + too_loud + _ODD_COST * (np.arange(self._width) % 2))


class _Skew:
    """A slip pushes the last channels into the next frame, which makes them a sample late.

    That is assumed at first, and put to the vote of the first sounds: only with the right answer
    do their delays fit a plane wave.
    """

    def __init__(self, slots: Slots, early: Bools, rate_hz: int) -> None:
        self._early, self._mics, self._last = early, list(slots.mics), np.zeros(early.sum())
        self._first, self._second = np.array([*itertools.combinations(range(len(self._mics)), 2)]).T
        places = np.column_stack([slots.places, ~early[self._mics]])
        self._design = places[self._first] - places[self._second]
        self._solver = np.linalg.pinv(self._design, 1e-4)
        self._votes = 0 if self._design[:, -1].any() else -_VOTES
        frequencies = np.fft.rfftfreq(_FRAME, 1 / rate_hz)
        self._band = (frequencies > _BAND_HZ[0]) & (frequencies < _BAND_HZ[1])

    def __call__(self, frames: Floats) -> Floats:
        if abs(self._votes) < _VOTES and len(frames) >= _FRAME:
            self._votes += self._vote(frames[: len(frames) // _FRAME * _FRAME, self._mics])
        if self._votes >= 0:
            early = np.vstack([self._last, frames[:, self._early]])
            frames[:, self._early], self._last = early[:-1], early[-1]
        return frames

    def _vote(self, samples: Floats) -> int:
        """1 for late, -1 for not, and 0 where there is no one clear sound."""
        spectra = np.fft.rfft(samples.T.reshape(len(self._mics), -1, _FRAME) * np.hanning(_FRAME))
        cross = (spectra[self._first] * spectra[self._second].conj()).sum(axis=1)
        size = _FRAME * _UPSAMPLING
        correlations = np.fft.irfft(cross / (np.abs(cross) + 1e-30) * self._band, size)
        if correlations.max(axis=1).min() * size < _LEAST_PEAK * 2 * self._band.sum():
            return 0
        delays = ((correlations.argmax(axis=1) + size // 2) % size - size // 2) / _UPSAMPLING
        fit = self._solver @ delays
        if np.std(self._design @ fit - delays) > _MOST_MISFIT:
            return 0
        return 1 if fit[-1] > 0.5 else -1
