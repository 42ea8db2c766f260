"""Cutting one source's separated sound into utterances."""

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, STEP_S, Bools, Floats
from hearwhere.edge.fusion.sources import Source
from hearwhere.edge.jit import kernel
from hearwhere.edge.voices.frames import HISTORY_STEPS, HOP, STEP_FRAMES
from hearwhere.edge.voices.masks import PRESENT
from hearwhere.edge.voices.separated import Utterance

LONGEST_S = 20.0  # well within the 30 s that Whisper takes at once


def _hops(seconds: float) -> int:
    return round(seconds * RATE_HZ / HOP)


_PAUSE, _MARGIN, _LONGEST, _CUT_WITHIN = map(_hops, (0.8, 0.25, LONGEST_S, 3.0))
_KEPT = HISTORY_STEPS * STEP_FRAMES  # between utterances
# Someone who is talked over may go unheard by the tracker, and presence bridges that for so long.
_UNHEARD_S = 2.0
_LEAST_HEARD_STEPS = 2
_AUDIBLE = 3e-3  # of the loudest hop's energy; masks share out mere hiss too
_KEEP_LOUDEST = 0.99  # each step
_VOICE = 0.5


class Segmenter:
    """An utterance begins when the tracker hears the source. The masks say where its sound is."""

    def __init__(self, first: int, not_before: int = 0) -> None:
        self.ended = not_before  # the sample before which all has been given out
        self._first = first  # the number of the first sample that is kept
        self._hops: list[Floats] = []
        self._present: list[bool] = []
        self._heard: list[Source] = []  # in each step of the open utterance that heard it
        self._quiet = 0  # hops since it last sounded
        self._loudest = 0.0

    @property
    def pausing(self) -> bool:
        """Whether nothing has shown the source to sound for as long as ends an utterance."""
        return self._quiet >= _PAUSE

    def step(
        self, source: Source, samples: Floats, presence: Floats, epoch: float | None
    ) -> list[Utterance]:
        """Take the next samples, and the presence in each hop. `epoch` is Unix time at `t` = 0."""
        flags, self._loudest = _sounding(samples, presence, self._loudest)
        present = flags.tolist()
        self._hops += [samples[first : first + HOP] for first in range(0, len(samples), HOP)]
        self._present += present
        if source.silent_s < STEP_S / 2:
            if not self._heard:
                self._drop(self._onset())
            self._heard.append(source)
            self._quiet = 0
        elif any(present) and (source.silent_s < _UNHEARD_S or not self._heard):
            self._quiet = 0
        else:
            self._quiet += len(present)
        if not self._heard:
            self._drop(len(self._hops) - _KEPT)
        elif self.pausing:
            return self._close(epoch)
        elif len(self._hops) >= _LONGEST - STEP_FRAMES:
            return self._close(epoch) if self._quiet >= _MARGIN else self._cut(epoch)
        return []

    def finish(self, ending: Floats, epoch: float | None, end: int) -> list[Utterance]:
        """The track has ended with one more hop, of which nothing past the sample `end` counts."""
        self._hops.append(ending)
        return self._close(epoch, end)

    def _close(self, epoch: float | None, end: int | None = None) -> list[Utterance]:
        heard, self._heard = self._heard, []
        if not heard:
            return []
        return self._utterance(len(self._hops) - max(self._quiet - _MARGIN, 0), heard, epoch, end)

    def _onset(self) -> int:
        """A margin before the earliest hop from which it has been present with no pause."""
        onset = len(self._present) - 2 * STEP_FRAMES
        for hop in range(onset - 1, -1, -1):
            if self._present[hop] and onset - hop <= _MARGIN * 2:
                onset = hop
        return onset - _MARGIN

    def _cut(self, epoch: float | None) -> list[Utterance]:
        """End a long utterance at a quiet moment. The next goes on from the same sample."""
        first = _LONGEST - _CUT_WITHIN
        energies = np.square(self._hops[first:_LONGEST]).sum(axis=1)
        count = first + int(np.convolve(energies, np.ones(4), "valid").argmin()) + 2
        heard, self._heard = self._heard, self._heard[-_LEAST_HEARD_STEPS:]
        return self._utterance(count, heard, epoch, None)

    def _utterance(
        self, count: int, heard: list[Source], epoch: float | None, end: int | None
    ) -> list[Utterance]:
        first, hops = self._first, self._hops[: max(count, 0)]
        self._drop(count)
        start, stop = max(first, self.ended), self._first if end is None else min(self._first, end)
        if stop <= start or len(heard) < _LEAST_HEARD_STEPS or not _is_voice(heard):
            return []
        self.ended, last = stop, heard[-1]
        time = None if epoch is None else round(epoch + start / RATE_HZ, 4)
        place = last.azimuth_deg, last.mirror_deg, last.elevation_deg, last.position
        audio, cut = np.concatenate(hops)[start - first : stop - first], bool(self._heard)
        return [Utterance(last.id, start / RATE_HZ, stop / RATE_HZ, time, *place, cut, audio)]

    def _drop(self, count: int) -> None:
        if count > 0:
            del self._hops[:count], self._present[:count]
            self._first += count * HOP


def load_segmenter() -> None:
    """Load its kernel, which no warm-up reaches without a track."""
    _sounding(np.zeros(HOP, np.float32), np.zeros(1, np.float32), 0.0)


@kernel
def _sounding(samples: Floats, presence: Floats, loudest: float) -> tuple[Bools, float]:
    """Whether the source is present and audible in each hop, and the loudest energy of late."""
    energies, loudest = np.zeros(len(presence)), _KEEP_LOUDEST * loudest
    for hop in range(len(presence)):
        own, energy = samples[hop * HOP :], np.float32(0)
        for n in range(HOP):
            energy += own[n] * own[n]
        energies[hop], loudest = energy, max(loudest, float(energy))
    return (presence > PRESENT) & (energies > _AUDIBLE * loudest), loudest


def _is_voice(heard: list[Source]) -> bool:
    """The later half decides, since the chance of a voice takes some steps to settle."""
    chances = [1.0 if own.speech is None else own.speech for own in heard[len(heard) // 2 :]]
    return sum(chances) >= _VOICE * len(chances)
