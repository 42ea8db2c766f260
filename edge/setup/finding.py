"""The result of one of doctor's checks."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

Status = Literal["ok", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Finding:
    """`warn` is for what works but may not last, and `skip` for what does not apply here."""

    status: Status
    check: str
    subject: str
    detail: str
    remedy: str = ""
    figures: dict[str, float] = field(default_factory=dict)

    def as_text(self) -> str:
        """For people."""
        status = self.status.upper() if self.status == "fail" else self.status
        remedy = f"\n{'':19}Remedy: {self.remedy}" if self.remedy else ""
        return f"{status:4}  {self.check:13}{self.subject}: {self.detail}{remedy}"

    def as_json(self) -> str:
        """For scripts."""
        return json.dumps({**asdict(self), "version": 1})


def failure(check: str, subject: str, message: object, status: Status = "fail") -> Finding:
    """From an error's message, which gives the cause in one sentence and then the remedy."""
    cause, _, remedy = str(message).partition(". ")
    return Finding(status, check, subject, f"{cause.rstrip('.')}.", remedy)
