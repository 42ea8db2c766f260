"""From a torch network to the ONNX files that the runtime loads: float, then INT8 Q/DQ."""

import contextlib
import copy
import logging
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from hearwhere.edge.atomic import replacing
from hearwhere.edge.conventions import Floats
from hearwhere.edge.inference.model_file import (
    METADATA_KEY,
    RECTIFIED_SCALE,
    RECTIFIED_ZERO,
    Metadata,
    read_model,
)
from hearwhere.edge.methods.error_model import ErrorModel
from hearwhere.edge.output_files import vacated

OPSET = 17  # the newest that every supported TensorRT parses
_INPUT = "features"


def export_float(
    network: torch.nn.Module, input_shape: tuple[int, ...], metadata: Metadata, path: Path
) -> None:
    """Write `network`, which has one input and one output, with fixed shapes."""
    with replacing(vacated(path)) as partial, warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor starts at opset 18.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            copy.deepcopy(network).cpu().float().eval(),
            (torch.zeros(input_shape),),
            partial,
            input_names=[_INPUT],
            output_names=["output"],
            opset_version=OPSET,
            dynamo=False,
        )
        _write_metadata(partial, metadata)


def quantize(
    float_path: Path,
    path: Path,
    inputs: Iterable[Floats],
    operators: tuple[str, ...] = ("Conv", "Gemm", "MatMul"),
    percentile: float = 100.0,
) -> None:
    """Quantize as TensorRT needs: symmetric, with float biases. `inputs` set the ranges."""
    batches = iter(inputs)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Floats] | None:
            return next(({_INPUT: batch} for batch in batches), None)

    options = {"ActivationSymmetric": True, "WeightSymmetric": True, "QuantizeBias": False}
    methods = quantization.CalibrationMethod
    logging.disable(
        logging.WARNING
    )  # it advises a pre-processing step that fixed shapes do not need
    try:
        with replacing(vacated(path)) as partial, contextlib.redirect_stdout(None):
            quantization.quantize_static(
                float_path,
                partial,
                Reader(),
                quant_format=quantization.QuantFormat.QDQ,
                per_channel=True,
                reduce_range=True,  # 8-bit weights saturate on x86 processors without VNNI
                activation_type=quantization.QuantType.QInt8,
                weight_type=quantization.QuantType.QInt8,
                op_types_to_quantize=list(operators),
                calibrate_method=methods.MinMax if percentile == 100 else methods.Percentile,
                extra_options={**options, "CalibPercentile": percentile},
            )
            _write_metadata(partial, read_model(float_path).metadata)
    finally:
        logging.disable(logging.NOTSET)


def fuse_rectifiers(path: Path) -> None:
    """Quantize once after each convolution and its Relu, and not between them too.

    The names of their scales and zero point tell a back end that the values are never negative.
    """
    model = onnx.load(path)
    graph, spent = model.graph, []
    makers = {output: node for node in graph.node for output in node.output}
    takers = {name: node for node in graph.node for name in node.input}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for index, relu in enumerate(node for node in graph.node if node.op_type == "Relu"):
        dequantizer = makers[relu.input[0]]
        quantizer = makers[dequantizer.input[0]]
        relu.input[0] = quantizer.input[0]
        spent += [quantizer, dequantizer]
        after = takers[relu.output[0]]
        scale = onnx.numpy_helper.to_array(tensors[after.input[1]])
        name = f"{RECTIFIED_SCALE}{index}"
        graph.initializer.append(onnx.numpy_helper.from_array(scale, name))
        for node in (after, takers[after.output[0]]):
            node.input[1:] = [name, RECTIFIED_ZERO]
    for node in spent:
        graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in used]:
        graph.initializer.remove(tensor)
    graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((), np.int8), RECTIFIED_ZERO))
    with replacing(path) as partial:
        onnx.save(model, partial)


def store_errors(path: Path, errors: ErrorModel) -> None:
    """Put an error model in a model file's metadata."""
    metadata = read_model(path).metadata.model_copy(update={"errors": errors.to_json()})
    with replacing(path) as partial:
        partial.write_bytes(path.read_bytes())
        _write_metadata(partial, metadata)


def _write_metadata(path: Path, metadata: Metadata) -> None:
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    onnx.save(model, path)
