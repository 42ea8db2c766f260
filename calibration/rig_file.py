"""The user's rig file with calibrated keys in it, and all else as they wrote it."""

import re
from typing import Any

import tomli
import tomlkit
from tomlkit.items import Array, InlineTable, Item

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
    orphans: list[str] = []
    for key in sorted(keys, key=lambda key: keys[key] is not None):
        value, old = keys[key], table.item(key) if key in table and hasattr(table, "item") else None
        old = table.get(key) if old is None else old
        if isinstance(old, Array) and isinstance(value, list) and len(old) == len(value):
            for row, entry in enumerate(value):  # in place, which keeps comments between entries
                old[row] = entry
            continue
        if isinstance(old, Item):
            orphans += re.findall(r"#.*", old.as_string() + "\n" + old.trivia.comment)
        if value is None:
            table.pop(key, None)
            continue
        new = tomlkit.item(value)
        if not isinstance(table, InlineTable):
            if isinstance(new, Array) and isinstance(value[0], list):
                new.multiline(True)
            if orphans:
                new.comment(" ".join(orphans))
            orphans = []
        table[key] = new
    for comment in orphans:
        table.add(tomlkit.comment(comment.lstrip("# ")))
