"""Inference on one CPU thread, with ONNX Runtime."""

import numpy as np
import onnxruntime

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.disk_cache import CacheEntry
from hearwhere.edge.inference.model_file import ModelFile


class OnnxRuntimeBackend:
    """Input and output are bound once, so that a call allocates nothing."""

    description = f"ONNX Runtime {onnxruntime.__version__} (one CPU thread)"

    def __init__(self, model: ModelFile) -> None:
        onnxruntime.disable_telemetry_events()  # in case a host program imported it before us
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
    def convert() -> bytes:
        from hearwhere.edge.inference.onnx_graph import with_unsigned_activations

        return with_unsigned_activations(content)

    return CacheEntry("cpu-model", 1, content).read_or_make(convert)


def open_model(model: ModelFile) -> OnnxRuntimeBackend:
    """Load and warm up."""
    try:
        return OnnxRuntimeBackend(model)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(
            f"{model.path}: ONNX Runtime cannot run it: {error} Export it again."
        ) from error
