"""What the review reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
"""An error will not work. A warning is a gap, or works badly. A note is worth knowing."""

UNCHECKED = "unchecked"


class Fault(NamedTuple):
    """What a check says of its subject: what will happen in production, and the fix."""

    rule: str
    severity: Severity
    message: str
    fix: str


def unchecked(reason: str, fix: str) -> Fault:
    """Neither a pass nor an error."""
    return Fault(UNCHECKED, "note", f"Not fully checked: {reason}.", fix)


@dataclass(frozen=True)
class Finding:
    """A fault and its place. `resource` is a logical id, or in source code the file's name and line."""

    rule: str
    severity: Severity
    message: str
    fix: str
    resource: str
    file: str
    line: int | None = None
    stack: str | None = None
    construct_path: str | None = None
    acknowledged: str | None = None
    """The reason for which the user accepts it."""


def fails(findings: list[Finding]) -> bool:
    """Whether any error stands."""
    return any(each.severity == "error" and not each.acknowledged for each in findings)
