"""The Numba options that every kernel uses, and the news that kernels are being compiled."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from hearwhere.edge.kernel_cache import cache_folder, seal

_log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Enough freedom to vectorize sums; NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    return _compiled(function, _FAST_MATH)


def exact_kernel(function: Function) -> Function:
    """Likewise, but a division stays a division, as rounding to decimals needs."""
    return _compiled(function, False)


def is_kernel(dispatcher: Any) -> bool:
    """Whether a Numba function is ours, and not a host program's or Numba's own."""
    return dispatcher in _watcher().folders


def _compiled(function: Function, fastmath: set[str] | bool) -> Function:
    usual = numba.config.CACHE_DIR
    folder = cache_folder(function.__module__, usual)
    # Numba reads this setting as it decorates, so a host program's functions keep their place.
    numba.config.CACHE_DIR = usual if folder is None else str(folder)
    try:
        dispatcher = numba.njit(**_OPTIONS, fastmath=fastmath, cache=folder is not None)(function)
    finally:
        numba.config.CACHE_DIR = usual
    _watcher().folders[dispatcher] = folder
    return cast(Function, dispatcher)


class _Watcher(event.Listener):  # type: ignore[misc]
    """Announces the first compilation, and seals a cache folder after each."""

    def __init__(self) -> None:
        self.folders: dict[Any, Path | None] = {}  # by kernel
        self._announced = False
        self._unsealed: Path | None = None

    def on_start(self, news: Any) -> None:
        compiling = news.kind == "numba:compile" and is_kernel(news.data["dispatcher"])
        if compiling and not self._announced:
            self._announced = True
            _log.info("Compiling for this machine, once: about a minute, and several on a Jetson.")

    def on_end(self, news: Any) -> None:
        # Numba saves a kernel after its compilation ends, and before it releases its lock.
        if news.kind == "numba:compile":
            self._unsealed = self.folders.get(news.data["dispatcher"])
        elif (folder := self._unsealed) is not None:
            self._unsealed = None
            seal(folder)


@functools.cache
def _watcher() -> _Watcher:
    watcher = _Watcher()
    event.register("numba:compile", watcher)
    event.register("numba:compiler_lock", watcher)
    return watcher
