"""The names of a run's MCAP files, and which of them make way under a cap."""

import itertools
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from hearwhere.edge.ros.bag import part_number


class Parts:
    """The files STEM-TIME.mcap in a folder.

    Only those that were written under a cap carry a part number, and no other is ever deleted. The
    numbers give their order, since a robot's clock may start from 1970.
    """

    def __init__(self, folder: Path, stem: str) -> None:
        self._folder, self._stem = folder, stem

    def new_name(self) -> Path:
        """A free name with the present time."""
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        numbered = (f"{self._stem}-{stamp}{f'_{n}' if n else ''}.mcap" for n in itertools.count())
        return next(path for name in numbered if not os.path.lexists(path := self._folder / name))

    def make_room(self, kept_bytes: float) -> int:
        """Delete the oldest parts until the rest fit in `kept_bytes`; the next part's number."""
        found, ours = [], re.compile(rf"{re.escape(self._stem)}-\d{{8}}T\d{{6}}Z(_\d+)?\.mcap")
        for path in (path for path in self._folder.glob("*.mcap") if ours.fullmatch(path.name)):
            with suppress(OSError):
                if path.is_file() and (number := part_number(path)) is not None:
                    found.append((number, path, path.stat().st_size))
        for _, path, size in sorted(found, reverse=True):
            if (kept_bytes := kept_bytes - size) < 0:
                with suppress(OSError):
                    path.unlink()
        return 1 + max((number for number, _, _ in found), default=0)
