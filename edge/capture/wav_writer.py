"""A float WAV file that is valid after every write. Past 4 GB it becomes RF64."""

import os
import struct
from pathlib import Path

from hearwhere.edge.conventions import RATE_HZ, Floats

_HEADER = struct.Struct("<4sI4s 4sIQQQI 4sIHHIIHH 4sI")
_FLOAT, _UNKNOWN = 3, 0xFFFF_FFFF
_SIGNATURE = struct.pack("<4sIH4s", b"fmt ", 16, _FLOAT, b"data")


def is_as_written(path: Path) -> bool:
    """Whether a file has this writer's header. A program that edits it would write its own."""
    with path.open("rb") as file:
        head = file.read(_HEADER.size)
    return head[12:16] in (b"JUNK", b"ds64") and head[48:58] + head[72:76] == _SIGNATURE


class WavWriter:
    """libsndfile neither keeps its header current nor can leave a hole for audio that was lost."""

    def __init__(self, descriptor: int, channels: int) -> None:
        self._descriptor, self._channels, self._frame_bytes = descriptor, channels, 4 * channels
        self._write_header(0)

    def write_at(self, first: int, samples: Floats) -> None:
        """Store samples (channel, sample) from frame `first` on. Frames passed over are silent."""
        data, offset = samples.T.astype("<f4").tobytes(), _HEADER.size + first * self._frame_bytes
        while data:
            count = os.pwrite(self._descriptor, data, offset)
            data, offset = data[count:], offset + count
        self._write_header(first + samples.shape[1])

    def _write_header(self, frames: int) -> None:
        data_bytes = frames * self._frame_bytes
        riff_bytes = _HEADER.size - 8 + data_bytes
        large = riff_bytes >= _UNKNOWN
        header = _HEADER.pack(
            *(b"RF64" if large else b"RIFF", min(riff_bytes, _UNKNOWN), b"WAVE"),
            *(b"ds64" if large else b"JUNK", 28, riff_bytes, data_bytes, frames, 0),
            *(b"fmt ", 16, _FLOAT, self._channels, RATE_HZ, RATE_HZ * self._frame_bytes),
            *(self._frame_bytes, 32, b"data", _UNKNOWN if large else data_bytes),
        )
        os.pwrite(self._descriptor, header, 0)
