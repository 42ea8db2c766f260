"""Messages as ROS 2 puts them on the wire, by its own definitions, which `rosbags` carries."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

from hearwhere.edge.ros.geometry import Fields

Convert = Callable[[Any], Any]

_STORE = get_typestore(Stores.ROS2_HUMBLE)  # Jazzy lays out all of our types alike


def definition(type_name: str) -> bytes:
    """The type's text, with that of the types inside it."""
    return _STORE.generate_msgdef(type_name, ros_version=2)[0].encode()


def encoder(type_name: str) -> Callable[[Fields], bytes]:
    """Turns the fields of such a message into CDR."""
    build = _builder(type_name)

    def encode(fields: Fields) -> bytes:
        return bytes(_STORE.serialize_cdr(build(fields), type_name))

    encode({})  # the first call generates code, which a live loop should not wait for
    return encode


def _builder(type_name: str) -> Convert:
    cls: Any = _STORE.types[type_name]
    members = {name: _member(*kind) for name, kind in _STORE.fielddefs[type_name][1]}
    defaults = {name: default for name, (default, _) in members.items()}
    converters = {name: convert for name, (_, convert) in members.items() if convert}

    def build(fields: Fields) -> object:
        values = defaults | fields
        for name, convert in converters.items():
            if name in fields:
                values[name] = convert(fields[name])
        return cls(**values)

    return build


def _member(kind: Nodetype, detail: Any) -> tuple[object, Convert | None]:
    """A field's default, and what turns our value into that of `rosbags`."""
    if kind == Nodetype.BASE:
        return "" if detail[0] == "string" else 0, ord if detail[0] == "byte" else None
    if kind == Nodetype.NAME:
        build = _builder(detail)
        return build({}), build
    (inner_kind, inner), length = detail
    if inner_kind == Nodetype.BASE:
        return np.zeros(length, inner[0]), lambda values: np.array(values, inner[0])
    build = _builder(inner)
    return [], lambda items: list(map(build, items))
