"""Lines into an MCAP file, as the messages that the node would have published."""

import io
import math
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from hearwhere.edge.errors import InputError
from hearwhere.edge.ros.geometry import Fields, nanoseconds
from hearwhere.edge.ros.topics import LATCHED, TYPES, Message, Translator

try:
    from mcap.exceptions import McapError
    from mcap.records import Metadata
    from mcap.stream_reader import StreamReader
    from mcap.writer import Writer

    from hearwhere.edge.ros import cdr
except ModuleNotFoundError as error:
    raise InputError(f"MCAP files need {error.name}. Install hearwhere[mcap].") from error

if TYPE_CHECKING:
    from hearwhere.edge.rig.model import Rig

BAG_VERSION = 1
_METADATA, _METADATA_WITHIN = "hearwhere", 1024
# Reliable and transient-local, in the numbers that `ros2 bag play` reads in Humble and later.
_LATCHED_QOS = (
    "[{history: 1, depth: 1, reliability: 1, durability: 1, deadline: {sec: 0, nsec: 0}, "
    "lifespan: {sec: 0, nsec: 0}, liveliness: 1, liveliness_lease_duration: {sec: 0, nsec: 0}, "
    "avoid_ros_namespace_conventions: false}]"
)
_ENCODERS = {type_name: cdr.encoder(type_name) for type_name in dict.fromkeys(TYPES.values())}


def part_number(path: Path) -> int | None:
    """The `part` that a `Bag` was written with; None for any other file."""
    with path.open("rb") as file:
        head = io.BytesIO(file.read(_METADATA_WITHIN))
    with suppress(McapError, struct.error, ValueError, KeyError):
        for record in StreamReader(head, emit_chunks=True).records:
            if isinstance(record, Metadata) and record.name == _METADATA:
                return int(record.metadata["part"])
    return None


class Bag:
    """One file. All that is over `flush_s` old can be read from it, even if it is never closed."""

    def __init__(
        self, file: IO[bytes], rig: "Rig | None", flush_s: float = math.inf, part: int | None = None
    ) -> None:
        self.empty = True
        self._writer: Any = Writer(file)  # some of its methods have no types
        self._translator = Translator(rig)
        self._flush_s, self._flushed_at = flush_s, 0.0
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._writer.start(profile="ros2")
        numbered = {} if part is None else {"part": str(part)}
        self._writer.add_metadata(_METADATA, {"version": str(BAG_VERSION), **numbered})

    def add(self, line: Fields, text: str, time: float) -> None:
        """Take a line, which reads `text`, at `time` in seconds."""
        if self.empty:
            self.empty = False
            self._write(self._translator.latched(time), time)
        self._write(self._translator.odometry(line, time), time)
        self._write(self._translator.messages(line, text, time), time)
        if abs(time - self._flushed_at) >= self._flush_s:
            self._flushed_at = time
            self._writer.flush()

    def finish(self) -> None:
        """Write the index. The file stays open."""
        self._writer.finish()

    def _write(self, messages: Iterable[Message], time: float) -> None:
        at = nanoseconds(time)
        for topic, fields in messages:
            data = _ENCODERS[TYPES[topic]](fields)
            self._writer.add_message(self._channel(topic), at, data, at)

    def _channel(self, topic: str) -> int:
        if topic not in self._channels:
            name, writer = TYPES[topic], self._writer
            if name not in self._schemas:
                self._schemas[name] = writer.register_schema(name, "ros2msg", cdr.definition(name))
            metadata = {"offered_qos_profiles": _LATCHED_QOS if topic in LATCHED else ""}
            self._channels[topic] = writer.register_channel(
                "/" + topic.lstrip("/"), "cdr", self._schemas[name], metadata
            )
        return self._channels[topic]
