"""Inference on the GPU, with TensorRT 10."""

from typing import Any

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.cuda import CudaPipe
from hearwhere.edge.inference.engine_cache import cached_engine
from hearwhere.edge.inference.gpu import import_driver, import_tensorrt
from hearwhere.edge.inference.model_file import ModelFile
from hearwhere.edge.inference.tensorrt_engine import build_in_child


class TensorRtBackend:
    """An engine built from the model, between the copies of a `CudaPipe`."""

    def __init__(self, model: ModelFile, trt: Any, driver: Any) -> None:
        self._pipe = CudaPipe(driver, model.input_shape, model.output_shape)
        # The logger and the runtime must outlive the engine.
        self._logger = trt.Logger(trt.Logger.ERROR)
        self._runtime = trt.Runtime(self._logger)
        self.description = f"TensorRT {trt.__version__} ({self._pipe.describe_gpu()})"
        self._engine = cached_engine(
            model,
            self.description,
            build=lambda: build_in_child(trt, model),
            load=self._runtime.deserialize_cuda_engine,
        )
        context = None if self._engine is None else self._engine.create_execution_context()
        if context is None:
            raise HearwhereError(
                f"{model.path}: TensorRT could not load its engine; its log is above. "
                "Free some GPU memory, or use --backend onnxruntime."
            )
        for index in range(self._engine.num_io_tensors):
            name = self._engine.get_tensor_name(index)
            is_input = self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            address = self._pipe.input_address if is_input else self._pipe.output_address
            if not context.set_tensor_address(name, address):
                raise HearwhereError(f"{model.path}: TensorRT refused a buffer for {name}.")
        self._pipe.attach(context.execute_async_v3)

    def infer(self, features: Floats) -> Floats:
        """See `Backend`."""
        return self._pipe.infer(features)


def open_model(model: ModelFile) -> TensorRtBackend:
    """Load the engine, building it if need be, and warm up."""
    trt = import_tensorrt()
    try:
        return TensorRtBackend(model, trt, import_driver())
    except (TypeError, RuntimeError) as error:  # the first is how its constructors fail
        raise HearwhereError(
            f"TensorRT could not start: {error}. Check it with `edge-localize doctor`, or use "
            "--backend onnxruntime."
        ) from error
