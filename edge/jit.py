"""The Numba options that every kernel uses, and the news that kernels are being compiled."""

import functools
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

_log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Enough freedom to vectorize sums; NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
_SHARED_SOURCES = ("conventions.py", "features/*.py", "methods/*.py", "tracking/*.py")


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    return _compiled(function, _FAST_MATH)


def exact_kernel(function: Function) -> Function:
    """Likewise, but a division stays a division, as rounding to decimals needs."""
    return _compiled(function, False)


def has_compiled() -> bool:
    """Whether this process has compiled a kernel, and so holds the compiler's memory."""
    return _herald().announced


def _compiled(function: Function, fastmath: set[str] | bool) -> Function:
    _herald()
    dispatcher = numba.njit(**_OPTIONS, fastmath=fastmath)(function)
    # Numba renews its cache when a kernel's own file changes, but not when one that it calls does.
    index = getattr(getattr(dispatcher, "_cache", None), "_cache_file", None)
    if index is not None:
        index._source_stamp = index._source_stamp, _sources_checksum()
    return cast(Function, dispatcher)


@functools.cache
def _sources_checksum() -> int:
    paths = (path for pattern in _SHARED_SOURCES for path in Path(__file__).parent.glob(pattern))
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(paths)))


class _Herald(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].__module__.startswith(
            "hearwhere."
        ):
            self.announced = True
            _log.info("Compiling for this machine, once: about a minute, and several on a Jetson.")

    def on_end(self, compilation: Any) -> None:
        pass


@functools.cache
def _herald() -> _Herald:
    event.register("numba:compile", herald := _Herald())
    return herald
