"""The parts of an ODAS configuration that describe hardware, fixed targets and audio streams."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import libconf
from pydantic import BaseModel, ConfigDict, Field

from hearwhere.edge.errors import InputError
from hearwhere.edge.outputs.base import OdasFormat
from hearwhere.edge.rig.schema import MAX_CHANNELS, Point, Span, read_text, validate

_INCLUDE = re.compile(r'^[^\S\n]*@include[ \t]+"([^"\n]*)"', re.MULTILINE)
_MOST_INCLUDES, _MOST_CHARACTERS = 100, 1 << 20


class _Group(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Interface(_Group):
    type: str = "file"
    card: int = 0
    device: int = 0
    devicename: str = ""


class Raw(_Group):
    fS: int
    nBits: int
    nChannels: int
    interface: Interface = Interface()


class Mapping(_Group):
    map: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=2, max_length=MAX_CHANNELS)]


class Cone(_Group):
    """Gain falls from 1 at the first angle off `direction` to 0 at the second."""

    direction: Point = (0.0, 0.0, 1.0)
    angle: Span = (180.0, 180.0)


class Microphone(Cone):
    mu: Point


class Speed(_Group):
    mu: float


class General(_Group):
    mics: list[Microphone]
    speedofsound: Speed | None = None
    spatialfilters: list[Cone] = []
    spatialfilter: Cone | None = None  # as older releases have it


class Target(_Group):
    tag: str = ""
    x: float
    y: float
    z: float


class Tracking(_Group):
    target: list[Target] = []


class OdasConfig(_Group):
    raw: Raw
    mapping: Mapping
    general: General
    sst: Tracking = Tracking()


class _Sink(_Group):
    fS: Annotated[int, Field(ge=8000, le=192_000)]
    hopSize: Annotated[int, Field(ge=1, le=8192)]
    nBits: Literal[16, 32]


class _Sinks(_Group):
    separated: _Sink | None = None
    postfiltered: _Sink | None = None


class _Slots(_Group):
    N_inactive: Annotated[list[int], Field(min_length=1, max_length=16)]


class _Streams(_Group):
    sst: _Slots
    sss: _Sinks


def read_odas(path: Path) -> OdasConfig:
    """Read and check an odaslive configuration."""
    return validate(OdasConfig, _groups(path), path)


def read_audio_formats(path: Path) -> dict[str, OdasFormat]:
    """Those of its audio streams, by name. They have a channel for each slot of its tracker."""
    streams = validate(_Streams, _groups(path), path)
    channels = len(streams.sst.N_inactive)
    sinks = ((name, sink) for name, sink in streams.sss if sink is not None)
    return {name: OdasFormat(own.fS, channels, own.nBits, own.hopSize) for name, own in sinks}


def _groups(path: Path) -> Any:
    try:
        return libconf.loads(_with_includes(path), filename=path.name)
    except (libconf.ConfigParseError, RecursionError, ValueError) as error:
        raise InputError(
            f"{path}: not an ODAS configuration: {str(error)[:200]}. Name a .cfg file that "
            "odaslive accepts."
        ) from error


def _with_includes(path: Path) -> str:
    """The text with each @include in its place. libconf would read those without any limit."""
    text = read_text(path, "an ODAS configuration")
    for included in itertools.count():
        if (directive := _INCLUDE.search(text)) is None:
            break
        if included == _MOST_INCLUDES or len(text) > _MOST_CHARACTERS:
            raise InputError(
                f"{path}: its @include lines go round in a circle, or bring in over "
                f"{_MOST_INCLUDES} files or 1 MB. Include each file once."
            )
        content = read_text(path.parent / directive[1], f"an @include of {path.name}")
        text = f"{text[: directive.start()]}{content}\n{text[directive.end() :]}"
    return text
