"""The keys of rig files and board profiles, and how a fault in one is reported."""

import difflib
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tomli
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from hearwhere.edge.errors import InputError
from hearwhere.edge.input_files import open_text
from hearwhere.edge.seats import SEATS

RIG_VERSION = 1
MAX_MICS, MAX_ARRAYS, MAX_CHANNELS = 32, 8, 256
_LIMIT_MB = 1


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_amixer_shows(value: object) -> object:
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value) if isinstance(value, int) else value


Number = Annotated[float, BeforeValidator(_not_boolean)]
Point = tuple[Number, Number, Number]
Span = tuple[Number, Number]
Channel = Annotated[int, Field(ge=0, lt=MAX_CHANNELS)]
SampleFormat = Literal["S16_LE", "S24_3LE", "S24_LE", "S32_LE", "FLOAT_LE"]
UsbId = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{4}:[0-9a-fA-F]{4}$", to_lower=True)]
MixerText = Annotated[str, Field(pattern=r"^[^'\"\x00-\x1f]+$")]
MixerValue = Annotated[MixerText, BeforeValidator(_as_amixer_shows)]


class Table(BaseModel):
    """A TOML table, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class UlaKeys(Table):
    count: Annotated[int, Field(ge=2, le=MAX_MICS)]
    spacing: Annotated[Number, Field(gt=0)]


class HardwareKeys(Table):
    """What a board profile can say for an array."""

    mics: Annotated[list[Point], Field(min_length=2, max_length=MAX_MICS)] | None = None
    ula: UlaKeys | None = None
    channels: list[Channel] | None = None
    device_channels: Annotated[int, Field(ge=1, le=MAX_CHANNELS)] | None = None
    rate: Annotated[int, Field(ge=8000, le=192_000)] | None = None
    format: SampleFormat | None = None
    playback_channel: Channel | None = None
    mixer: Annotated[dict[MixerText, MixerValue], Field(max_length=256)] | None = None
    rotates: bool | None = None


class BoardKeys(HardwareKeys):
    version: Literal[1]
    title: str
    source: str | dict[str, str]  # of all its facts, or of each
    usb_ids: list[UsbId] = []
    other_firmware_usb_ids: list[UsbId] = []
    card_ids: list[str] = []
    generic: bool = False  # its card is there whether or not microphones are
    empty_channels: list[Channel] = []
    firmware: str = ""
    caution: str = ""


class ArrayKeys(HardwareKeys):
    name: Annotated[str, Field(min_length=1)] | None = None
    device: Annotated[str, Field(min_length=1)] | None = None
    board: str | None = None
    position: Point = (0.0, 0.0, 0.0)
    yaw_deg: Number = 0.0
    pitch_deg: Number = 0.0
    roll_deg: Number = 0.0
    # The defaults are those of a rig that was measured with a tape.
    position_std_m: Annotated[Number, Field(ge=0, le=0.5)] = 0.02
    yaw_std_deg: Annotated[Number, Field(ge=0, le=20)] = 2.0
    gains_db: list[Annotated[Number, Field(ge=-40, le=40)]] | None = None
    delays_us: list[Annotated[Number, Field(ge=-500, le=500)]] | None = None
    inverted: list[Annotated[int, Field(ge=0, strict=True)]] = []


class AreaKeys(Table):
    x: Span | None = None
    y: Span | None = None
    z: Annotated[Span, BeforeValidator(lambda z: z if isinstance(z, list) else [z, z])] | None = (
        None
    )


class MaskKeys(Table):
    azimuth_deg: Span


class BeamKeys(Table):
    # ODAS's consumers find the end of a frame by its braces, so a name must hold none.
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_. -]{1,64}$")] | None = None
    azimuth_deg: Annotated[Number, Field(ge=-360, le=360)]
    elevation_deg: Annotated[Number, Field(ge=-90, le=90)] = 0.0


class RigKeys(Table):
    version: int = RIG_VERSION
    speed_of_sound: Annotated[Number, Field(ge=280, le=400)] | None = None
    temperature_c: Annotated[Number, Field(ge=-50, le=60)] | None = None
    array: Annotated[list[ArrayKeys], Field(min_length=1, max_length=MAX_ARRAYS)]
    area: AreaKeys = AreaKeys()
    mask: list[MaskKeys] = []
    beam: Annotated[list[BeamKeys], Field(max_length=SEATS)] = []


Keys = TypeVar("Keys", bound=BaseModel)


def read_text(path: Path, kind: str) -> str:
    """A small file that a person wrote. `kind` is what messages call it."""
    try:
        return open_text(path, kind, _LIMIT_MB).read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Name {kind} here, saved as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a TOML file."""
    try:
        return tomli.loads(read_text(path, "a rig file"))
    except tomli.TOMLDecodeError as error:
        lines = error.doc.splitlines()[error.lineno - 1 : error.lineno]
        quoted = "".join(f" Correct `{line.strip()[:80]}`." for line in lines)
        # Text that was pasted from a page may hold a no-break space or a curly quote.
        if not (culprit := error.doc[error.pos : error.pos + 1]).isascii():
            quoted += f" It has a {unicodedata.name(culprit, 'special character').lower()} there."
        raise InputError(f"{path}: not valid TOML: {error}.{quoted}") from error


def validate(keys: type[Keys], tables: dict[str, Any], origin: object) -> Keys:
    """Check `tables`, naming `origin` and the key at the first fault."""
    try:
        return keys.model_validate(tables)
    except ValidationError as error:
        # A misspelt key is also a missing one; the spelling is the useful news.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        where = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])[1:]
        if fault["type"] == "extra_forbidden":
            advice = _key_advice(keys, fault["loc"])
            raise InputError(f"{origin}: unknown key {where}. {advice}") from None
        if fault["type"] == "missing" and isinstance(fault["loc"][-1], int):
            raise InputError(
                f"{origin}: {where} is missing. Write [x, y, z], or [low, high]."
            ) from None
        if fault["type"] == "missing":
            raise InputError(f"{origin}: {where} is missing. Add it.") from None
        if fault["type"] == "list_type" and where in ("array", "mask", "beam"):
            raise InputError(f"{origin}: write [[{where}]], with double brackets.") from None
        reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        value = repr(fault["input"])[:60]
        raise InputError(f"{origin}: {where} is {value}: {reason}. Correct it.") from None


def _key_advice(root: type[BaseModel], location: tuple[int | str, ...]) -> str:
    tables: dict[str, type[Table]] = {
        "array": ArrayKeys,
        "area": AreaKeys,
        "ula": UlaKeys,
        "mask": MaskKeys,
        "beam": BeamKeys,
    }
    *parents, key = (part for part in location if isinstance(part, str))
    known = list((tables[parents[-1]] if parents else root).model_fields)
    if parents and key in root.model_fields:
        return "Move it to the top of the file, above the first table."
    for guess in difflib.get_close_matches(key.lower(), known, n=1):
        return f"Did you mean {guess}?"
    return f"Remove it; the keys here are {', '.join(known)}."
