"""Separated audio on a Unix socket of its own. Each message is a JSON line, and then its PCM."""

import logging
import socket
import time
from collections import deque
from typing import Any

import orjson

from hearwhere.edge.client import AUDIO_VERSION
from hearwhere.edge.conventions import BACKLOG_STEPS, Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.hub import Client, Hub, parse_path
from hearwhere.edge.outputs.voices.base import LATE_STEPS, AudioOutput
from hearwhere.edge.seats import SEATS
from hearwhere.edge.voices.separated import Separated, SeparatedSource, pcm16

_log = logging.getLogger(__name__)

_CLOSING_S = 0.5
_SEND_BUFFER = 131_072  # a reader that is behind catches up by this much or more in each step


class Server(AudioOutput):
    """Its clients share one copy of what waits for them."""

    def __init__(self, target: str, context: Context) -> None:
        path = parse_path(target, "--audio-socket")
        if not context.live:
            raise InputError("A replay would end before --audio-socket is read. Add --real-time.")
        self._hub = Hub(path, _Listener, mode=0o660 if context.file_mode & 0o040 else 0o600)
        self._ids: list[int | None] = [None] * SEATS

    def receive(self) -> None:
        """See `Output`."""
        self._hub.serve()

    def write(self, step: Step, line: bytes) -> None:
        """Note whose sound `play` is about to get."""
        ids = {own.channel: own.id for own in step.sources if isinstance(own, SeparatedSource)}
        self._ids = [ids.get(channel) for channel in range(SEATS)]

    def play(self, audio: Separated) -> None:
        """See `Output`."""
        if self._hub.clients:
            times = {"start": audio.start, "time": audio.time}
            messages = [
                _message("speaker", times | {"id": audio.speaker_id}, audio.speaker),
                _message("channels", times | {"ids": self._ids}, audio.channels),
                *(_message("utterance", own.fields(), own.audio) for own in audio.utterances),
            ]
            data = b"".join(messages)
            for client in self._hub.clients:
                client.send(data)

    def close(self) -> None:
        """See `Output`."""
        deadline = time.monotonic() + _CLOSING_S
        while any(own.stalled_for for own in self._hub.clients) and time.monotonic() < deadline:
            time.sleep(0.002)
            self._hub.serve()
        self._hub.close()

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return any(client.stalled_for > LATE_STEPS for client in self._hub.clients)


class _Listener(Client):
    """`stalled_for` counts the steps that wait for it."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
        self._waiting: deque[bytes] = deque(maxlen=BACKLOG_STEPS)
        self._told = False

    def send(self, message: bytes) -> bool:
        if len(self._waiting) == BACKLOG_STEPS and not self._told:
            self._told = True
            _log.warning("A client of --audio-socket is not keeping up. It loses its oldest audio.")
        self._waiting.append(message)
        self.flush()
        return True

    def flush(self) -> None:
        super().flush()
        while self.open and self._waiting and not self._unsent:
            self._unsent = self._waiting.popleft()
            super().flush()
        self.stalled_for = len(self._waiting) + bool(self._unsent)


def _message(kind: str, fields: dict[str, Any], audio: Floats) -> bytes:
    pcm = pcm16(audio)
    header = {"kind": kind, **fields, "bytes": len(pcm), "version": AUDIO_VERSION}
    return orjson.dumps(header, option=orjson.OPT_APPEND_NEWLINE) + pcm
