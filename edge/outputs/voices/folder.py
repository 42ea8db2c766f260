"""Utterances as files: NUMBER-idID.wav, and then the same name in .json with its fields."""

import io
import math
import os
import re
import wave
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

import orjson

from hearwhere.edge.conventions import RATE_HZ
from hearwhere.edge.errors import InputError
from hearwhere.edge.outputs.base import Context
from hearwhere.edge.outputs.spool import Spool
from hearwhere.edge.outputs.stdout import write_all
from hearwhere.edge.outputs.voices.base import AudioOutput, create_private, refusing
from hearwhere.edge.voices.separated import Separated, Utterance, pcm16

UTTERANCE_VERSION = 1
_NAME = re.compile(r"(\d{6,18})-id\d+\.(?:wav|json)")
_LONGEST_JSON = 4096


class Folder(AudioOutput):
    """Under a cap, the oldest make way, but only those that were themselves written under one."""

    def __init__(self, target: str, context: Context) -> None:
        self._folder, self._cap = Path(target), context.cap_bytes(context.utterances_mb)
        with refusing(self._folder, "--utterances"):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            named = sorted(
                (int(match[1]), path)
                for path in self._folder.iterdir()
                if (match := _NAME.fullmatch(path.name))
            )
        if not os.access(self._folder, os.W_OK | os.X_OK):
            raise InputError(f"{target}: is read-only. Give --utterances a place you can write.")
        self._number = named[-1][0] if named else 0
        sizes = ((path, _capped_bytes(path)) for _, path in named if path.suffix == ".json")
        self._kept = deque((path, size) for path, size in sizes if size)  # oldest first
        self._bytes = sum(size for _, size in self._kept)
        self._spool = Spool(target, self._store, context.live)

    def play(self, audio: Separated) -> None:
        """See `Output`."""
        for utterance in audio.utterances:
            self._spool.put(utterance)

    def close(self) -> None:
        """See `Output`."""
        self._spool.finish(tries=7)

    @property
    def failing(self) -> bool:
        """See `Output`."""
        return self._spool.failing

    def _store(self, utterance: Utterance) -> None:
        sound = _wav(utterance)
        own = {"bytes": len(sound), "capped": self._cap < math.inf, "version": UTTERANCE_VERSION}
        text = orjson.dumps(utterance.fields() | own, option=orjson.OPT_APPEND_NEWLINE)
        self._make_room(len(sound) + len(text))
        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # someone may clear it away
        while True:
            self._number += 1
            path = self._folder / f"{self._number:06}-id{utterance.id}.json"
            with suppress(FileExistsError):
                _write_both({path.with_suffix(".wav"): sound, path: text})
                break
        if self._cap < math.inf:
            self._kept.append((path, len(sound) + len(text)))
            self._bytes += len(sound) + len(text)

    def _make_room(self, size: int) -> None:
        while self._kept and self._bytes + size > self._cap:
            path, old = self._kept.popleft()
            self._bytes -= old
            if _capped_bytes(path):  # it may have been edited or replaced since
                path.with_suffix(".wav").unlink(missing_ok=True)
                path.unlink(missing_ok=True)


def _wav(utterance: Utterance) -> bytes:
    with wave.open(memory := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        file.writeframes(pcm16(utterance.audio))
    return memory.getvalue()


def _write_both(contents: dict[Path, bytes]) -> None:
    """Write new files whole, or leave none of them."""
    with ExitStack() as undo:
        for path, data in contents.items():
            descriptor = create_private(path)
            undo.callback(path.unlink)
            try:
                write_all(descriptor, data)
            finally:
                os.close(descriptor)
        undo.pop_all()


def _capped_bytes(path: Path) -> int:
    """The size of an utterance's files, if they are as they were written under a cap; else 0."""
    sound = path.with_suffix(".wav")
    with suppress(OSError, orjson.JSONDecodeError, KeyError, TypeError):
        if path.is_file() and (size := path.stat().st_size) < _LONGEST_JSON:
            fields = orjson.loads(path.read_bytes())
            if fields["capped"] is True and fields["version"] == UTTERANCE_VERSION:
                if not os.path.lexists(sound):  # its reader has taken it
                    return size
                if (sound_bytes := sound.lstat().st_size) == fields["bytes"]:
                    return size + sound_bytes
    return 0
