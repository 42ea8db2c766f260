"""A server that lives in the processing loop, and gives its clients a fixed share of each step.

A thread would let a flood of input hold the interpreter's lock, and so delay localization.
"""

import os
import selectors
import socket
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hearwhere.edge.errors import InputError

MAX_CLIENTS = 128
_ACCEPTS, _READ_BYTES = 16, 8192  # in one step
_SEND_BUFFER = 32_768  # all the stale data that a stalled client can be owed


class Client:
    """One connection. Subclasses say what to make of its input."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.open = True
        self.stalled_for = 0  # messages that it has missed in a row
        self._unsent = b""
        self._leaving = False

    def received(self, data: bytes) -> None:
        """Called with the next bytes from the client."""

    def send(self, message: bytes) -> bool:
        """Send `message` whole, or not at all if the last one is still on its way; which it was."""
        if self._unsent or self._leaving:
            self.stalled_for += 1
            return False
        self._unsent, self.stalled_for = message, 0
        self.flush()
        return True

    def send_last(self, message: bytes) -> None:
        """Send `message` after what is on its way, ignore further input, and hang up."""
        self._unsent, self._leaving = self._unsent + message, True
        self.flush()

    def flush(self) -> None:
        """Send as much as the connection takes."""
        try:
            if self._unsent:
                self._unsent = self._unsent[self.connection.send(self._unsent) :]
        except BlockingIOError:
            self.stalled_for += self._leaving
        except OSError:
            self.open = False
        if self._leaving and not self._unsent:
            self.open = False

    def read(self) -> bool:
        """Take a share of its input; whether there may be more."""
        try:
            data = self.connection.recv(_READ_BYTES)
        except BlockingIOError:
            return True
        except OSError:
            self.open = False
            return False
        if data and not self._leaving:
            self.received(data)
        return bool(data)


class Hub:
    """Listens on a loopback port (0 for any), or on a Unix socket's path.

    It reads from at most `reads` clients in a step. `mode` says who may use a Unix socket.
    """

    def __init__(
        self,
        address: int | Path,
        welcome: Callable[[socket.socket], Client],
        reads: int = 16,
        mode: int = 0o660,
    ) -> None:
        self.clients: list[Client] = []
        self._address, self._welcome, self._reads = address, welcome, reads
        self._listener = _listen(address, mode)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    @property
    def port(self) -> int:
        """The TCP port that it listens on."""
        return int(self._listener.getsockname()[1])

    def serve(self) -> None:
        """Accept, read and flush what is ready, without waiting."""
        ready = self._ready()
        if None in ready:
            self._accept()
            ready = self._ready()  # a request often comes with its connection
        if len(ready) > self._reads:  # take turns, so that many loud clients cannot shut one out
            self.clients = self.clients[self._reads :] + self.clients[: self._reads]
        for client in [client for client in self.clients if client in ready][: self._reads]:
            # One that has finished sending, as `nc` does, may still be listening.
            if not client.read():
                self._selector.unregister(client.connection)
        for client in list(self.clients):
            client.flush()
            if not client.open:
                self._drop(client)

    def close(self) -> None:
        """Hang up on everyone, and stop listening."""
        for client in list(self.clients):
            self._drop(client)
        self._selector.close()
        self._listener.close()
        if isinstance(self._address, Path):
            self._address.unlink(missing_ok=True)

    def _ready(self) -> list[Client | None]:
        """Those with input; None stands for the listener."""
        return [key.data for key, _ in self._selector.select(0)]

    def _accept(self) -> None:
        for _ in range(_ACCEPTS):
            try:
                connection = self._listener.accept()[0]
            except OSError:
                return
            connection.setblocking(False)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.clients.append(client := self._welcome(connection))
            self._selector.register(connection, selectors.EVENT_READ, client)
            if len(self.clients) > MAX_CLIENTS:  # the most stalled goes, else the newcomer
                self._drop(max(reversed(self.clients), key=lambda client: client.stalled_for))

    def _drop(self, client: Client) -> None:
        self.clients.remove(client)
        with suppress(KeyError):
            self._selector.unregister(client.connection)
        with suppress(OSError):  # unread input would reset the connection, and lose our last words
            client.connection.recv(8 * _READ_BYTES)
        client.connection.close()


def parse_port(text: str, option: str) -> int:
    """A TCP port, as an option's value."""
    if not (text.isascii() and text.isdigit() and int(text[:6]) < 65_536):
        raise InputError(
            f"{option} {text}: give a port from 0 to 65535. It listens on this machine only; "
            "reach it from another through `ssh -L`."
        )
    return int(text)


def parse_address(text: str, option: str) -> int | Path:
    """A TCP port, or else the path of a Unix socket."""
    return parse_port(text, option) if _is_on_tcp(text) else Path(text)


def parse_path(text: str, option: str) -> Path:
    """The path of a Unix socket, for what is too private for a port."""
    if _is_on_tcp(text):
        raise InputError(f"{option} {text}: any user could read a port. Give a Unix socket's path.")
    return Path(text)


def _is_on_tcp(text: str) -> bool:
    return text.isdigit() or (":" in text and "/" not in text)


def _listen(address: int | Path, mode: int) -> socket.socket:
    try:
        if isinstance(address, int):
            listener = socket.create_server(("127.0.0.1", address), backlog=MAX_CLIENTS)
        else:
            listener = _listen_on_path(address, mode)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"Cannot listen on {address}: {cause}. Choose another, or stop what holds it."
        ) from error
    listener.setblocking(False)
    return listener


def _listen_on_path(path: Path, mode: int) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(os.fspath(path))
        except ConnectionRefusedError:  # left by a daemon that was killed
            if stat.S_ISSOCK(path.lstat().st_mode):
                path.unlink()
        except OSError:
            pass
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.fspath(path))
        path.chmod(mode)  # nobody can connect before `listen`
        listener.listen(MAX_CLIENTS)
        return listener.dup()
