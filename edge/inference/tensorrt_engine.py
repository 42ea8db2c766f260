"""Building a TensorRT engine from a model file."""

from typing import Any

from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.model_file import ModelFile

_WORKSPACE_BYTES = 256 << 20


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
