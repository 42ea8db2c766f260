"""Reading a running daemon. It imports neither NumPy nor Numba."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from hearwhere.edge.errors import HearwhereError, InputError

SERVICE_SOCKET = "/run/hearwhere/hearwhere.sock"


class Client:
    """A connection to `edge-localize run --socket`, at a Unix socket's path or a loopback port."""

    def __init__(self, address: str | int | os.PathLike[str] = SERVICE_SOCKET) -> None:
        self._address = address
        self._closed, self._sending = False, threading.Lock()
        on_tcp = isinstance(address, int) or os.fspath(address).isdigit()
        self._socket = socket.socket(socket.AF_INET if on_tcp else socket.AF_UNIX)
        try:
            self._socket.connect(("127.0.0.1", int(str(address))) if on_tcp else str(address))
        except (OSError, OverflowError) as error:
            self._socket.close()
            remedy = f"Start the daemon with --socket {address}."
            if isinstance(error, PermissionError):
                remedy = "Join the group that owns the socket, and log in again."
            raise HearwhereError(f"Cannot connect to {address}: {error}. {remedy}") from error
        if on_tcp:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._lines = self._read()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each line as it comes, until `close`. Raises `HearwhereError` if the daemon goes."""
        return self._lines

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

    def close(self) -> None:
        """Hang up. Any thread may call this, to end another's iteration."""
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> "Client":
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
                yield line
        if not self._closed:
            raise self._gone()

    def _gone(self) -> HearwhereError:
        return HearwhereError(f"The daemon at {self._address} has hung up. Connect again.")
