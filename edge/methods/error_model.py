"""How far to trust a peak of a method's scores, judged from the peak's shape.

A small perceptron, fitted to each method on simulated rooms by `edge-train`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from hearwhere.edge.conventions import Floats
from hearwhere.edge.errors import InputError
from hearwhere.edge.inference.model_file import SHIPPED, ModelFile
from hearwhere.edge.jit import kernel

ERRORS_VERSION = 1
SHIPPED_TRACKER = SHIPPED / "tracker.json"
TRAITS = (
    "log_height",
    "contrast",
    "log_sharpness",
    "share_of_strongest",
    "radius",
    "outward_skew",
    "log_voters",
    "share_of_best_votes",
    "rank",
    "nearest_stronger",
    "mean_band",
    "wide_outward_skew",
    "log_aperture",
    "log_mic_count",
    "is_line",
    "log_steps",
)
HIDDEN = 32
SIGMA_RANGE = (0.003, 0.25)
MAX_STRETCH = 0.15


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Each layer is (input + 1, output), with its biases in the last row."""

    layers: tuple[Floats, Floats, Floats]
    tracker: dict[str, float] | None = None  # its own parameters, if they were fitted to its peaks

    def tracker_parameters(self) -> dict[str, float]:
        """Its own, or else the shipped ones."""
        shipped: dict[str, float] = orjson.loads(SHIPPED_TRACKER.read_bytes())["tracker"]
        return self.tracker or shipped

    def to_json(self) -> dict[str, Any]:
        """The form in which it is stored."""
        layers = [layer.astype(np.float64).round(5).tolist() for layer in self.layers]
        stored = {"version": ERRORS_VERSION, "layers": layers}
        return stored if self.tracker is None else {**stored, "tracker": self.tracker}

    @classmethod
    def from_json(cls, stored: dict[str, Any], origin: Path) -> "ErrorModel":
        """The inverse of `to_json`."""
        if stored.get("version") != ERRORS_VERSION:
            raise InputError(f"{origin}: its error model is of another version. Train it again.")
        first, second, third = (np.array(layer, np.float32) for layer in stored["layers"])
        return cls((first, second, third), stored.get("tracker"))

    @classmethod
    def untrained(cls) -> "ErrorModel":
        """Trusts every peak alike. It serves while the real one is being fitted."""
        sizes = ((len(TRAITS) + 1, 1), (2, 1), (2, 3))
        first, second, third = (np.zeros(size, np.float32) for size in sizes)
        return cls((first, second, third))


def model_errors(model: ModelFile) -> ErrorModel:
    """The error model that a network's file carries."""
    if model.metadata.errors is None:
        return ErrorModel.untrained()
    return ErrorModel.from_json(model.metadata.errors, model.path)


def refuse_model(method: str, model: Path | None) -> None:
    """For a method that has no network."""
    if model is not None:
        raise InputError(f"{model}: the method {method} uses no model. Leave out --model.")


def shipped_errors(method: str, model: Path | None) -> ErrorModel:
    """The error model of a method that has no network, and so takes no `model`."""
    refuse_model(method, model)
    path = SHIPPED / f"{method}.errors.json"
    if not path.exists():  # a new method, whose own is about to be fitted
        return ErrorModel.untrained()
    return ErrorModel.from_json(orjson.loads(path.read_bytes()), path)


@kernel
def _dense(values: Floats, layer: Floats, least: float) -> Floats:
    out = layer[-1].copy()
    for row in range(values.size):
        value = values[row]
        for column in range(out.size):
            out[column] += value * layer[row, column]
    for column in range(out.size):
        out[column] = max(out[column], np.float32(least))
    return np.asarray(out)


@kernel
def judge(traits: Floats, first: Floats, second: Floats, third: Floats) -> tuple[float, ...]:
    """From a peak's `TRAITS` and the layers: its chance of being a source, deviation and stretch.

    The stretch undoes the pull of early echoes towards broadside.
    """
    out = _dense(_dense(_dense(traits, first, 0.0), second, 0.0), third, -50.0)
    low, high = SIGMA_RANGE
    sigma = low * (high / low) ** (1 / (1 + np.exp(-out[1])))
    return 1.0 / (1 + np.exp(-out[0])), sigma, 1 + MAX_STRETCH * np.tanh(out[2])
