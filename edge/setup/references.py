"""What each shipped model should give for fixed inputs. Run this module after changing a model."""

import hashlib
from pathlib import Path

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.inference.model_file import SHIPPED, ModelFile, read_model

_VERSION, _CASES = 1, 4


def shipped_models() -> list[Path]:
    """In order of name."""
    return sorted(SHIPPED.glob("*.onnx"))


def reference_inputs(model: ModelFile) -> Floats:
    """(case, ...). NumPy promises never to change RandomState's numbers, unlike Generator's."""
    return np.random.RandomState(0).uniform(-1, 1, (_CASES, *model.input_shape)).astype(np.float32)


def reference_outputs(model: ModelFile) -> Floats:
    """(case, ...), as stored beside the model."""
    with np.load(model.path.with_suffix(".reference.npz")) as stored:
        if stored["version"] != _VERSION or stored["model"] != _digest(model):
            raise HearwhereError(
                f"{model.path} is not the model that its reference outputs came from. "
                "Install hearwhere again."
            )
        return np.asarray(stored["outputs"], np.float32)


def _digest(model: ModelFile) -> str:
    return hashlib.sha256(model.content).hexdigest()


def _write_references() -> None:
    import onnxruntime

    # Unoptimized, each node does what ONNX defines, and no back end's integer kernels are favoured.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for model in map(read_model, shipped_models()):
        session = onnxruntime.InferenceSession(model.content, options)
        name = session.get_inputs()[0].name
        outputs = [session.run(None, {name: case})[0] for case in reference_inputs(model)]
        np.savez_compressed(
            model.path.with_suffix(".reference.npz"),
            version=_VERSION,
            model=_digest(model),
            outputs=np.array(outputs, np.float16),
        )


if __name__ == "__main__":
    _write_references()
