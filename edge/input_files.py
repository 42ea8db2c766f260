"""Reading a file that a user names, within a stated limit on its size."""

import io
import os
from pathlib import Path
from typing import TextIO

from hearwhere.edge.errors import InputError

_PIECE_BYTES = 1 << 20


def read_bytes(path: Path, kind: str, limit_mb: int) -> bytes:
    """All of a file. `kind` is what messages call it, as in "a rig file"."""
    content, limit = io.BytesIO(), limit_mb << 20
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # a pipe has none, and is counted as it comes
            while size <= limit and content.write(file.read(_PIECE_BYTES)):
                size = content.tell()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if size > limit:
        raise InputError(f"{path}: over {limit_mb} MB, too large for {kind}. Check the path.")
    return content.getvalue()


def open_text(path: Path, kind: str, limit_mb: int) -> TextIO:
    """A UTF-8 file with any line endings. Reading it may raise `UnicodeDecodeError`."""
    return io.TextIOWrapper(io.BytesIO(read_bytes(path, kind, limit_mb)), encoding="utf-8-sig")
