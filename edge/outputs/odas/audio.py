"""ODAS's separated and post-filtered streams: interleaved PCM, with a channel for each row."""

import numpy as np

from hearwhere.edge.capture.resampling import Resampler
from hearwhere.edge.conventions import RATE_HZ, STEP_SAMPLES, Floats
from hearwhere.edge.outputs.base import Context, OdasFormat
from hearwhere.edge.outputs.odas.links import Consumer, LiveLink, ReplayLink
from hearwhere.edge.outputs.voices.base import AudioOutput
from hearwhere.edge.seats import SEATS
from hearwhere.edge.voices.separated import Separated, pcm16

_UNDELIVERED_S = 0.5  # which a wireless link may need


class Postfiltered(AudioOutput):
    """The same sound as every other output has.

    It is sent in whole hops, because odas_ros throws away any read that is shorter.
    """

    _name = "postfiltered"

    def __init__(self, target: str, context: Context) -> None:
        consumer = Consumer.parse(target, f"--odas-{self._name}")
        self._format = own = context.odas_formats.get(self._name, OdasFormat())
        self._live, self._next = context.live, 0
        self._is_speaker = own.channels == 1 and not context.rig.beams
        self._resample = Resampler(own.channels, RATE_HZ, own.rate_hz)
        self._rest = b""
        frame_bytes = own.channels * own.bits // 8
        self._hop_bytes, room = own.hop * frame_bytes, _UNDELIVERED_S * own.rate_hz * frame_bytes
        self._link = (
            LiveLink(consumer, _as_it_is, round(room))
            if context.live
            else ReplayLink(consumer, _as_it_is, one_by_one=True)
        )

    def play(self, audio: Separated) -> None:
        """See `Output`."""
        count = self._format.channels
        if not self._live:  # so that the samples keep the recording's time through a dropout
            for first in range(self._next, audio.first, STEP_SAMPLES):
                self._send(np.zeros((count, min(audio.first - first, STEP_SAMPLES)), np.float32))
        self._next = audio.first + len(audio.speaker)
        if self._link.connected:
            channels, speaker = self._signals(audio)
            if count > SEATS:
                channels = np.pad(channels, ((0, count - SEATS), (0, 0)))
            self._send(speaker[None] if self._is_speaker else channels[:count])

    def close(self) -> None:
        """See `Output`."""
        self._link.close()

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._link.failing

    def _signals(self, audio: Separated) -> tuple[Floats, Floats]:
        return audio.channels, audio.speaker

    def _send(self, samples: Floats) -> None:
        pcm = pcm16(self._resample(samples.T))
        if self._format.bits == 32:
            pcm = (np.frombuffer(pcm, "<i2").astype("<i4") << 16).tobytes()
        data = self._rest + pcm
        whole = len(data) - len(data) % self._hop_bytes
        self._rest = data[whole:]
        self._link.send(data[:whole], 1)


class Unfiltered(Postfiltered):
    """The beamformers' own output."""

    _name = "separated"

    def _signals(self, audio: Separated) -> tuple[Floats, Floats]:
        assert audio.unfiltered is not None
        return audio.unfiltered[:-1], audio.unfiltered[-1]


def _as_it_is(pcm: bytes, sent: int, count: int) -> bytes:
    return pcm
