"""All that the node does, without ROS: lines from the daemon to topics, and odometry back."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import orjson

from hearwhere.edge.client import Client
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.ros.geometry import Fields
from hearwhere.edge.ros.topics import Message, Translator

_RETRY_S = 1.0
_SKEW_S = 5.0  # well inside what the daemon takes: it hangs up on a pose that it refuses


class Bridge:
    """Outlives the daemon: while there is none, it says so in the diagnostics and tries again."""

    def __init__(
        self,
        address: str,
        translator: Translator,
        publish: Callable[[str, Fields], object],
        warn: Callable[[str], object],
    ) -> None:
        self._address, self._translator = address, translator
        self._publish, self._warn = publish, warn
        self._client: Client | None = None
        self._closed = threading.Event()
        self._warned: set[str] = set()

    def run(self) -> None:
        """Publish until `close`."""
        translator = self._translator
        self._publish_all(translator.latched(time.time()))
        while not self._closed.is_set():
            try:
                with Client(self._address) as self._client:
                    for line in () if self._closed.is_set() else self._client:
                        self._warned.discard("daemon")
                        text, at = orjson.dumps(line).decode(), line.get("time") or time.time()
                        self._publish_all(translator.messages(line, text, at))
            except HearwhereError as error:
                self._client = None
                self._warn_once("daemon", str(error))
                self._publish(*translator.absence(str(error), time.time()))
                self._closed.wait(_RETRY_S)

    def take_odometry(self, odometry: Any) -> None:
        """Pass on a nav_msgs/Odometry, whose frame becomes the fixed one. Any thread may call."""
        header, pose = odometry.header, odometry.pose.pose
        stamp, q = header.stamp.sec + header.stamp.nanosec * 1e-9, pose.orientation
        yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
        place = pose.position.x, pose.position.y, math.degrees(yaw)
        if not all(map(math.isfinite, place)):
            self._warn_once("finite", "Odometry that is not finite is left out.")
            return
        if abs(skew := stamp - time.time()) > _SKEW_S:
            self._warn_once(
                "clock",
                f"Odometry is left out: it is stamped {skew:+.1f} s from this machine's clock. "
                "Synchronize the clocks, and do not use simulated time.",
            )
            return
        if odometry.child_frame_id not in ("", self._translator.rig_frame):
            self._warn_once(
                "frame",
                f"Odometry follows {odometry.child_frame_id}, but rig_frame is "
                f"{self._translator.rig_frame}. They are taken to share x, y and heading.",
            )
        self._translator.fixed_frame = header.frame_id or self._translator.fixed_frame
        if (client := self._client) is not None:
            with suppress(HearwhereError):  # `run` finds that out too, and reports it
                client.send_pose(*place, time=stamp)

    def close(self) -> None:
        """End `run`, from any thread."""
        self._closed.set()
        if (client := self._client) is not None:
            client.close()

    def _publish_all(self, messages: Iterable[Message]) -> None:
        for topic, fields in messages:
            self._publish(topic, fields)

    def _warn_once(self, kind: str, text: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            self._warn(text)
