"""Writing a file so that a reader, or a power cut, finds the old one or the new one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[Path]:
    """A path to write, which becomes `path` once it is whole.

    Its permissions are `mode`, or else those of any new file.
    """
    # In a private folder it can keep its name, whose suffix tells some writers the format.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        partial = Path(folder, path.name)
        yield partial
        with partial.open("rb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        partial.replace(path)


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    """Replace `path` with `content`."""
    with replacing(path, mode) as partial:
        partial.write_bytes(content)
