"""Keeping a command's resident memory small. Not for a process that belongs to someone else."""

import ctypes
import mmap
import os
import re
import sys
from pathlib import Path

from numba.core.registry import cpu_target

from hearwhere.edge.jit import has_compiled

_RESTARTED = "HEARWHERE_RESTARTED"

# A mapping of a library that cannot be written to, and of which no page ever was.
_CLEAN = re.compile(
    r"^(\w+)-(\w+) r-.p .*/(?:libllvmlite|onnxruntime_py).*\n(?:[A-Z].*\n)*?Anonymous: +(\d+)", re.M
)


def start_numba_lightly() -> None:
    """Set Numba up without the 15 MB of SciPy that it would load only to see if BLAS is there."""
    release_start_up_pages()
    probed = "scipy.linalg"
    if probed not in sys.modules:
        sys.modules[probed] = None  # type: ignore[assignment]
        try:
            cpu_target.target_context.refresh()
        finally:
            del sys.modules[probed]
        release_start_up_pages()


def shed_memory() -> None:
    """Call when the kernels are ready. If they were compiled here, start the command afresh.

    The compiler keeps some 400 MB, which a daemon would hold for as long as it runs.
    """
    if has_compiled() and _RESTARTED not in os.environ:  # twice would mean that there is no cache
        os.execve(sys.executable, sys.orig_argv, os.environ | {_RESTARTED: "1"})
    release_start_up_pages()


def release_start_up_pages() -> None:
    """Unmap the pages of LLVM and ONNX Runtime. The few that are needed again come back unasked."""
    smaps, libc = Path("/proc/self/smaps"), ctypes.CDLL(None)
    text = smaps.read_text(errors="replace") if smaps.exists() else ""
    for start, end, written_kb in _CLEAN.findall(text):
        if written_kb == "0":
            address, size = int(start, 16), int(end, 16) - int(start, 16)
            libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
