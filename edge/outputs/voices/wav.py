"""The four channels in one WAV file, on the time axis of `t`."""

import os
from pathlib import Path

from hearwhere.edge.capture.wav_writer import WavWriter
from hearwhere.edge.conventions import BACKLOG_STEPS
from hearwhere.edge.errors import InputError
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.outputs.voices.base import LATE_STEPS, AudioOutput, create_private, refusing
from hearwhere.edge.seats import SEATS
from hearwhere.edge.voices.separated import Separated


class Wav(AudioOutput):
    """What could not be heard or stored is silence in it."""

    def __init__(self, target: str, context: Context) -> None:
        self._path, self._used = Path(target), False
        if self._path.suffix.lower() != ".wav":
            raise InputError(f"{target}: --separated writes WAV. Give a name that ends in .wav.")
        with refusing(self._path, "--separated"):
            self._descriptor = create_private(self._path)
            try:
                writer = WavWriter(self._descriptor, SEATS)
            except OSError:
                self._release()
                raise
        self._spool: Spool[Separated] = Spool(
            target,
            lambda own: writer.write_at(own.first, own.channels),
            context.live,
            BACKLOG_STEPS,
        )

    def play(self, audio: Separated) -> None:
        """See `Output`."""
        if audio.channels.size:
            self._used = True
            self._spool.put(audio)

    def close(self) -> None:
        """See `Output`."""
        if self._spool.finish(tries=3):
            self._release()

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._spool.failing or self._spool.waiting > LATE_STEPS

    def _release(self) -> None:
        os.close(self._descriptor)
        if not self._used:  # a run that never began must not block its own repeat
            self._path.unlink(missing_ok=True)
