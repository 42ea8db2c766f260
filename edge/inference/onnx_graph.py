"""Reading and editing an ONNX file. Importing `onnx` can take 0.7 s, so results are cached."""

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from hearwhere.edge.inference.model_file import (
    METADATA_KEY,
    RECTIFIED_SCALE,
    RECTIFIED_ZERO,
    Header,
)


def read_header(content: bytes) -> Header:
    """Raises `ValueError` for anything but one of our models, with fixed shapes."""
    try:
        model = onnx.load_from_string(content)
        metadata = {entry.key: entry.value for entry in model.metadata_props}[METADATA_KEY]
        first_input, first_output = model.graph.input[0], model.graph.output[0]
    except (DecodeError, LookupError) as error:
        raise ValueError("not a hearwhere model") from error
    return Header(
        metadata=metadata, input_shape=_shape(first_input), output_shape=_shape(first_output)
    )


def with_unsigned_activations(content: bytes) -> bytes:
    """The model with unsigned activations after each Relu, over the same range.

    TensorRT takes only signed ones, but ONNX Runtime would then run each Relu apart, in float.
    """
    model = onnx.load_from_string(content)
    for tensor in model.graph.initializer:
        if tensor.name == RECTIFIED_ZERO:
            value = np.zeros((), np.uint8)
        elif tensor.name.startswith(RECTIFIED_SCALE):
            value = np.asarray(onnx.numpy_helper.to_array(tensor) * np.float32(127 / 255))
        else:
            continue
        tensor.CopyFrom(onnx.numpy_helper.from_array(value, tensor.name))
    return bytes(model.SerializeToString())


def _shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    return tuple(dimension.dim_value for dimension in value.type.tensor_type.shape.dim)
