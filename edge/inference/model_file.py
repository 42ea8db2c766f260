"""A model is one ONNX file, whose metadata says what it is for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt

import hearwhere.edge.models
from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.disk_cache import CacheEntry
from hearwhere.edge.input_files import read_bytes

MODEL_VERSION = 1
METADATA_KEY = "hearwhere"
# Of the quantizers that follow a Relu: one zero point, and scales that end in a number.
RECTIFIED_ZERO, RECTIFIED_SCALE = "rectified_zero_point", "rectified_scale_"
SHIPPED = Path(hearwhere.edge.models.__file__).parent

_LIMIT_MB = 500
_RETRAIN = "Train one with `edge-train`, or leave out --model to use the shipped one."


class _Versioned(BaseModel):
    version: int = MODEL_VERSION


class Metadata(_Versioned):
    """Stored as JSON under `METADATA_KEY`."""

    method: str
    settings: dict[str, Any]  # of the features that it was trained on
    geometry: dict[str, Any] | None = None  # of the rig that it is tied to
    errors: dict[str, Any] | None = None  # its error model
    training: dict[str, Any] = {}


class Header(BaseModel):
    """What is known of a model without running it."""

    metadata: str  # JSON, of any format version
    input_shape: tuple[PositiveInt, ...]
    output_shape: tuple[PositiveInt, ...]


@dataclass(frozen=True)
class ModelFile:
    """A network with one float input and one float output, both of fixed shape."""

    path: Path
    content: bytes
    metadata: Metadata
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]


def load_model(path: Path | None, method: str, settings: dict[str, Any]) -> ModelFile:
    """Read `path`, or the shipped model, refusing one made for another method or other features."""
    model = read_model(path or SHIPPED / f"{method}.onnx")
    if model.metadata.method != method:
        raise InputError(
            f"{model.path}: this is a model for {model.metadata.method}, not {method}. "
            f"Add --method {model.metadata.method}, or give another model."
        )
    require_settings(model, settings)
    return model


def require_settings(model: ModelFile, settings: dict[str, Any]) -> None:
    """Refuse a model that was trained on other features."""
    for key, value in settings.items():
        if model.metadata.settings.get(key) != value:
            raise InputError(
                f"{model.path}: it was trained with {key} = {model.metadata.settings.get(key)}, "
                f"but this hearwhere uses {value}. {_RETRAIN}"
            )


def read_model(path: Path) -> ModelFile:
    """Read a model of any method."""
    try:
        content = read_bytes(path, "a model", _LIMIT_MB)
        header = _header(content)
        version = _Versioned.model_validate_json(header.metadata).version
        if version != MODEL_VERSION:
            raise InputError(
                f"{path}: its format version is {version}, but this hearwhere reads "
                f"{MODEL_VERSION}. Upgrade hearwhere, or train the model again."
            )
        metadata = Metadata.model_validate_json(header.metadata)
    except ValueError as error:
        raise InputError(f"{path}: not a hearwhere model, or damaged. {_RETRAIN}") from error
    return ModelFile(path, content, metadata, header.input_shape, header.output_shape)


def _header(content: bytes) -> Header:
    def read() -> bytes:
        from hearwhere.edge.inference.onnx_graph import read_header

        return read_header(content).model_dump_json().encode()

    return Header.model_validate_json(CacheEntry("model-header", 1, content).read_or_make(read))
