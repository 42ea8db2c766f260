"""Telling systemd that the daemon is ready and alive. Without it, nothing is sent."""

import os
import socket
from contextlib import suppress

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.localizer import Health


class Notifier:
    """The protocol is one datagram to `$NOTIFY_SOCKET`."""

    def __init__(self, address: str) -> None:
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._feed_s = min(int(os.environ.get("WATCHDOG_USEC", 10**7)) / 4e6, 2.0)
        self._fed_at: float | None = None
        self._status = ""

    def stepped(self, t: float, health: Health) -> None:
        """Call from the processing loop, so that a loop that is stuck starves the watchdog."""
        troubles = [f"lost {name}" for name in health.lost_devices]
        troubles += [f"channel {channel} is bad" for channel in health.bad_channels]
        troubles += [f"cannot write {name}" for name in health.failing_outputs]
        troubles += ["poses have stopped"] * health.stale_poses
        status = " ".join(("; ".join(["Listening", *troubles])).splitlines())
        ready = self._fed_at is not None
        if (
            self._fed_at is None
            or status != self._status
            or t + STEP_S > self._fed_at + self._feed_s
        ):
            message = "READY=1\n" * (not ready) + f"WATCHDOG=1\nSTATUS={status}"
            if self._send(message):
                self._fed_at, self._status = t, status

    def close(self) -> None:
        """Say that the daemon is stopping."""
        self._send("STOPPING=1")
        self._socket.close()

    def _send(self, message: str) -> bool:
        with suppress(OSError):
            return self._socket.sendto(message.encode(), self._address) > 0
        return False
