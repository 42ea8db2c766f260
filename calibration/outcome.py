"""What a calibration found: the summary, the reports and the new rig all come from it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from hearwhere.edge.errors import InputError
from hearwhere.edge.rig.model import Array

NINETY_FIVE = 1.96  # deviations

Verdict = Literal["good", "check", "mismatch", "refused"]
Keys = dict[str, Any]  # of a table in the rig file; None removes a key


@dataclass(frozen=True)
class Value:
    """One thing that was measured. Those that are not numbers have no deviation."""

    array: str
    name: str
    unit: str
    before: float | str
    after: float | str
    deviation: float | None = None


@dataclass(frozen=True)
class Residual:
    """What the fit leaves of one sound at one array."""

    array: str
    angle_deg: float
    error: float
    used: bool


@dataclass
class Outcome:
    """`doubts` turn a good verdict into "check"; `advice` does not."""

    summary: str
    verdict: Verdict = "good"
    values: list[Value] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # where the rig file was wrong
    doubts: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    residuals: list[Residual] = field(default_factory=list)
    residual_unit: str = "°"
    places: list[list[float]] = field(default_factory=list)  # of the sounds, in the rig's frame
    array_keys: dict[int, Keys] = field(default_factory=dict)
    turns_deg: dict[int, float] = field(default_factory=dict)
    rig_keys: Keys = field(default_factory=dict)

    def turn(self, index: int, array: Array, turn_deg: float, deviation_deg: float) -> None:
        """Add to the yaw of the rig's array `index`, and state how well it is then known."""
        before = math.degrees(math.atan2(array.rig_from_array[1, 0], array.rig_from_array[0, 0]))
        self.values.append(Value(array.name, "yaw", "°", before, before + turn_deg, deviation_deg))
        self.turns_deg[index] = float(turn_deg)
        self.array_keys.setdefault(index, {})["yaw_std_deg"] = rounded_up(deviation_deg, 2)

    def doubt(self, words: str) -> None:
        """Note something that the user should look into before trusting the result."""
        self.doubts.append(words)
        if self.verdict == "good":
            self.verdict = "check"


def rounded_up(deviation: float, decimals: int) -> float:
    """A deviation for the rig file, which rounding must not narrow."""
    return float(math.ceil(deviation * 10**decimals) / 10**decimals)


class Unsettled(InputError):
    """The recording cannot settle the answer. `evidence` is what the report can still show."""

    def __init__(self, cause: str, remedy: str, evidence: Outcome | None = None) -> None:
        evidence = evidence or Outcome("")
        cause = " ".join([*evidence.findings, cause])
        super().__init__(f"{cause} {remedy}")
        self.outcome = replace(
            evidence, summary=cause, verdict="refused", advice=[remedy], values=[], doubts=[]
        )
