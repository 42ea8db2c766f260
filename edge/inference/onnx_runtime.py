"""Inference on one CPU thread, with ONNX Runtime."""

import re

import numpy as np
import onnxruntime

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import RECTIFIED_SCALE, RECTIFIED_ZERO, ModelFile


class OnnxRuntimeBackend:
    """Input and output are bound once, so that a call allocates nothing."""

    description = f"ONNX Runtime {onnxruntime.__version__} (one CPU thread)"

    def __init__(self, model: ModelFile) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(
            _unsigned(model.content), options, ["CPUExecutionProvider"]
        )
        self._input = np.zeros(model.input_shape, np.float32)
        self._output = np.zeros(model.output_shape, np.float32)
        self._binding = self._session.io_binding()
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self._binding.bind_ortvalue_input(self._session.get_inputs()[0].name, wrap(self._input))
        self._binding.bind_ortvalue_output(self._session.get_outputs()[0].name, wrap(self._output))
        self.infer(self._input)

    def infer(self, features: Floats) -> Floats:
        """See `Backend`."""
        self._input[...] = features
        self._session.run_with_iobinding(self._binding)
        return self._output


def _unsigned(content: bytes) -> bytes:
    """The model with unsigned activations after each Relu, over the same range.

    TensorRT takes only signed ones, but ONNX Runtime would then run each Relu apart, in float.
    In the file, a tensor's type comes just before its name, and its four bytes just after.
    """
    name = b"\x42%c%s" % (len(RECTIFIED_ZERO), RECTIFIED_ZERO.encode())
    return re.sub(
        rb"(?s)(%s\d+\x4a\x04)(.{4})" % RECTIFIED_SCALE.encode(),
        lambda scale: scale[1] + (np.frombuffer(scale[2], "<f4") * np.float32(127 / 255)).tobytes(),
        content.replace(b"\x10\x03" + name, b"\x10\x02" + name),
    )


def open_model(model: ModelFile) -> OnnxRuntimeBackend:
    """Load and warm up."""
    try:
        return OnnxRuntimeBackend(model)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(
            f"{model.path}: ONNX Runtime cannot run it: {error} Export it again."
        ) from error
