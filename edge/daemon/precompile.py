"""Compiling kernels in a child process, since the compiler keeps some 400 MB and may crash.

A kernel is not known to be missing until it is called. So work that would start the compiler is
stopped, a child runs the warm-up and leaves the kernels in the cache, and the work begins again.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core import event

from hearwhere.edge.child import Child
from hearwhere.edge.daemon.warm_up import first_step, locate_once, separate_once, warm_up
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.jit import is_kernel
from hearwhere.edge.kernel_cache import can_cache
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.rig.model import Rig

_log = logging.getLogger(__name__)

Result = TypeVar("Result")


def precompiled(
    rig: Rig, method: Method, work: Callable[[], Result], separate: bool = False
) -> Result:
    """What `work` returns. It is begun again if it lacks a kernel, so it must change nothing."""
    if method.loaded_as is None or not can_cache(numba.config.CACHE_DIR):
        return work()
    with suppress(_NotCompiledError), event.install_listener("numba:compile", _Refuser()):
        return work()
    try:
        folder = numba.config.CACHE_DIR
        Child(_compile, rig, *method.loaded_as, separate, NUMBA_CACHE_DIR=folder).result()
    except HearwhereError as error:
        _log.warning("Compiling in this process instead, which takes more memory: %s.", error)
    return work()


def load_kernels(rig: Rig, method: Method, live: bool, separate: bool = False) -> None:
    """For live audio, all that a stream can need. Otherwise, enough to find a cold cache."""
    precompiled(rig, method, lambda: (warm_up if live else first_step)(rig, method), separate)
    if separate:
        precompiled(rig, method, lambda: separate_once(rig, method), separate)


def _compile(rig: Rig, name: str, options: Options, separate: bool) -> None:
    logging.disable()  # the parent has said it all
    method = load_method(name, rig, options)
    warm_up(rig, method)
    locate_once(rig, method)
    if separate:
        separate_once(rig, method)


class _NotCompiledError(Exception):
    """A kernel is not in the cache."""


class _Refuser(event.Listener):  # type: ignore[misc]
    """Stops the thread that made it from compiling our kernels."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def on_start(self, compilation: Any) -> None:
        if threading.get_ident() == self._thread and is_kernel(compilation.data["dispatcher"]):
            raise _NotCompiledError

    def on_end(self, compilation: Any) -> None:
        pass
