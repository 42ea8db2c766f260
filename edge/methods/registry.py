"""The methods by name. Each module has `load(rig, options) -> Method`, and is imported on use."""

import importlib
from typing import TYPE_CHECKING

from hearwhere.edge.errors import InputError

if TYPE_CHECKING:
    from hearwhere.edge.methods.base import Method, Options
    from hearwhere.edge.rig.model import Rig

DEFAULT_METHOD = "direct-path"
METHODS = {
    "direct-path": "direct_path",
    "onset-weight": "onset_weight",
}


def load_method(name: str, rig: "Rig", options: "Options") -> "Method":
    """Set up the method called `name` for `rig`."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Use one of {', '.join(METHODS)}.")
    module = importlib.import_module(f"hearwhere.edge.methods.{METHODS[name]}")
    method: Method = module.load(rig, options)
    return method
