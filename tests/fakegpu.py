"""Enough of a GPU to run the TensorRT back end. Engines are really built, by TensorRT-RTX."""

import ctypes
import threading
import types

import numpy as np
import pytest

from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.tensorrt_runner import TensorRtBackend

trt = pytest.importorskip("tensorrt_rtx_bindings")
real_driver = pytest.importorskip("cuda.bindings.driver")


class HostDriver:
    """CUDA's driver calls on host memory. Work queued on the stream runs only when synchronized."""

    def __init__(self, gpu):
        self.gpu, self.threads = gpu, set()  # those with a current context
        self.memory, self.queue, self.recording = [], [], None

    def __getattr__(self, name):
        real = getattr(real_driver, name)  # so that a misspelt name fails
        if not name.startswith("cu"):
            return real
        act = getattr(type(self), f"_{name}", lambda *arguments: 1)
        return lambda *arguments: (real_driver.CUresult.CUDA_SUCCESS, act(self, *arguments))

    def enqueue(self, work):
        (self.queue if self.recording is None else self.recording).append(work)

    def _cuCtxSetCurrent(self, context):
        self.threads.add(threading.current_thread())

    def _cuDeviceGetName(self, size, device):
        return self.gpu.encode().ljust(size, b"\0")

    def _cuDriverGetVersion(self):
        return 12060

    def _cuMemAlloc(self, size):
        self.memory.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(self.memory[-1])

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.enqueue(lambda: ctypes.memmove(target, source, size))

    _cuMemAllocHost, _cuMemcpyDtoHAsync = _cuMemAlloc, _cuMemcpyHtoDAsync

    def _cuStreamBeginCapture(self, stream, mode):
        self.recording = []

    def _cuStreamEndCapture(self, stream):
        graph, self.recording = self.recording, None
        return graph

    def _cuGraphInstantiate(self, graph, flags):
        return graph

    def _cuGraphLaunch(self, graph, stream):
        self.queue += graph

    def _cuStreamSynchronize(self, stream):
        assert threading.current_thread() in self.threads
        while self.queue:
            self.queue.pop(0)()


def tensorrt_on_host(model, **options):
    return TensorRtBackend(model, *stand_ins(model, **options))


def stand_ins(model, gpu="Orin", version="10.3.0", accepts=lambda plan: True):
    """TensorRT and the driver: the real builder, with ONNX Runtime as the execution context."""
    driver, addresses, network = HostDriver(gpu), {}, open_backend(model, "onnxruntime")

    def view(name, shape):
        return np.ctypeslib.as_array(
            ctypes.cast(addresses[name], ctypes.POINTER(ctypes.c_float)), shape
        )

    def work():
        view("output", model.output_shape)[:] = network.infer(view("features", model.input_shape))

    context = types.SimpleNamespace(
        set_tensor_address=lambda name, address: bool(addresses.setdefault(name, address)),
        execute_async_v3=lambda stream: driver.enqueue(work) is None,
    )
    modes = {"output": trt.TensorIOMode.OUTPUT, "features": trt.TensorIOMode.INPUT}
    engine = types.SimpleNamespace(
        create_execution_context=lambda: context,
        num_io_tensors=2,
        get_tensor_name=list(modes).__getitem__,
        get_tensor_mode=modes.__getitem__,
    )
    runtime = types.SimpleNamespace(
        deserialize_cuda_engine=lambda plan: engine if accepts(plan) else None
    )
    pairs = {trt.IExecutionContext: context, trt.ICudaEngine: engine, trt.Runtime: runtime}
    assert all(hasattr(real, name) for real, fake in pairs.items() for name in vars(fake))
    module = types.SimpleNamespace(**{**vars(trt), "Runtime": lambda logger: runtime})
    module.__version__ = version
    return module, driver
