"""What a rule is, and the registry that holds them all."""

from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import Literal, NamedTuple, get_args

from safe_deploy.model.drill_rules import DrillRule

Severity = Literal["error", "warning", "note"]
"""An error will not work. A warning is a gap, or works badly. A note is worth knowing."""

RULES: dict[str, "ReviewRule"] = {}
"""Every rule by its id, in the order of the reference."""


@dataclass(frozen=True)
class ReviewRule:
    """A kind of fault. Making one registers it."""

    id: str
    section: str
    severity: Severity
    _: KW_ONLY
    reason: str
    """What it finds, and why that matters."""
    fix: str
    example: str = ""
    """The fix, as an indented block: part of a resource in YAML, or code under `# Python` or `# Shell`."""
    other_severity: Severity | None = None
    """The severity that a check may give instead, where the template leaves more doubt or less."""
    at_synth: bool = False
    """Whether every synth runs it on the library's own resources."""
    production_only: bool = False
    """Whether it asks for something that a development stage leaves out on purpose."""

    def __post_init__(self) -> None:
        if RULES.setdefault(self.id, self) is not self:
            raise ValueError(f"the rule {self.id} is declared twice")

    def fault(self, message: str, *, severity: Severity | None = None, fix: str | None = None) -> "Fault":
        """One case of it, with the rule's own severity and fix unless the check knows better."""
        return Fault(self, severity or self.severity, message, fix or self.fix)


class Fault(NamedTuple):
    """What a check says of its subject: what will happen in production, and the fix."""

    rule: ReviewRule
    severity: Severity
    message: str
    fix: str


def nearest(id: str) -> str:
    """The id of the rule, of the review or the drill, that is spelt most like `id`."""
    known: list[str] = [*RULES, *get_args(DrillRule)]
    return get_close_matches(id.lower(), known, n=1, cutoff=0)[0]
