"""The one set of Numba options that every kernel uses."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Enough freedom to vectorize sums; NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
    return cast(Function, numba.njit(**options)(function))
