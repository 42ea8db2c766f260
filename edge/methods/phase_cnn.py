"""SSLIDE's CNN baseline, after Chakrabarty and Habets: it sorts a frame's phases into places."""

from typing import Any

from hearwhere.edge.features.phase_map import PhaseMap
from hearwhere.edge.features.place_map import FRAME, PlaceMap
from hearwhere.edge.inference.model_file import load_model
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.place_network import place_method
from hearwhere.edge.rig.model import Rig

SETTINGS = {"features": 1, "frame": FRAME}


def features(rig: Rig, _places: PlaceMap, settings: dict[str, Any]) -> PhaseMap:
    """A model's settings also say whether its phases are relative."""
    return PhaseMap(rig, bool(settings.get("relative")))


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    model = load_model(options.model, "phase-cnn", SETTINGS)
    return place_method(rig, model, features, options.backend)
