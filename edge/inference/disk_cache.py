"""Files that are made from a model, and kept because making them is slow."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

from hearwhere.edge.atomic import write_atomically
from hearwhere.edge.machine import user_folder

_KEPT = 16


class CacheEntry:
    """One file: a line with its kind and version, the content's SHA-256, then the content.

    Raise `version` when the same `sources` would give other content.
    """

    def __init__(self, kind: str, version: int, *sources: bytes) -> None:
        self._first_line = f"hearwhere {kind} {version}\n".encode()
        key = hashlib.sha256(b"".join((self._first_line, *sources))).hexdigest()[:32]
        self.path = user_folder("XDG_CACHE_HOME", "~/.cache") / f"{kind}s" / f"{key}.{kind}"

    def read(self) -> bytes:
        """Raises `OSError` if there is none, and `ValueError` if it is damaged."""
        stored = self.path.read_bytes()
        content = stored[len(self._prefix(b"")) :]
        if not stored.startswith(self._prefix(content)):
            raise ValueError(f"{self.path} is damaged")
        with suppress(OSError):
            os.utime(self.path)
        return content

    def write(self, content: bytes) -> None:
        """Replace it, and clear away all of its kind but the last used. Raises `OSError`."""
        with suppress(OSError):  # another process may be tidying too
            others = set(self.path.parent.glob(f"*{self.path.suffix}")) - {self.path}
            for unused in sorted(others, key=lambda file: -file.stat().st_mtime)[_KEPT - 1 :]:
                unused.unlink()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, self._prefix(content) + content)

    def read_or_make(self, make: Callable[[], bytes]) -> bytes:
        """The content, which is made afresh each time where nothing can be kept."""
        with suppress(OSError, ValueError):
            return self.read()
        content = make()
        with suppress(OSError):
            self.write(content)
        return content

    def _prefix(self, content: bytes) -> bytes:
        return self._first_line + hashlib.sha256(content).digest()
