"""The user's rig file with calibrated keys in it, and all else as they wrote it."""

import re
from collections import Counter
from typing import Any

import tomli
import tomlkit
from tomlkit.items import Array, InlineTable, Table

from hearwhere.calibration.outcome import Keys, Outcome, Unsettled
from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.rig.model import Rig


def calibrated(text: str, outcome: Outcome) -> tuple[str, Rig]:
    """The new file's text, and the rig that it loads as."""
    document = tomlkit.parse(text)
    tables: Any = document["array"]
    _update(document, outcome.rig_keys)
    for index, keys in outcome.array_keys.items():
        _update(tables[index], keys)
    for index, turn_deg in outcome.turns_deg.items():
        _update(
            tables[index], {"yaw_deg": round(float(tables[index].get("yaw_deg", 0)) + turn_deg, 2)}
        )
    text = tomlkit.dumps(document)
    try:
        return text, build_rig(tomli.loads(text), "The calibrated rig would not load")
    except InputError as error:
        cause = str(error).split(". ")[0]
        raise Unsettled(f"{cause}.", "Check the rig file, and record again.", outcome) from None


def _update(table: Any, keys: Keys) -> None:
    """Comments that lose their key go to the next one that is written."""
    orphans: list[str] = []
    for key in sorted(keys, key=lambda key: keys[key] is not None):
        value, old = keys[key], table.get(key)
        if isinstance(old, Array) and isinstance(value, list) and len(old) == len(value):
            for row, entry in enumerate(value):  # in place, which keeps comments between entries
                old[row] = entry
        elif value is None or isinstance(old, Array):
            before = _comments(table)
            table.pop(key, None)
            orphans += (before - _comments(table)).elements()
        if value is not None and key in table and not isinstance(value, list):
            table[key] = value
        elif value is not None and key not in table:
            _append(table, key, value, orphans)
            orphans = []
    for comment in orphans:
        table.add(tomlkit.comment(comment.lstrip("# ")))


def _comments(table: Any) -> Counter[str]:
    return Counter(re.findall(r"#.*", table.as_string()))


def _append(table: Any, key: str, value: Any, comments: list[str]) -> None:
    new, trailing = tomlkit.item(value), []
    if not isinstance(table, InlineTable):
        if isinstance(new, Array) and isinstance(value[0], list):
            new.multiline(True)
        if comments:
            new.comment(" ".join(comments))
    # What follows a table's last key is the heading of the next table.
    while isinstance(table, Table) and table.value.body and table.value.body[-1][0] is None:
        trailing.append(table.value.body.pop()[1])
    table[key] = new
    for item in reversed(trailing):
        table.value.append(None, item)
