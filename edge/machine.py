"""Facts about the computer that we run on."""

import os
from pathlib import Path


def system_path(relative: str) -> Path:
    """A path under /, or under $HEARWHERE_SYSROOT where /sys, /proc and /etc are elsewhere."""
    return Path(os.environ.get("HEARWHERE_SYSROOT", "/"), relative)


def read_fact(path: Path) -> str:
    """A small file of the system's. It is empty if missing, as when its device has just gone."""
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def jetson_release() -> str:
    """The line that names a Jetson's Linux release; empty on other computers."""
    return read_fact(system_path("etc/nv_tegra_release")).partition("\n")[0]


def user_folder(variable: str, default: str) -> Path:
    """hearwhere's folder under an XDG base directory."""
    # Unlike Path.home(), this does not raise for a user with no home, as in a container.
    return Path(os.environ.get(variable) or os.path.expanduser(default), "hearwhere")  # noqa: PTH111
