"""Both back ends. Engines are really built, by TensorRT-RTX; running one needs a stand-in."""

import ctypes
import sys
import types

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator

from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.backend import open_backend
from hearwhere.edge.inference.model_file import SHIPPED, read_model
from hearwhere.edge.inference.tensorrt_engine import build_engine
from hearwhere.edge.inference.tensorrt_runner import TensorRtBackend

trt = pytest.importorskip("tensorrt_rtx_bindings")
real_driver = pytest.importorskip("cuda.bindings.driver")

MODELS = sorted(SHIPPED.glob("*.onnx"))
DEFAULT = SHIPPED / "direct-path.onnx"
# TensorRT-RTX's parser is newer than JetPack 6's, which has these.
JETPACK_6_OPERATORS = {
    *("Add", "AveragePool", "BatchNormalization", "Cast", "Clip", "Concat", "Constant", "Conv"),
    *("ConvTranspose", "DequantizeLinear", "Div", "Flatten", "Gather", "Gemm", "Identity"),
    *("InstanceNormalization", "MatMul", "MaxPool", "Mul", "Pad", "QuantizeLinear", "ReduceMax"),
    *("ReduceMean", "Relu", "Reshape", "Resize", "Shape", "Sigmoid", "Slice", "Softmax", "Split"),
    *("Squeeze", "Sub", "Tanh", "Transpose", "Unsqueeze", "ConstantOfShape", "DepthToSpace", "Mod"),
}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_every_shipped_model_is_int8_and_builds_an_engine(path):
    proto, model = onnx.load(path), read_model(path)
    operators = {node.op_type for node in proto.graph.node}
    assert "QuantizeLinear" in operators and operators <= JETPACK_6_OPERATORS
    assert proto.opset_import[0].version <= 17 and model.metadata.errors is not None
    assert len(build_engine(trt, trt.Logger(trt.Logger.ERROR), model)) > 1000


def test_a_model_that_tensorrt_rejects_gives_its_reason(tmp_path):
    proto = onnx.load(DEFAULT)
    proto.graph.node[-1].op_type = "Nonsense"
    onnx.save(proto, tmp_path / "odd.onnx")
    with pytest.raises(HearwhereError, match=r"odd\.onnx.*Nonsense"):
        build_engine(trt, trt.Logger(trt.Logger.INTERNAL_ERROR), read_model(tmp_path / "odd.onnx"))


class HostDriver:
    """CUDA's driver calls on host memory. Work queued on the stream runs only when synchronized."""

    def __init__(self):
        self.memory, self.queue, self.recording = [], [], None

    def __getattr__(self, name):
        real = getattr(real_driver, name)  # so that a misspelt name fails
        if not name.startswith("cu"):
            return real
        act = getattr(type(self), f"_{name}", lambda *arguments: 1)
        return lambda *arguments: (real_driver.CUresult.CUDA_SUCCESS, act(self, *arguments))

    def enqueue(self, work):
        (self.queue if self.recording is None else self.recording).append(work)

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
        while self.queue:
            self.queue.pop(0)()


def tensorrt_on_host(model):
    """The real builder, with ONNX Runtime standing in for the execution context."""
    driver, addresses, network = HostDriver(), {}, open_backend(model, "onnxruntime")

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
    runtime = types.SimpleNamespace(deserialize_cuda_engine=lambda built: engine)
    pairs = {trt.IExecutionContext: context, trt.ICudaEngine: engine, trt.Runtime: runtime}
    assert all(hasattr(real, name) for real, fake in pairs.items() for name in vars(fake))
    module = types.SimpleNamespace(**{**vars(trt), "Runtime": lambda logger: runtime})
    return TensorRtBackend(model, module, driver)


@pytest.mark.parametrize(
    "opened", [lambda model: open_backend(model, "onnxruntime"), tensorrt_on_host]
)
def test_a_back_end_computes_what_the_onnx_reference_does(opened):
    model = read_model(DEFAULT)
    reference = ReferenceEvaluator(onnx.version_converter.convert_version(onnx.load(DEFAULT), 19))
    backend, rng = opened(model), np.random.default_rng(0)
    for _ in range(2):
        features = rng.uniform(-0.3, 0.3, model.input_shape).astype(np.float32)
        (expected,) = reference.run(None, {"features": features})
        found = backend.infer(features)
        assert np.abs(found - expected).mean() < 0.05 * expected.std()
        assert_allclose(found, expected, atol=expected.std())


def test_only_auto_falls_back_and_it_says_why(tmp_path, monkeypatch, caplog):
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorrt", raising=False)
    assert type(open_backend(read_model(DEFAULT), "auto")).__name__ == "OnnxRuntimeBackend"
    assert "libnvdla_compiler.so" in caplog.text
    with pytest.raises(HearwhereError, match="libnvdla_compiler"):
        open_backend(read_model(DEFAULT), "tensorrt")
