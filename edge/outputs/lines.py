"""The JSON lines that `run` and `locate` write."""

import os
from typing import Any

import orjson

from hearwhere.edge.localizer import Step
from hearwhere.edge.locate import Located

LINE_VERSION = 1


def step_line(step: Step) -> bytes:
    """The line for one step of `run`."""
    fields: dict[str, Any] = {"t": step.t}
    if step.time is not None:
        fields["time"] = round(step.time, 4)
    fields["speaker"], fields["sources"] = step.speaker, step.sources
    if step.pose is not None:
        fields["pose"] = step.pose.rounded()
    fields["health"] = step.health
    return _line(fields, step.faults)


def clip_line(file: str, located: Located) -> bytes:
    """The line for one clip of `locate`."""
    name = os.fsencode(file).decode(errors="replace")
    return _line({"file": name, "sources": located.sources}, located.faults)


def _line(fields: dict[str, Any], faults: dict[str, dict[str, str]]) -> bytes:
    if faults:
        fields["faults"] = faults
    fields["version"] = LINE_VERSION
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)
