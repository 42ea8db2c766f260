"""What an audio file's header says and libsndfile does not pass on."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_MAGIC = (b"RIFF", b"RF64", b"RIFX", b"riff", b"FORM", b"fLaC", b"OggS")
_MOST_CHUNKS = 100


@dataclass(frozen=True)
class Header:
    """libsndfile reads what there is of a truncated file, and nothing of an unfinished one."""

    start: int = 0  # of the samples, in bytes
    promised: int = 0  # bytes from there on
    held: int = 0  # likewise
    bits: int = 0  # of each sample that are in use, in a WAV file
    unfinished: bool = False  # samples follow, but their count was never written


def has_header(path: Path) -> bool:
    """Whether a file begins as a container of audio does. arecord writes WAV under any name."""
    with path.open("rb") as file:
        return file.read(4) in _MAGIC


def read_header(path: Path) -> Header:
    """Of WAV, RF64, W64 and AIFF files; empty for any other, and for one that makes no sense."""
    with path.open("rb") as file:
        size, head = os.fstat(file.fileno()).st_size, file.read(24)
        try:
            if head[:4] in (b"RIFF", b"RF64"):
                return _wav_header(file, size)
            if head[:4] in (b"FORM", b"RIFX"):
                return Header(8, struct.unpack_from(">I", head, 4)[0], size - 8)
            if head[:4] == b"riff":
                return Header(0, struct.unpack_from("<Q", head, 16)[0], size)
        except struct.error:
            pass
    return Header()


def _wav_header(file: BinaryIO, size: int) -> Header:
    start, bits, long_size = 12, 0, None
    for _ in range(_MOST_CHUNKS):
        file.seek(start)
        name, length = struct.unpack("<4sI", file.read(8))
        start, body = start + 8, file.read(16)
        if name == b"fmt ":
            (bits,) = struct.unpack_from("<H", body, 14)
        elif name == b"ds64":
            (long_size,) = struct.unpack_from("<Q", body, 8)
        elif name == b"data":
            unfinished = length in (0, 0xFFFF_FFFF) and body[:4] not in (b"LIST", b"id3 ")
            promised = length if long_size is None else long_size
            return Header(start, promised, size - start, bits, unfinished)
        start += length + length % 2
    return Header()
