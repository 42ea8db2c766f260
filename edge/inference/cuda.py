"""The CUDA half of the TensorRT runner: pinned buffers, one stream and one graph."""

import ctypes
import logging
import math
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.gpu import call_driver

_log = logging.getLogger(__name__)


class CudaPipe:
    """Copies an input to the GPU, runs something there, and copies the output back.

    `driver` is `cuda.bindings.driver`. One thread at a time may use a pipe.
    """

    def __init__(
        self, driver: Any, input_shape: tuple[int, ...], output_shape: tuple[int, ...]
    ) -> None:
        self._driver = driver
        self._cleanup = ExitStack()
        self.close = weakref.finalize(self, self._cleanup.close)
        self._call("cuInit", 0)
        self._device = device = self._call("cuDeviceGet", 0)
        # A thread that waits for the GPU should sleep, not spin on a core that the robot needs.
        driver.cuDevicePrimaryCtxSetFlags(device, driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC)
        self._context = self._call("cuDevicePrimaryCtxRetain", device)
        self._thread = threading.local()
        self._enter_context()
        self._cleanup.callback(driver.cuDevicePrimaryCtxRelease, device)
        self._stream = self._call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._cleanup.callback(driver.cuStreamDestroy, self._stream)
        self._input, self.input_address = self._allocate(input_shape)
        self._output, self.output_address = self._allocate(output_shape)
        self._enqueue: Callable[[int], bool] = lambda stream: False
        self.graph: Any = None

    def describe_gpu(self) -> str:
        """Its name, architecture and driver: what an engine is tied to."""
        name = self._call("cuDeviceGetName", 256, self._device).partition(b"\0")[0].decode()
        attribute = self._driver.CUdevice_attribute
        major, minor = (
            self._call("cuDeviceGetAttribute", part, self._device)
            for part in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        version = self._call("cuDriverGetVersion")
        return f"{name}, sm{major}{minor}, CUDA {version // 1000}.{version % 1000 // 10}"

    def attach(self, enqueue: Callable[[int], bool]) -> None:
        """Set the work, which takes a stream handle and says whether it was queued."""
        self._enqueue = enqueue
        self.infer(self._input)  # TensorRT sets itself up in its first run, which no graph may hold
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        try:
            self._call("cuStreamBeginCapture", self._stream, mode)
            try:
                self._queue_all()
            finally:
                recorded = self._call("cuStreamEndCapture", self._stream)
                self._cleanup.callback(self._driver.cuGraphDestroy, recorded)
            self.graph = self._call("cuGraphInstantiate", recorded, 0)
            self._cleanup.callback(self._driver.cuGraphExecDestroy, self.graph)
        except HearwhereError as error:
            _log.warning("Running without a CUDA graph, a little slower. %s", error)

    def infer(self, features: Floats) -> Floats:
        """See `Backend`."""
        self._enter_context()
        self._input[...] = features
        if self.graph is None:
            self._queue_all()
        else:
            self._call("cuGraphLaunch", self.graph, self._stream)
        self._call("cuStreamSynchronize", self._stream)
        return self._output

    def _enter_context(self) -> None:
        """CUDA's current context is each thread's own."""
        if not getattr(self._thread, "entered", False):
            self._call("cuCtxSetCurrent", self._context)
            self._thread.entered = True

    def _queue_all(self) -> None:
        source, target, stream = self._input, self._output, self._stream
        self._call(
            "cuMemcpyHtoDAsync", self.input_address, source.ctypes.data, source.nbytes, stream
        )
        if not self._enqueue(int(stream)):
            raise HearwhereError("TensorRT failed to run the engine. Try --backend onnxruntime.")
        self._call(
            "cuMemcpyDtoHAsync", target.ctypes.data, self.output_address, target.nbytes, stream
        )

    def _allocate(self, shape: tuple[int, ...]) -> tuple[Floats, int]:
        """A pinned array, and the address of as much device memory."""
        count = math.prod(shape)
        host = self._call("cuMemAllocHost", 4 * count)
        self._cleanup.callback(self._driver.cuMemFreeHost, host)
        device = self._call("cuMemAlloc", 4 * count)
        self._cleanup.callback(self._driver.cuMemFree, device)
        array = np.ctypeslib.as_array((ctypes.c_float * count).from_address(int(host)))
        array[:] = 0
        return array.reshape(shape), int(device)

    def _call(self, name: str, *arguments: object) -> Any:
        return call_driver(self._driver, name, *arguments)
