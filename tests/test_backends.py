"""Both back ends. Engines are really built, by TensorRT-RTX; running one needs a stand-in."""

import re
import sys

import numpy as np
import onnxruntime
import pytest
from fakegpu import tensorrt_on_host, trt
from numpy.testing import assert_allclose

from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.inference.backend import log_choices, open_backend
from hearwhere.edge.inference.model_file import RECTIFIED_ZERO, SHIPPED, read_model
from hearwhere.edge.inference.onnx_runtime import _unsigned
from hearwhere.edge.inference.tensorrt_engine import build_engine

onnx = pytest.importorskip("onnx")
ReferenceEvaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator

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


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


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
    caplog.set_level("INFO", "hearwhere")
    log_choices()
    assert "libnvdla_compiler.so" in caplog.text
    assert re.search(r"direct-path.onnx runs on ONNX Runtime 1.*TensorRT failed", caplog.text)
    with pytest.raises(HearwhereError, match="libnvdla_compiler"):
        open_backend(read_model(DEFAULT), "tensorrt")


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_the_header_is_what_onnx_reads(path):
    proto = onnx.load(path)
    ends = (proto.graph.input[0], proto.graph.output[0])
    shapes = [tuple(size.dim_value for size in end.type.tensor_type.shape.dim) for end in ends]
    made, cached = read_model(path), read_model(path)
    assert made == cached and [made.input_shape, made.output_shape] == shapes
    assert made.metadata.method == path.stem


def test_what_is_cached_for_a_model_is_rebuilt_if_cut_and_else_spares_the_import(tmp_path):
    def output():
        model = read_model(DEFAULT)
        return open_backend(model, "onnxruntime").infer(np.ones(model.input_shape, np.float32))

    expected, files = output(), list(tmp_path.glob("hearwhere/*/*"))
    assert len(files) == 2
    for share in (0, 0.5):
        for path in files:
            path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        assert_allclose(output(), expected, rtol=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "hearwhere.edge.inference.onnx_graph", None)
        assert_allclose(output(), expected, rtol=0)


def test_a_cut_or_foreign_file_is_refused(tmp_path):
    whole, rng = DEFAULT.read_bytes(), np.random.default_rng(0)
    cut = [whole[:end] for end in rng.integers(0, len(whole), 100)]
    for content in [*cut, *(rng.bytes(size) for size in range(200)), b"\x38\x05\x70\x05"]:
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            read_model(tmp_path / "bad.onnx")


def test_unsigned_activations_give_what_the_file_itself_does():
    """The file as it stands, unoptimized, is what TensorRT is given."""
    model = read_model(DEFAULT)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    features = np.random.default_rng(0).uniform(-1, 1, model.input_shape).astype(np.float32)
    (plain,) = onnxruntime.InferenceSession(model.content, options).run(
        None, {"features": features}
    )
    assert np.std(open_backend(model, "onnxruntime").infer(features) - plain) < 0.1 * plain.std()
    tensors = onnx.load_from_string(_unsigned(model.content)).graph.initializer
    assert [t.data_type for t in tensors if t.name == RECTIFIED_ZERO] == [onnx.TensorProto.UINT8]
