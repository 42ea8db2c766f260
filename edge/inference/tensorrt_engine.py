"""Building a TensorRT engine from a model file."""

import importlib
from typing import Any

from hearwhere.edge.child import Child, ChildCrashedError
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.model_file import ModelFile

_WORKSPACE_BYTES = 256 << 20


def build_in_child(trt: Any, model: ModelFile) -> bytes:
    """Like `build_engine`. The builder never gives its memory back, and can crash."""
    try:
        return Child(_build_with, trt.__name__, model).result()
    except ChildCrashedError as error:
        raise HearwhereError(
            f"{model.path}: TensorRT could not build an engine: {error}. "
            "Free some memory, or use --backend onnxruntime."
        ) from error


def _build_with(module: str, model: ModelFile) -> bytes:
    trt = importlib.import_module(module)
    return build_engine(trt, trt.Logger(trt.Logger.ERROR), model)


def build_engine(trt: Any, logger: Any, model: ModelFile) -> bytes:
    """A serialized engine. `trt` is the `tensorrt` module, or one with its interface.

    The network is strongly typed, so the model's own Q/DQ nodes decide what runs in INT8.
    """
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model.content):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise HearwhereError(
            f"{model.path}: TensorRT cannot parse it ({causes}). Export it with `edge-train`."
        )
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise HearwhereError(
            f"{model.path}: TensorRT could not build an engine; its log is above. "
            "Free some memory, or use --backend onnxruntime."
        )
    return bytes(engine)
