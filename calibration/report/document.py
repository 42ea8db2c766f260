"""A report's content, and its two plain forms."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hearwhere.calibration.outcome import NINETY_FIVE, Outcome, Value
from hearwhere.edge.rig.model import Rig

REPORT_VERSION = 1
HEADINGS = ("array", "value", "was", "now", "95%", "change", "unit")
HEADLINES = {
    "good": "Good",
    "check": "Usable, with a doubt",
    "mismatch": "The rig file does not match",
    "refused": "Refused: this cannot settle it",
}
_DECIMALS = {"m": 3, "mm": 2}
_NEXT = {
    "channels": "Use {out} from now on. Next, run `edge-calibrate spacing` on it.",
    "spacing": "Use {out} from now on. With several arrays, run `edge-calibrate geometry` on it; "
    "with one on a robot, `edge-calibrate mount`.",
    "geometry": "Use {out} from now on, and `edge-calibrate verify` if anything may have moved.",
    "mount": "Use {out} from now on, and `edge-calibrate verify` if anything may have moved.",
}


@dataclass(frozen=True)
class Report:
    """`out` is None if no rig was written, and `after` is then `before`."""

    command: str
    outcome: Outcome
    before: Rig
    after: Rig
    recording: Path | None
    out: Path | None

    @property
    def next_steps(self) -> list[str]:
        """What to do now."""
        onward = [] if self.out is None else [_NEXT[self.command].format(out=self.out)]
        return [*self.outcome.advice, *onward]


def cells(value: Value) -> tuple[str, ...]:
    """A value's row under `HEADINGS`."""
    if isinstance(value.before, str) or isinstance(value.after, str):
        changed = "changed" * (value.before != value.after)
        return value.array, value.name, str(value.before), str(value.after), "", changed, ""
    places = _DECIMALS.get(value.unit, 1)
    before, after, change = (
        round(figure, places) + 0.0
        for figure in (value.before, value.after, value.after - value.before)
    )
    interval = f"±{NINETY_FIVE * (value.deviation or 0):.{places}f}"
    figures = f"{before:.{places}f}", f"{after:.{places}f}", interval, f"{change:+.{places}f}"
    return value.array, value.name, *figures, value.unit


def as_text(report: Report) -> str:
    """For the terminal."""
    outcome = report.outcome
    rows = [HEADINGS, *map(cells, outcome.values)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, "<<>>>><", widths, strict=True))
        for row in rows
    ]
    verdict = f"{HEADLINES[outcome.verdict]}. {outcome.summary}"
    parts = [[verdict], [line.rstrip() for line in table] * bool(outcome.values), report.next_steps]
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def as_json(report: Report) -> str:
    """For programs. A `deviation` is one standard deviation."""
    outcome = report.outcome
    document = {
        "version": REPORT_VERSION,
        "verdict": outcome.verdict,
        "summary": outcome.summary,
        "doubts": outcome.doubts,
        "next": report.next_steps,
        "command": report.command,
        "rig": report.before.origin,
        "recording": report.recording and str(report.recording),
        "out": report.out and str(report.out),
        "values": [_value(value) for value in outcome.values],
        "facts": outcome.facts,
        "mics_before": {array.name: array.mics.round(5).tolist() for array in report.before.arrays},
        "mics_after": {array.name: array.mics.round(5).tolist() for array in report.after.arrays},
        "places": outcome.places,
        "residual_unit": outcome.residual_unit,
        "residuals": [asdict(residual) for residual in outcome.residuals],
    }
    return json.dumps(document) + "\n"


def _value(value: Value) -> dict[str, Any]:
    if isinstance(value.before, str) or isinstance(value.after, str):
        return {**asdict(value), "change": None}
    return {**asdict(value), "change": value.after - value.before}
