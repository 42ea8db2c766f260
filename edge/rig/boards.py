"""Board profiles, from `firmware_cfg/boards`."""

from pathlib import Path

import hearwhere.firmware_cfg
from hearwhere.edge.rig.schema import BoardKeys, read_toml, validate

_FOLDER = Path(hearwhere.firmware_cfg.__file__).parent / "boards"


def board_names() -> list[str]:
    """The names that a rig's `board` key accepts."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_board(name: str) -> BoardKeys:
    """The profile of one of `board_names`."""
    path = _FOLDER / f"{name}.toml"
    return validate(BoardKeys, read_toml(path), path)
