"""Separation's stage: a block and its sources in, and each source's sound out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hearwhere.edge.capture.block import Block
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Bools, Floats
from hearwhere.edge.fusion.layout import Layout
from hearwhere.edge.fusion.pose import Pose
from hearwhere.edge.fusion.sources import MAX_SOURCES, Source
from hearwhere.edge.rig.model import BEAM_WIDTH
from hearwhere.edge.seats import SEATS, reseat
from hearwhere.edge.voices.floor import Floor
from hearwhere.edge.voices.frames import HISTORY_STEPS, HOP
from hearwhere.edge.voices.history import History
from hearwhere.edge.voices.masks import Mixture, new_mixture, update_masks
from hearwhere.edge.voices.separated import Separated, SeparatedSource, Utterance, joined
from hearwhere.edge.voices.steering import Steering
from hearwhere.edge.voices.utterances import Segmenter
from hearwhere.edge.voices.voice import FADE_IN, MOST_MICS, Voice

_FILLED_STEPS = 32  # a dropout up to this long is given as silence; over a longer one, time jumps


class _Tracked(NamedTuple):
    """What the earlier stages know after a step."""

    sources: list[Source]
    speaker: int | None
    doas: Mapping[int, Floats]  # by id, as the tracker gives them
    pose: Pose | None
    layout: Layout
    trusted: Bools  # (mic,) a new array only when a microphone fails or recovers


class Separator:
    """Its slots are the rig's beams and then the sources. The first four are the channels.

    The sound that a step completes ends one hop, 32 ms, before the step does.
    """

    def __init__(self, layout: Layout, unfiltered: bool = False) -> None:
        self._rig = rig = layout.rig
        self._history, self._steering = History(rig), Steering(layout)
        self._beams, self._signals = len(rig.beams), 1 + unfiltered
        self._slots = self._beams + MAX_SOURCES
        self._seated: list[int | None] = [None] * MAX_SOURCES
        self._voices: dict[int, Voice] = {}  # by slot
        self._segmenters: dict[int, Segmenter] = {}  # by id
        self._given: dict[int, int] = {}  # by id, where the last utterance of an ended track ended
        self._mixtures: list[Mixture | None] = [None] * len(rig.subarrays)
        self._trusted: Bools | None = None
        self._first, self._end = -HOP, 0  # the next sample to give, and the end of the audio heard
        self._epoch: float | None = None  # Unix time at t = 0
        self._speaker: int | None = None  # its slot
        self._floor = Floor()

    def step(
        self,
        block: Block,
        sources: list[Source],
        speaker: int | None,
        doas: Mapping[int, Floats],
        pose: Pose | None,
        layout: Layout,
        trusted: Bools,
    ) -> tuple[list[Source], Separated]:
        """The sources with their channels, and the sound that the block completes."""
        if any(own.speech is None for own in sources):  # the lines then never name a speaker
            voices = [replace(own, speech=1.0) for own in sources]
            speaker = self._floor.speaker(voices, self._end / RATE_HZ)
        tracked = _Tracked(sources, speaker, doas, pose, layout, trusted)
        pieces, ended = [], []
        if block.time is not None:
            count = self._end + block.skipped * STEP_SAMPLES + block.samples.shape[1]
            self._epoch = block.time - count / RATE_HZ
        if block.skipped:
            lost = (False,) * len(block.valid)
            nothing = Block(np.zeros((len(block.samples), STEP_SAMPLES), np.float32), lost, lost)
            if block.skipped > _FILLED_STEPS:
                ended = self.finish().utterances
                self._end += block.skipped * STEP_SAMPLES
                self._history, self._first = History(self._rig), self._end - HOP
            else:
                pieces = [self._advance(nothing, tracked) for _ in range(block.skipped)]
        piece = self._advance(block, tracked)
        piece.utterances += ended
        seated: list[Source] = []
        for source in sources:
            slot = self._beams + self._seated.index(source.id)
            seated.append(SeparatedSource(**vars(source), channel=slot if slot < SEATS else None))
        return seated, joined([*pieces, piece]) if pieces else piece

    def finish(self) -> Separated:
        """The rest of the sound, which fades out, and the utterances that were still open."""
        samples = np.zeros((self._signals, self._slots, HOP), np.float32)
        utterances = self._reseat([], samples)
        for slot, voice in self._voices.items():
            samples[:, slot] = voice.ending()
        self._voices = {}
        return self._piece(samples, self._speaker, utterances)

    def _advance(self, block: Block, tracked: _Tracked) -> Separated:
        self._history.add(block)
        self._end += block.samples.shape[1]
        samples = np.zeros((self._signals, self._slots, STEP_SAMPLES), np.float32)
        ids = [source.id for source in tracked.sources]
        utterances = [] if set(ids) == self._segmenters.keys() else self._reseat(ids, samples)
        sources = {self._beams + self._seated.index(own.id): own for own in tracked.sources}
        speaker = next((slot for slot in sources if sources[slot].id == tracked.speaker), None)
        if sources or self._beams:
            leads, classes = self._leads(sources, tracked)
            born = [slot for slot in classes if slot not in self._voices]
            for slot in born:
                self._voices[slot] = Voice(self._history, len(self._mixtures), self._signals)
            mixtures = self._update_masks(block, tracked.trusted, leads, born)
            for slot, class_ in classes.items():
                voice = self._voices[slot]
                sound, presence = voice.step(mixtures, leads[class_], class_)
                pausing = False
                if (source := sources.get(slot)) is not None:
                    segmenter = self._segmenter(source.id, sound.shape[1])
                    utterances += segmenter.step(source, sound[0], presence, self._epoch)
                    pausing = segmenter.pausing
                samples[:, slot] += voice.faded(sound[:, -STEP_SAMPLES:], pausing)
        return self._piece(samples, speaker, utterances)

    def _reseat(self, ids: list[int], samples: Floats) -> list[Utterance]:
        """Seat new tracks. Those that have ended fade out in `samples`; their last utterances."""
        before, self._seated, utterances = self._seated, reseat(self._seated, ids), []
        oldest = self._first - HISTORY_STEPS * STEP_SAMPLES
        self._given = {id_: end for id_, end in self._given.items() if end > oldest}
        for slot, id_ in enumerate(before, self._beams):
            if id_ is not None and id_ not in ids:
                samples[:, slot, :HOP] = ending = self._voices.pop(slot).ending()
                segmenter = self._segmenters.pop(id_)
                utterances += segmenter.finish(ending[0], self._epoch, self._end)
                self._given[id_] = segmenter.ended
        return utterances

    def _leads(
        self, sources: dict[int, Source], tracked: _Tracked
    ) -> tuple[Floats, dict[int, int]]:
        """Each slot's leads, and the class that each listens to.

        A beam listens to a source that is in it, since two classes would share out its sound.
        """
        if tracked.layout is not self._steering.layout:
            self._steering = Steering(tracked.layout)
        steering, classes = self._steering, {slot: slot for slot in sources}
        leads = np.full((self._slots, len(self._rig.mics)), np.nan)
        for slot, source in sources.items():
            leads[slot] = steering.leads(tracked.doas[source.id], source.position, tracked.pose)
        for beam, own in enumerate(steering.beams):
            sines = {slot: steering.sine_between(own, leads[slot]) for slot in sources}
            near = [slot for slot in sources if sines[slot] < BEAM_WIDTH]
            classes[beam] = min(near, key=lambda slot: sources[slot].silent_s, default=beam)
            if not near:
                leads[beam] = own
        return leads, classes

    def _update_masks(
        self, block: Block, trusted: Bools, leads: Floats, born: list[int]
    ) -> list[Mixture | None]:
        """The mixtures that have audio. A new class or a new mixture first hears the history."""
        history, renewed = self._history, [] if trusted is self._trusted else self._renew(trusted)
        listening: list[Mixture | None] = []
        for index, mixture in enumerate(self._mixtures):
            if mixture is not None and born:
                mixture.scatter[born] = 0
            if mixture is None or not block.valid[self._rig.subarrays[index].device]:
                listening.append(None)
                continue
            frames = history.frames(HISTORY_STEPS if born or index in renewed else 1)
            update_masks(*mixture, history.spectra, frames, leads)
            listening.append(mixture)
        return listening

    def _renew(self, trusted: Bools) -> list[int]:
        """Make new mixtures for the subarrays whose healthy microphones have changed; which."""
        self._trusted, renewed = trusted, []
        for index, subarray in enumerate(self._rig.subarrays):
            rows, old = subarray.rows[trusted[subarray.rows]], self._mixtures[index]
            if len(rows) > MOST_MICS:
                rows = rows[np.linspace(0, len(rows) - 1, MOST_MICS).round().astype(np.int64)]
            if len(rows) < 2:
                self._mixtures[index] = None
            elif old is None or not np.array_equal(old.rows, rows):
                self._mixtures[index] = new_mixture(self._rig, rows, self._slots)
                renewed.append(index)
        return renewed

    def _segmenter(self, id_: int, count: int) -> Segmenter:
        if id_ not in self._segmenters:
            first = self._first + STEP_SAMPLES - count
            self._segmenters[id_] = Segmenter(first, self._given.get(id_, 0))
        return self._segmenters[id_]

    def _piece(self, samples: Floats, speaker: int | None, ended: list[Utterance]) -> Separated:
        """`samples` (signal, slot, sample) as the next piece, cut to the audio that was heard."""
        voice = np.zeros_like(samples[:, 0]) if speaker is None else samples[:, speaker].copy()
        if speaker != self._speaker:
            voice[:, :HOP] *= FADE_IN
            if self._speaker is not None:
                voice[:, :HOP] += samples[:, self._speaker, :HOP] * (1 - FADE_IN)
        first, self._speaker = self._first, speaker
        self._first += samples.shape[2]
        kept = slice(max(-first, 0), max(self._end - first, 0))
        start = min(max(first, 0), self._end)
        time = None if self._epoch is None else self._epoch + start / RATE_HZ
        unfiltered = np.vstack([samples[1, :SEATS], voice[1]])[:, kept] if len(voice) > 1 else None
        id_ = None if speaker is None else self._seated[speaker - self._beams]
        channels = samples[0, :SEATS, kept]
        return Separated(start, time, channels, voice[0, kept], id_, ended, unfiltered)
