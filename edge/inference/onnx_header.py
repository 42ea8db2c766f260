"""An ONNX file's metadata and shapes. Importing the onnx package would add 0.4 s to start-up."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
# The fields of onnx.proto that we read, by number. Any field parses as a repeated one.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Model": {"graph": (7, "Graph"), "metadata": (14, "Entry")},
    "Entry": {"key": (1, "bytes"), "value": (2, "bytes")},
    "Graph": {"input": (11, "Value"), "output": (12, "Value")},
    "Value": {"type": (2, "Type")},
    "Type": {"tensor": (1, "Tensor")},
    "Tensor": {"shape": (2, "Shape")},
    "Shape": {"dim": (1, "Dimension")},
    "Dimension": {"size": (1, "int64")},
}


def read_header(content: bytes) -> tuple[dict[bytes, bytes], tuple[int, ...], tuple[int, ...]]:
    """Metadata, and the shapes of the first input and output.

    Raises `DecodeError` or `IndexError` for anything but an ONNX model with fixed shapes.
    """
    model = _model_class().FromString(content)
    metadata = {entry.key[0]: entry.value[0] for entry in model.metadata}
    return metadata, _shape(model.graph[0].input[0]), _shape(model.graph[0].output[0])


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(dimension.size[0] for dimension in value.type[0].tensor[0].shape[0].dim)


def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="header.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            added = message.field.add(name=field, number=number, label=_Field.LABEL_REPEATED)
            if kind in _MESSAGES:
                added.type, added.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
