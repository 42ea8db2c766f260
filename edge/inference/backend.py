"""The one interface to a network, and the choice of what runs it."""

import importlib
import importlib.util
import logging
from typing import TYPE_CHECKING, Protocol

from hearwhere.edge.errors import HearwhereError

if TYPE_CHECKING:
    from hearwhere.edge.conventions import Floats
    from hearwhere.edge.inference.model_file import ModelFile

_log = logging.getLogger(__name__)

# Imported on selection: ONNX Runtime can crash an Orin merely by being imported.
_MODULES = {
    "onnxruntime": "hearwhere.edge.inference.onnx_runtime",
    "tensorrt": "hearwhere.edge.inference.tensorrt_runner",
}
BACKENDS = ("auto", *_MODULES)

_choices: dict[str, str] = {}  # for each model that has been opened, what runs it and why


class Backend(Protocol):
    """Runs one model."""

    description: str  # the library, its version and the processor

    def infer(self, features: "Floats") -> "Floats":
        """The output for float32 `features`. It is overwritten by the next call."""
        ...


def open_backend(model: "ModelFile", name: str = "auto") -> Backend:
    """A back end that was named and fails is an error; only `auto` falls back, saying why."""
    if name != "auto":
        return _open(model, name, "it was asked for")
    if not tensorrt_is_installed():
        return _open(model, "onnxruntime", "this Python has no TensorRT")
    from hearwhere.edge.inference.late_gpu import gpu_now_or_later

    try:
        return gpu_now_or_later(
            lambda: _open(model, "tensorrt", "it is installed and works"),
            lambda: _open(model, "onnxruntime", "the GPU is not ready"),
        )
    except HearwhereError as error:
        _log.warning("Using ONNX Runtime instead of TensorRT. %s", error)
    return _open(model, "onnxruntime", "TensorRT failed")


def tensorrt_is_installed() -> bool:
    """Whether `auto` tries it."""
    return importlib.util.find_spec("tensorrt") is not None


def log_choices() -> None:
    """Say what runs each model that has been opened, and why."""
    for model, choice in _choices.items():
        _log.info("%s runs on %s.", model, choice)


def _open(model: "ModelFile", name: str, reason: str) -> Backend:
    backend: Backend = importlib.import_module(_MODULES[name]).open_model(model)
    _choices[model.path.name] = f"{backend.description}, because {reason}"
    return backend
