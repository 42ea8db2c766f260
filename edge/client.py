"""Reading a running daemon. It imports neither NumPy nor Numba."""

import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import orjson
from typing_extensions import Self

from hearwhere.edge.errors import HearwhereError, InputError

SERVICE_SOCKET = "/run/hearwhere/hearwhere.sock"
AUDIO_VERSION, AUDIO_RATE_HZ = 1, 16_000


class _Connection(ABC):
    """JSON lines from one of the daemon's sockets."""

    _option: str

    def __init__(self, address: str | int | os.PathLike[str]) -> None:
        self._address = address
        self._closed, self._sending = False, threading.Lock()
        on_tcp = isinstance(address, int) or os.fspath(address).isdigit()
        self._socket = socket.socket(socket.AF_INET if on_tcp else socket.AF_UNIX)
        try:
            self._socket.connect(("127.0.0.1", int(str(address))) if on_tcp else str(address))
        except (OSError, OverflowError) as error:
            self._socket.close()
            remedy = f"Start the daemon with {self._option} {address}."
            if isinstance(error, PermissionError):
                remedy = "Join the group that owns the socket, and log in again."
            raise HearwhereError(f"Cannot connect to {address}: {error}. {remedy}") from error
        if on_tcp:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._lines = self._read()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each message as it comes, until `close`. Raises `HearwhereError` if the daemon goes."""
        return self._lines

    def close(self) -> None:
        """Hang up. Any thread may call this, to end another's iteration."""
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read(self) -> Iterator[dict[str, Any]]:
        with suppress(OSError), self._socket.makefile("rb") as file:
            for text in file:
                if self._closed or not text.endswith(b"\n"):
                    break
                line = orjson.loads(text)
                if "error" in line:
                    raise InputError(line["error"])
                if not self._complete(line, file):
                    break
                yield line
        if not self._closed:
            raise self._gone()

    @abstractmethod
    def _complete(self, line: dict[str, Any], file: BinaryIO) -> bool:
        """Read whatever follows a line into it; whether all of that came."""

    def _gone(self) -> HearwhereError:
        return HearwhereError(f"The daemon at {self._address} has hung up. Connect again.")


class Client(_Connection):
    """A connection to `edge-localize run --socket`, at a Unix socket's path or a loopback port."""

    _option = "--socket"

    def __init__(self, address: str | int | os.PathLike[str] = SERVICE_SOCKET) -> None:
        super().__init__(address)

    def send_pose(self, x: float, y: float, yaw_deg: float, time: float | None = None) -> None:
        """Say where the rig is at a Unix time, or now. Any thread may call this."""
        pose = {"x": float(x), "y": float(y), "yaw_deg": float(yaw_deg)}
        if time is not None:
            pose["time"] = float(time)
        try:
            with self._sending:
                self._socket.sendall(orjson.dumps(pose, option=orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            raise self._gone() from error

    def _complete(self, line: dict[str, Any], file: BinaryIO) -> bool:
        if "bytes" in line:
            raise InputError(f"{self._address} carries audio. Read it with an AudioClient.")
        return True


class AudioClient(_Connection):
    """A connection to `edge-localize run --audio-socket`. A minute of audio may wait for it.

    Each message has its `kind`, and in `pcm` its 16-bit little-endian samples at 16 kHz.
    """

    _option = "--audio-socket"

    def utterances(self) -> Iterator[dict[str, Any]]:
        """Only the utterances, each as it ends."""
        return (message for message in self if message["kind"] == "utterance")

    def speaker(self) -> Iterator[dict[str, Any]]:
        """Only the speaker's voice, step by step."""
        return (message for message in self if message["kind"] == "speaker")

    def _complete(self, line: dict[str, Any], file: BinaryIO) -> bool:
        if "bytes" not in line:
            raise InputError(f"{self._address} carries no audio. Give the path of --audio-socket.")
        if line["version"] != AUDIO_VERSION:
            raise InputError(f"{self._address} speaks another version. Upgrade hearwhere.")
        line["pcm"] = file.read(line["bytes"])
        return bool(len(line["pcm"]) == line["bytes"])
