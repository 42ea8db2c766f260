"""Moving a model from the CPU to a GPU that was not ready at the start."""

import logging
import threading
import time
import weakref
from collections.abc import Callable

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.backend import Backend
from hearwhere.edge.inference.gpu import CudaError, check_gpu

_log = logging.getLogger(__name__)

# Each try starts a process, so they grow rare on a machine whose GPU never comes.
_FIRST_WAIT_S, _LONGEST_WAIT_S = 2.0, 300.0


def gpu_now_or_later(open_gpu: Callable[[], Backend], open_cpu: Callable[[], Backend]) -> Backend:
    """Raises `HearwhereError` for a fault that waiting would not cure."""
    try:
        check_gpu()
        return open_gpu()
    except CudaError as error:
        _log.warning("Using ONNX Runtime until the GPU is ready. %s", error)
    return _LateGpuBackend(open_cpu(), open_gpu)


class _LateGpuBackend:
    """Runs on `stand_in`, while a side thread tries `open_gpu` until it raises no `CudaError`."""

    def __init__(self, stand_in: Backend, open_gpu: Callable[[], Backend]) -> None:
        self.description = stand_in.description
        self.current = stand_in
        arguments = weakref.ref(self), open_gpu  # so that the thread ends once we are dropped
        threading.Thread(target=_await_gpu, args=arguments, name="gpu", daemon=True).start()

    def infer(self, features: Floats) -> Floats:
        """See `Backend`."""
        return self.current.infer(features)


def _await_gpu(owner: "weakref.ref[_LateGpuBackend]", open_gpu: Callable[[], Backend]) -> None:
    wait_s = _FIRST_WAIT_S
    while owner() is not None:
        time.sleep(wait_s)
        wait_s = min(2 * wait_s, _LONGEST_WAIT_S)
        try:
            check_gpu()
            on_gpu = open_gpu()
        except CudaError:
            continue
        except HearwhereError as error:
            _log.warning("The GPU is there, but ONNX Runtime stays in use. %s", error)
            return
        if (backend := owner()) is not None:
            backend.current, backend.description = on_gpu, on_gpu.description
            _log.info("The GPU is ready: the model now runs on %s.", on_gpu.description)
        return
