"""SSLIDE (Wu et al., ICASSP 2021): a network turns the arrays' likelihood surfaces into one map."""

from typing import Any

from hearwhere.edge.features.place_map import FRAME, PlaceMap
from hearwhere.edge.features.surfaces import ANGLES, RANGES, Surfaces, Views
from hearwhere.edge.inference.model_file import load_model
from hearwhere.edge.methods.base import Method, Options
from hearwhere.edge.methods.place_network import place_method
from hearwhere.edge.rig.model import Rig

SETTINGS = {"features": 1, "frame": FRAME, "angles": ANGLES, "ranges": RANGES}


def features(rig: Rig, places: PlaceMap, settings: dict[str, Any]) -> Surfaces:
    """A model's settings also say which `Views` it takes."""
    chosen = (bool(settings.get(name)) for name in ("whitened", "ranged", "bearing"))
    return Surfaces(rig, places, Views(*chosen))


def load(rig: Rig, options: Options) -> Method:
    """See `registry`."""
    model = load_model(options.model, "sslide", SETTINGS)
    return place_method(rig, model, features, options.backend)
