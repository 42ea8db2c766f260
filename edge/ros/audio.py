"""Separated audio on the topics that ROS's `audio_common` uses, without ROS."""

import threading
import time
from collections.abc import Callable, Iterator

from hearwhere.edge.client import AUDIO_RATE_HZ, AudioClient
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.ros.geometry import Fields, stamp
from hearwhere.edge.ros.topics import Message
from hearwhere.edge.seats import SEATS

_RETRY_S = 1.0
# By the kind of the daemon's message: a namespace, and its channels.
_STREAMS = {
    "speaker": ("hearwhere/speaker", 1),
    "channels": ("hearwhere/separated", SEATS),
    "utterance": ("hearwhere/utterances", 1),
}
_MESSAGES = {"audio": "AudioData", "audio_stamped": "AudioDataStamped", "audio_info": "AudioInfo"}
AUDIO_TYPES = {
    f"{space}/{topic}": f"audio_common_msgs/msg/{name}"
    for space, _ in _STREAMS.values()
    for topic, name in _MESSAGES.items()
}
AUDIO_LATCHED = tuple(topic for topic in AUDIO_TYPES if topic.endswith("info"))


class AudioBridge:
    """Outlives the daemon, as `Bridge` does."""

    def __init__(
        self,
        address: str,
        frame: str,
        publish: Callable[[str, Fields], object],
        warn: Callable[[str], object],
    ) -> None:
        self._address, self._frame, self._publish, self._warn = address, frame, publish, warn
        self._client: AudioClient | None = None
        self._closed = threading.Event()

    def run(self) -> None:
        """Publish until `close`."""
        for space, channels in _STREAMS.values():
            rates = {"sample_rate": AUDIO_RATE_HZ, "bitrate": 16 * AUDIO_RATE_HZ * channels}
            formats = {"sample_format": "S16LE", "coding_format": "wave"}
            self._publish(f"{space}/audio_info", {"channels": channels, **rates, **formats})
        warned = False
        while not self._closed.is_set():
            try:
                with AudioClient(self._address) as self._client:
                    for sound in () if self._closed.is_set() else self._client:
                        warned = False
                        for topic, fields in self._messages(sound):
                            self._publish(topic, fields)
            except HearwhereError as error:
                if not warned:
                    self._warn(str(error))
                self._client, warned = None, True
                self._closed.wait(_RETRY_S)

    def close(self) -> None:
        """End `run`, from any thread."""
        self._closed.set()
        if (client := self._client) is not None:
            client.close()

    def _messages(self, sound: Fields) -> Iterator[Message]:
        if sound["kind"] in _STREAMS and sound["pcm"]:
            space, data = _STREAMS[sound["kind"]][0], {"data": sound["pcm"]}
            header = {"stamp": stamp(sound["time"] or time.time()), "frame_id": self._frame}
            yield f"{space}/audio", data
            yield f"{space}/audio_stamped", {"header": header, "audio": data}
