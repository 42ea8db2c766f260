"""The lines on a socket for any number of clients, who may send the robot's poses back."""

import logging
import socket
import time
from collections.abc import Callable

import orjson

from hearwhere.edge.capture.headings import HeadingWatch
from hearwhere.edge.errors import InputError
from hearwhere.edge.localizer import Step
from hearwhere.edge.outputs.base import Context, Output
from hearwhere.edge.outputs.hub import Client, Hub, parse_address

_log = logging.getLogger(__name__)

_KEYS = ("time", "x", "y", "yaw_deg")
_LONGEST_LINE = 1024
_POSES_A_STEP = 256  # from all clients; past that, only the last of each read counts
_SKEW_S = 10.0
_FARTHEST_M = 1e7
_FORM = 'Send one line a pose: {"time": UNIX_SECONDS, "x": METRES, "y": METRES, "yaw_deg": DEGREES}'


class Stream(Output):
    """`target` is a loopback port, or else the path of a Unix socket."""

    def __init__(self, target: str, context: Context) -> None:
        address = parse_address(target, "--socket")
        self._add_pose, self._allowance = context.add_pose, 0
        self._hub = Hub(address, lambda connection: _Subscriber(connection, self._take))
        if address == 0:
            _log.info("Serving lines on port %d.", self._hub.port)

    def receive(self) -> None:
        """See `Output`."""
        self._allowance = _POSES_A_STEP
        self._hub.serve()

    def write(self, step: Step, line: bytes) -> None:
        """See `Output`."""
        for client in self._hub.clients:
            client.send(line)

    def close(self) -> None:
        """See `Output`."""
        self._hub.close()

    def _take(self, lines: list[bytes], headings: HeadingWatch) -> None:
        if len(lines) > self._allowance:
            lines = [lines[0], lines[-1]]  # the first must be a pose too
        self._allowance -= len(lines)
        for pose in map(_pose, lines):
            try:
                headings.add(*pose)
            except InputError as error:  # its sender may never read the reply
                _log.warning("Poses on --socket: %s", error)
                raise
            self._add_pose(*pose)


class _Subscriber(Client):
    """The first bad line ends the connection, so a web page cannot slip a pose in as a POST."""

    def __init__(
        self, connection: socket.socket, take: Callable[[list[bytes], HeadingWatch], None]
    ) -> None:
        super().__init__(connection)
        self._take, self._partial, self._headings = take, b"", HeadingWatch()

    def received(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        try:
            if max(map(len, [*lines, self._partial])) > _LONGEST_LINE:
                raise InputError(f"A line is over {_LONGEST_LINE} bytes. {_FORM}")
            if lines := list(filter(bytes.strip, lines)):
                self._take(lines, self._headings)
        except InputError as error:
            self.send_last(orjson.dumps({"error": str(error)}, option=orjson.OPT_APPEND_NEWLINE))
            self.open = False  # one that only sends would never take the error, and so never know
            _log.warning("Hung up on a client of --socket, which sent a bad pose.")


def _pose(line: bytes) -> list[float]:
    try:
        fields = orjson.loads(line)
        pose = [({"time": time.time()} | fields)[key] for key in _KEYS]
    except (orjson.JSONDecodeError, TypeError, KeyError):
        raise InputError(f"That is not a pose. {_FORM}") from None
    if not all(type(value) in (int, float) for value in pose) or fields.keys() - _KEYS:
        raise InputError(f"That is not a pose. {_FORM}")
    if max(map(abs, pose[1:])) > _FARTHEST_M:
        raise InputError(f"The pose is beyond {_FARTHEST_M:g}. Give metres and degrees.")
    if abs(pose[0] - time.time()) > _SKEW_S:
        raise InputError(
            f"The pose's time is {pose[0]}, but the Unix time here is {time.time():.1f}. "
            "Give seconds on this machine's clock, or leave time out to mean now."
        )
    return pose
