"""Frames on a TCP connection that we open, as ODAS does: the consumer listens."""

import fcntl
import logging
import socket
import sys
import termios
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.outputs.hub import Client

_log = logging.getLogger(__name__)

_CONNECT_S, _RETRY_S, _REPLAY_PATIENCE_S = 3.0, 0.25, 10.0
# Far more room than is ever used, so that the kernel takes frames whole and finishes them after us.
_SEND_BUFFER, _MOST_UNDELIVERED = 131_072, 16_384
_FRAMES_AT_ONCE = 1000
_FRAME = b'{\n    "timeStamp": %d,\n    "src": [\n%b\n    ]\n}\n'

# From what frames hold, the number sent so far and a count, to the bytes of the next frames.
Encoder = Callable[[bytes, int, int], bytes]


@dataclass(frozen=True)
class Consumer:
    """Where a program listens."""

    host: str
    port: int

    @classmethod
    def parse(cls, target: str, option: str) -> "Consumer":
        """From `[HOST:]PORT`."""
        host, _, port = target.rpartition(":")
        host = host.removeprefix("[").removesuffix("]") or "127.0.0.1"
        try:
            if host.encode("idna") and "/" not in host and 0 < int(port) < 65_536:
                return cls(host, int(port))
        except ValueError:
            pass
        raise InputError(
            f"{option} {target}: give the port where the consumer listens, from 1 to 65535, "
            "as in 9000 or laptop:9000."
        )

    def __str__(self) -> str:
        return f"{self.host} port {self.port}"

    def connect(self) -> socket.socket:
        """Look it up and connect, which may take seconds."""
        connection = socket.create_connection((self.host, self.port), _CONNECT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
        return connection


def _frames(rows: bytes, sent: int, count: int) -> bytes:
    return b"".join(_FRAME % (sent + n + 1, rows) for n in range(count))


def _undelivered(connection: socket.socket) -> int:
    return int.from_bytes(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)), sys.byteorder)


class ReplayLink:
    """Waits for the consumer, and ends the run rather than lose a frame.

    `one_by_one` lets each send arrive before the next, so that TCP does not join and recut them.
    """

    connected, failing = True, False

    def __init__(
        self, consumer: Consumer, encode: Encoder = _frames, one_by_one: bool = False
    ) -> None:
        self._consumer, self._sent = consumer, 0
        self._encode, self._one_by_one = encode, one_by_one
        deadline, told = time.monotonic() + _REPLAY_PATIENCE_S, False
        while True:
            try:
                self._connection = consumer.connect()
                break
            except OSError as error:
                if time.monotonic() > deadline or isinstance(error, socket.gaierror):
                    raise HearwhereError(
                        f"Cannot connect to {consumer}: {error.strerror or error}. "
                        "Check the address, and start the consumer first."
                    ) from error
            if not told:
                told = True
                _log.info("Waiting %g s for a consumer on %s.", _REPLAY_PATIENCE_S, consumer)
            time.sleep(_RETRY_S)
        self._connection.settimeout(None)

    def send(self, rows: bytes, count: int) -> None:
        """Send `count` frames that hold `rows`."""
        try:
            for done in range(0, count, _FRAMES_AT_ONCE):
                share = min(count - done, _FRAMES_AT_ONCE)
                self._connection.sendall(self._encode(rows, self._sent + done, share))
            while self._one_by_one and _undelivered(self._connection):
                self._connection.send(b"")  # which fails once the consumer has gone
                time.sleep(0.001)
        except OSError as error:
            raise HearwhereError(
                f"The consumer on {self._consumer} left before the replay ended: "
                f"{error.strerror}. Start it again, and repeat the replay."
            ) from error
        self._sent += count

    def close(self) -> None:
        """Hang up."""
        self._connection.close()


class LiveLink:
    """Never waits. A side thread connects, and frames that cannot go now get no number."""

    def __init__(
        self, consumer: Consumer, encode: Encoder = _frames, room: int = _MOST_UNDELIVERED
    ) -> None:
        self._consumer, self._encode, self._room = consumer, encode, room
        self._client: Client | None = None
        self._sent, self._stalled = 0, False
        self._closed = threading.Event()
        self._dial()

    @property
    def connected(self) -> bool:
        """Whether frames are worth making."""
        return self._client is not None

    @property
    def failing(self) -> bool:
        """Whether frames are being lost."""
        return self._client is None or self._stalled

    def send(self, rows: bytes, count: int) -> None:
        """Send `count` frames that hold `rows`, or none."""
        if (client := self._client) is None:
            return
        client.flush()
        has_room = _undelivered(client.connection) < self._room
        self._stalled = not (has_room and client.send(self._encode(rows, self._sent, count)))
        self._sent += 0 if self._stalled else count
        if not client.open or client.connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            client.connection.close()
            self._client, self._sent, self._stalled = None, 0, False
            _log.warning("The consumer on %s has left. Waiting for it.", self._consumer)
            self._dial(after_s=_RETRY_S, told=True)

    def close(self) -> None:
        """Hang up, and stop trying."""
        self._closed.set()
        if self._client is not None:
            self._client.connection.close()

    def _dial(self, after_s: float = 0.0, told: bool = False) -> None:
        threading.Thread(target=self._connect, args=(after_s, told), daemon=True).start()

    def _connect(self, pause_s: float, told: bool) -> None:
        while not self._closed.wait(pause_s):
            try:
                connection = self._consumer.connect()
            except OSError as error:
                if not told:
                    cause = error.strerror or error
                    _log.warning("Cannot connect to %s: %s. Waiting for it.", self._consumer, cause)
                pause_s, told = _CONNECT_S if isinstance(error, socket.gaierror) else _RETRY_S, True
                continue
            connection.setblocking(False)
            self._client = Client(connection)
            if self._closed.is_set():
                connection.close()
            elif told:
                _log.info("Connected to %s.", self._consumer)
            return
