"""Telling our log from any other file, and mending its end after a power cut."""

import errno
import fcntl
import json
import os
import stat
from pathlib import Path

_LONGEST_LINE = 1 << 16
_LINE_START = b'{"t":'


def check_is_log(path: Path) -> None:
    """Raise `FileExistsError` for a file that has content and does not begin with our line."""
    foreign = path.is_block_device()
    if path.is_file():
        with path.open("rb") as file:
            first = file.readline(_LONGEST_LINE)
        foreign = bool(first) and not _is_our_line(first)
    if foreign:
        raise FileExistsError(errno.EEXIST, f"{path.name} exists and is not a log", path)


def open_log(path: Path, mode: int) -> int:
    """A locked descriptor to append to. `mode` is for a new file."""
    check_is_log(path)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, mode)
    try:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _end_last_line(descriptor)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _parsed(text: bytes) -> object:
    """None unless it is JSON. The standard parser also takes the NaN that Python programs write."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _is_our_line(text: bytes) -> bool:
    match _parsed(text):
        case {"t": float() | int(), "sources": list(), "version": int()}:
            return True
    return False


def _end_last_line(descriptor: int) -> None:
    """Cut off the zeros and the half line that a power cut can leave, and nothing else."""
    end = size = os.fstat(descriptor).st_size
    while end and not (written := _before(descriptor, end).rstrip(b"\0")):
        end = max(end - _LONGEST_LINE, 0)
    if end:
        end = max(end - _LONGEST_LINE, 0) + len(written)
    last = _before(descriptor, end).rpartition(b"\n")[2]
    if _LINE_START.startswith(last[: len(_LINE_START)]) and _parsed(last) is None:
        end, last = end - len(last), b""
    if end < size:
        os.ftruncate(descriptor, end)
    if last:
        os.write(descriptor, b"\n")


def _before(descriptor: int, end: int) -> bytes:
    start = max(end - _LONGEST_LINE, 0)
    return os.pread(descriptor, end - start, start)
