"""An ONNX file's metadata and shapes. Importing the onnx package would add 0.4 s to start-up."""

from collections import defaultdict
from typing import Any

# Fields of onnx.proto, by number.
_GRAPH, _METADATA, _KEY, _VALUE, _INPUT, _OUTPUT, _DIMENSION, _SIZE = 7, 14, 1, 2, 11, 12, 1, 1
_TYPE_TENSOR_SHAPE = (2, 1, 2)
# Protocol Buffers' wire types.
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def read_header(content: bytes) -> tuple[dict[bytes, bytes], tuple[int, ...], tuple[int, ...]]:
    """Metadata, and the shapes of the first input and output.

    Raises `LookupError` or `TypeError` for anything but an ONNX model with fixed shapes.
    """
    model = _fields(memoryview(content))
    entries = map(_fields, model[_METADATA])
    metadata = {bytes(entry[_KEY][0][:]): bytes(entry[_VALUE][0][:]) for entry in entries}
    graph = _fields(model[_GRAPH][0])
    return metadata, _shape(graph[_INPUT][0]), _shape(graph[_OUTPUT][0])


def _shape(message: memoryview) -> tuple[int, ...]:
    for number in _TYPE_TENSOR_SHAPE:
        message = _fields(message)[number][0]
    return tuple(+_fields(dimension)[_SIZE][0] for dimension in _fields(message)[_DIMENSION])


def _fields(message: memoryview) -> dict[int, list[Any]]:
    """Each field's values: integers, or the bytes of strings and of inner messages."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            value, at = _varint(message, at)
            fields[number].append(value)
        else:
            size, at = (
                _varint(message, at) if wire_type == _SIZED else (_FIXED_BYTES[wire_type], at)
            )
            fields[number].append(message[at : at + size])
            at += size
        if number == 0 or at > len(message):
            raise IndexError("not a whole message")
    return fields


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise IndexError("not a whole number")
