"""The methods by name. Each module has `load(rig, options) -> Method`, and is imported on use."""

import dataclasses
import importlib
from typing import TYPE_CHECKING

from hearwhere.edge.errors import InputError

if TYPE_CHECKING:
    from hearwhere.edge.methods.base import Method, Options
    from hearwhere.edge.rig.model import Rig

DEFAULT_METHOD = "direct-path"
METHODS = {
    "direct-path": "direct_path",
    "sslide": "sslide",
    "fsgcc-cnn": "fsgcc_cnn",
    "fsgcc-svd": "fsgcc_svd",
    "fsgcc-wsvd": "fsgcc_wsvd",
    "gcc-phat": "gcc_phat",
    "srp-phat": "srp_phat",
    "music": "music",
    "sbl": "sbl",
    "phase-cnn": "phase_cnn",
    "onset-weight": "onset_weight",
}


def load_method(name: str, rig: "Rig", options: "Options") -> "Method":
    """Set up the method called `name` for `rig`."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Use one of {', '.join(METHODS)}.")
    module = importlib.import_module(f"hearwhere.edge.methods.{METHODS[name]}")
    method: Method = module.load(rig, options)
    return dataclasses.replace(method, loaded_as=(name, options))
