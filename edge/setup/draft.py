"""A rig file in the making."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli

from hearwhere.edge.output_files import saving
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.model import Rig
from hearwhere.edge.setup.templates import render


@dataclass
class ArrayDraft:
    """An `[[array]]`, and what the user should know about it."""

    table: dict[str, Any]
    notes: list[str]


@dataclass
class Draft:
    """The tables of a rig file. Messages name `origin`."""

    origin: str
    arrays: list[ArrayDraft]
    speed_of_sound: float | None = None
    masks: list[list[int]] = field(default_factory=list)
    beams: list[dict[str, Any]] = field(default_factory=list)

    def text(self) -> str:
        """The file, with comments."""
        return render("rigs/rig.toml", **vars(self))

    def rig(self) -> Rig:
        """What the file will give when it is loaded."""
        return build_rig(tomli.loads(self.text()), self.origin)

    def save(self, path: Path, force: bool, source: Path | None = None) -> None:
        """Write it, if it is a valid rig. `source` is the file that it was made from."""
        self.rig()
        with saving(path, force, [source]) as partial:
            partial.write_text(self.text(), encoding="utf-8")
