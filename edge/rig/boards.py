"""Board profiles: the shipped ones, and those of the machine and of the user."""

from contextlib import suppress
from pathlib import Path

import hearwhere.firmware_cfg
from hearwhere.edge.errors import InputError
from hearwhere.edge.machine import system_path, user_folder
from hearwhere.edge.rig.schema import BoardKeys, read_toml, validate

SHIPPED_BOARDS = Path(hearwhere.firmware_cfg.__file__).parent / "boards"
SYSTEM_BOARDS = "etc/hearwhere/boards"


def board_names() -> list[str]:
    """The names that a rig's `board` key accepts."""
    return sorted(_paths())


def board_path(name: str) -> Path:
    """The file of a profile."""
    paths = _paths()
    if name not in paths:
        raise InputError(
            f"board {name!r} is unknown. Use one of {', '.join(sorted(paths))}, give mics, or put "
            f"its profile in /{SYSTEM_BOARDS}."
        )
    return paths[name]


def load_board(name: str) -> BoardKeys:
    """Read and check a profile."""
    path = board_path(name)
    board = validate(BoardKeys, read_toml(path), path)
    if (board.mics is None) == (board.ula is None):
        raise InputError(f"{path}: a profile needs either mics or ula. Give one.")
    return board


def _paths() -> dict[str, Path]:
    own = user_folder("XDG_CONFIG_HOME", "~/.config") / "boards"
    paths: dict[str, Path] = {}
    for folder in (SHIPPED_BOARDS, system_path(SYSTEM_BOARDS), own):  # the later ones win
        with suppress(PermissionError):  # another user's home
            paths |= {path.stem: path for path in folder.glob("[!.]*.toml")}
    return paths
