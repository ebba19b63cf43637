"""What the review reports."""

from dataclasses import dataclass
from typing import Self

from safe_deploy.review import rules
from safe_deploy.review.rules import Fault, Severity


def unchecked(reason: str, fix: str | None = None) -> Fault:
    """Neither a pass nor an error."""
    return rules.UNCHECKED.fault(f"Not fully checked: {reason}.", fix=fix)


@dataclass(frozen=True)
class Finding:
    """A fault and its place. `resource` is a logical id or a stack's name, or in source code a file's name and line."""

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

    @classmethod
    def of(
        cls,
        fault: Fault,
        resource: str,
        file: str,
        *,
        line: int | None = None,
        stack: str | None = None,
        construct_path: str | None = None,
        acknowledged: str | None = None,
    ) -> Self:
        """The fault, in a place."""
        rule, severity, message, fix = fault
        return cls(rule.id, severity, message, fix, resource, file, line, stack, construct_path, acknowledged)


def fails(findings: list[Finding]) -> bool:
    """Whether any error stands."""
    return any(each.severity == "error" and not each.acknowledged for each in findings)
