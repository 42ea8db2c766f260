"""Filling in the templates of `firmware_cfg`, with a quoting filter for each kind of file."""

import re
import textwrap
from pathlib import Path
from typing import Any

import jinja2
import tomlkit

import hearwhere.firmware_cfg


def render(template: str, **values: object) -> str:
    """The text of `firmware_cfg/<template>.jinja`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(hearwhere.firmware_cfg.__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        toml=_toml,
        comment=_comment,
        unit_path=_unit_path,
        unit_word=lambda word: _unit_path(word).replace("$", "$$"),
        alsa_string=_quoted,
    )
    return environment.get_template(f"{template}.jinja").render(values)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return str(tomlkit.item(value).as_string())


def _comment(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    lines = textwrap.wrap(printable, 98, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"# {line}" for line in lines)


def _quoted(text: str) -> str:
    """As a C string, which systemd and ALSA both read."""

    def octal(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    return '"' + re.sub(r'[^ -~]|["\\]', octal, text) + '"'


def _unit_path(path: str) -> str:
    return _quoted(path).replace("%", "%%")
