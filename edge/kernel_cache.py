"""The folders in which Numba keeps compiled kernels: one for each version of each module.

Numba misses two things. A kernel holds a copy of the kernels and constants that it uses, yet is
compiled afresh only when its own file changes; so a folder is named for all that its module
imports. And a power cut can leave a file empty or cut, which Numba then fails on for ever; so a
folder is sealed with a checksum of its files, and emptied if they no longer match.
"""

import functools
import logging
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hearwhere.edge.machine import user_folder

_log = logging.getLogger(__name__)

# Parsing each module with `ast` would add a tenth of a second to every start.
_IMPORT = re.compile(r"^(?:from|import) (hearwhere[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)
_KEPT = 200  # about six versions of every module
_in_use: set[Path] = set()


@functools.cache
def cache_folder(module: str, numba_folder: str) -> Path | None:
    """Where to cache the kernels of a module that is being imported, or None if nowhere.

    `numba_folder` is the user's NUMBA_CACHE_DIR, or empty.
    """
    root = _root(numba_folder)
    if root is None:
        return None
    sources = [_source(name) for name in sorted(imported_modules(module))]
    checksum = _checksum([os.fsencode(__file__), sys.version.encode(), *sources])
    folder = root / f"{module}-{checksum}"
    _in_use.add(folder)
    try:
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            _clear_old_folders(root)
        os.utime(folder)
        _empty_if_damaged(folder)
    except OSError as error:
        _log.warning("Cannot keep kernels in %s: %s. Delete it.", folder, error.strerror)
        return None
    return folder


def can_cache(numba_folder: str) -> bool:
    """Whether kernels outlive the process that compiles them."""
    return _root(numba_folder) is not None


def seal(folder: Path) -> None:
    """Vouch for the files that are now in `folder`."""
    with suppress(OSError):  # without a seal, the kernels are only compiled again
        _seal_path(folder).touch()


def imported_modules(module: str) -> set[str]:
    """A loaded module, and those of ours that it imports at its top, directly or not."""
    found, waiting = {__name__}, {module}  # where a kernel is kept has no bearing on it
    while waiting:
        found |= waiting
        waiting = {name for importer in waiting for name in _direct_imports(importer)} - found
    return found - {__name__}


@functools.cache
def _direct_imports(module: str) -> list[str]:
    names = []
    for origin, members in _IMPORT.findall(_source(module).decode()):
        names += [origin, *(f"{origin}.{member}" for member in re.findall(r"\w+", members))]
    return [name for name in names if getattr(sys.modules.get(name), "__file__", None)]


@functools.cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


@functools.cache
def _root(numba_folder: str) -> Path | None:
    """The first that can be written, in Numba's own order of preference."""
    roots = [Path(numba_folder, "hearwhere")] if numba_folder else []
    roots.append(Path(__file__).parent / "__pycache__" / "kernels")
    roots.append(user_folder("XDG_CACHE_HOME", "~/.cache") / "kernels")
    for root in roots:
        with suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
            if os.access(root, os.W_OK):
                return root
    _log.warning(
        "Cannot keep kernels in %s, so every start will compile them. "
        "Set NUMBA_CACHE_DIR to a folder that can be written.",
        roots[-1],
    )
    return None


def _empty_if_damaged(folder: Path) -> None:
    with suppress(FileNotFoundError):  # another process is emptying it
        if _seal_path(folder).exists():
            return
    # The folders stay, since another process may be writing in them.
    for path in _cached_files(folder):
        path.unlink(missing_ok=True)


def _seal_path(folder: Path) -> Path:
    """The checksum is in the name, so that two processes cannot overwrite each other's."""
    return folder / f"{_checksum(path.read_bytes() for path in _cached_files(folder))}.seal"


def _cached_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*.nb[ic]"))


def _checksum(contents: Iterable[bytes]) -> str:
    checksum = 0
    for content in contents:
        checksum = zlib.crc32(content, checksum)
    return f"{checksum:08x}"


def _clear_old_folders(root: Path) -> None:
    """Keep those last used. A process whose folder goes loses nothing but a compilation."""
    with suppress(OSError):  # another process may be tidying too
        # A clock with no battery starts anew at each boot, so ours may look the oldest.
        others = set(root.glob("hearwhere.*-????????")) - _in_use
        for unused in sorted(others, key=lambda folder: -folder.stat().st_mtime)[_KEPT:]:
            shutil.rmtree(unused)
