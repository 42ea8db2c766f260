"""What separation gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hearwhere.edge.conventions import RATE_HZ, Floats
from hearwhere.edge.fusion.sources import Source


@dataclass
class SeparatedSource(Source):
    """A source while separation is on. `channel` is None if the rig's beams have left it none."""

    channel: int | None


@dataclass
class Utterance:
    """What one talker said without a pause; docs/voices.md describes the fields."""

    id: int
    start: float
    end: float
    time: float | None
    azimuth_deg: float
    mirror_deg: float | None
    elevation_deg: float | None
    position: list[float] | None
    cut: bool
    audio: Floats = field(repr=False)

    def fields(self) -> dict[str, Any]:
        """All but the audio, as plain data."""
        return {name: value for name, value in vars(self).items() if name != "audio"}


@dataclass
class Separated:
    """The sound that a step has completed: float32 at 16 kHz. Its arrays are the taker's own."""

    first: int  # the number of its first sample, on the time axis of `t`
    time: float | None  # Unix time of that sample, in live capture
    channels: Floats  # (channel, sample)
    speaker: Floats  # (sample,) the voice that has the floor
    speaker_id: int | None  # whose that is by the end
    utterances: list[Utterance]  # that have just ended
    unfiltered: Floats | None = None  # if asked for: `channels` and `speaker`, less the post-filter

    @property
    def start(self) -> float:
        """The `t` of its first sample."""
        return self.first / RATE_HZ


def joined(pieces: Sequence[Separated]) -> Separated:
    """Pieces that follow each other, as one."""
    unfiltered = [piece.unfiltered for piece in pieces if piece.unfiltered is not None]
    return Separated(
        pieces[0].first,
        pieces[0].time,
        np.hstack([piece.channels for piece in pieces]),
        np.hstack([piece.speaker for piece in pieces]),
        next((own.speaker_id for own in reversed(pieces) if own.speaker_id), None),
        [utterance for piece in pieces for utterance in piece.utterances],
        np.hstack(unfiltered) if unfiltered else None,
    )


def pcm16(audio: Floats) -> bytes:
    """Mono or (channel, sample) audio as interleaved little-endian 16-bit samples."""
    return np.rint(np.clip(audio.T * 2**15, -(2**15), 2**15 - 1)).astype("<i2", order="C").tobytes()
