"""One source's or beam's sound: which subarrays to listen with, and the samples that they give."""

import math
from collections.abc import Sequence

import numpy as np

from hearwhere.edge.conventions import STEP_SAMPLES, Floats, Ints
from hearwhere.edge.jit import kernel
from hearwhere.edge.voices.beamformer import Beamformer
from hearwhere.edge.voices.frames import HISTORY_STEPS, HOP, STEP_FRAMES, synthesize
from hearwhere.edge.voices.history import History
from hearwhere.edge.voices.masks import PRESENT, Mixture

MOST_MICS = 8  # in one mixture or beamformer, whose cost grows as their cube
_KEEP = 0.97  # of the levels that subarrays are judged by, each step in which the source sounds
_BETTER = 1.25  # how much more merit a subarray needs to take over, since it starts from little
_DUCKED = 0.1  # the gain in a pause, when all that comes through is what others leak
FADE_IN = (np.sin(np.pi / 2 * np.arange(HOP) / HOP) ** 2).astype(np.float32)


class Voice:
    """Its samples have a row with the post-filter and, if `signals` is 2, one without."""

    def __init__(self, history: History, subarrays: int, signals: int) -> None:
        self._history = history
        self._levels = np.tile([0, 1e-12], (subarrays, 1))  # of the source, and of the rest
        self._beamformer: Beamformer | None = None
        self._used: dict[int, Mixture] = {}  # by subarray, with the beamformer's home first
        self._born, self._gain = False, 0.0
        self._tail = np.zeros((signals, HOP), np.float32)

    def step(
        self, mixtures: Sequence[Mixture | None], leads: Floats, slot: int
    ) -> tuple[Floats, Floats]:
        """Its samples, and its presence in each of their frames, from the class `slot`.

        They cover the newest step, and the first time all of the history. `mixtures` is None for
        subarrays that have no audio now, and its `leads` are NaN at those that cannot place it.
        """
        history, steps = self._history, 1 if self._born else HISTORY_STEPS
        self._born, frames = True, history.frames(steps)
        fresh = self._choose(mixtures, leads, slot, frames)
        if (beamformer := self._beamformer) is None:
            samples = np.zeros((len(self._tail), len(frames) // STEP_FRAMES * STEP_SAMPLES), "f4")
            samples[:, :HOP], self._tail[:] = self._tail, 0
            return samples, np.zeros(len(frames), np.float32)
        learnt_from = history.frames(HISTORY_STEPS) if fresh else frames
        spectra = beamformer(history.spectra, learnt_from, slot)
        samples = synthesize(spectra[: len(self._tail), -len(frames) :], self._tail)
        return samples, _where_leading(beamformer.home.presence, frames, slot)

    def faded(self, samples: Floats, pausing: bool = False) -> Floats:
        """The newest samples for a channel: they fade in at birth, and are ducked in a pause."""
        before, self._gain = self._gain, _DUCKED if pausing else 1.0
        if before == self._gain == 1:
            return samples
        gains = np.full(samples.shape, self._gain, np.float32)
        gains[:, :HOP] = before + (self._gain - before) * FADE_IN[: samples.shape[1]]
        gains[1:] = 1 if before else gains[0]  # ducking is part of the post-filter
        return samples * gains

    def ending(self) -> Floats:
        """The hop after its last samples, in which the last frame fades out."""
        return self.faded(self._tail, self._gain < 1)

    def _choose(
        self, mixtures: Sequence[Mixture | None], leads: Floats, slot: int, frames: Ints
    ) -> bool:
        """Listen with the subarrays that hear it best; whether that is a change.

        Their merit is the source's level over that of reverberation and noise, which needs no
        calibration of one board's gain against another's.
        """
        only = mixtures[0] if len(mixtures) == 1 else None
        if only is not None and only is self._used.get(0) and not math.isnan(leads[only.rows[0]]):
            return False
        listening = {index: own for index, own in enumerate(mixtures) if own is not None}
        steered = {n: own for n, own in listening.items() if not math.isnan(leads[own.rows[0]])}
        if not steered:
            self._beamformer, self._used = None, {}
            return False
        home = next(iter(self._used), None)
        intact = home in steered and all(listening.get(n) is own for n, own in self._used.items())
        if intact and len(steered) == 1:
            return False
        if not intact or any(own.presence[slot, frames[-1]] > PRESENT for own in steered.values()):
            for index, own in listening.items():
                levels = own.levels[[slot, -1]].take(frames, axis=1).sum(axis=1)
                self._levels[index] = _KEEP * self._levels[index] + levels + 1e-12
        merits = self._levels[:, 0] / self._levels[:, 1]
        best = max(steered, key=merits.__getitem__)
        if intact and merits[best] <= _BETTER * merits[home]:
            return False
        self._listen_with(listening, best, sorted(listening, key=merits.__getitem__, reverse=True))
        return True

    def _listen_with(self, listening: dict[int, Mixture], best: int, ranked: list[int]) -> None:
        """Helpers need no DOA, but must be on the same clock: another's phases drift."""
        devices, home = self._history.devices, listening[best]
        self._used, rows = {best: home}, home.rows
        for index in ranked:
            own = listening[index].rows
            fits = index != best and len(rows) + len(own) <= MOST_MICS
            if fits and devices[own[0]] == devices[rows[0]]:
                rows, self._used[index] = np.concatenate([rows, own]), listening[index]
        self._beamformer = Beamformer(home, rows[len(home.rows) :])


@kernel
def _where_leading(presence: Floats, frames: Ints, slot: int) -> Floats:
    """A class also draws in others' reverberation, so it counts only where it leads the sources."""
    out = np.empty(len(frames), np.float32)
    for index, frame in enumerate(frames):
        out[index] = presence[slot, frame] * (presence[:-1, frame].argmax() == slot)
    return out
