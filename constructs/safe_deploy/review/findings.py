"""What the review reports."""

from dataclasses import dataclass, field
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
    is_advice: bool = False
    """Whether it is a note only because its stack never set out to do what the rule asks."""
    in_baseline: bool = False
    gist: str = field(default="", compare=False)
    """What its message has in common with those of the same cause on other resources."""
    follows: "Finding | None" = field(default=None, compare=False)
    """The finding whose fix would clear this one too."""

    @property
    def stands(self) -> bool:
        """Whether it is neither acknowledged nor in the baseline."""
        return not (self.acknowledged or self.in_baseline)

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


def fails(findings: list[Finding], *, on_warning: bool = False) -> bool:
    """Whether any error stands, or if asked any warning."""
    failing = ("error", "warning") if on_warning else ("error",)
    return any(each.severity in failing and each.stands for each in findings)
