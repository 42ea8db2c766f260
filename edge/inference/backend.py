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


class Backend(Protocol):
    """Runs one model."""

    def infer(self, features: "Floats") -> "Floats":
        """The output for float32 `features`. It is overwritten by the next call."""
        ...


def open_backend(model: "ModelFile", name: str = "auto") -> Backend:
    """A back end that was named and fails is an error; only `auto` falls back, saying why."""
    if name == "auto":
        if importlib.util.find_spec("tensorrt") is not None:
            try:
                return open_backend(model, "tensorrt")
            except HearwhereError as error:
                _log.warning("Using ONNX Runtime instead. %s", error)
        name = "onnxruntime"
    backend: Backend = importlib.import_module(_MODULES[name]).open_model(model)
    return backend
