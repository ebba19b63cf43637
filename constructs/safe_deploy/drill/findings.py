"""What the drill says of a resource without running an incident."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from safe_deploy.model.drill_rules import DrillRule
from safe_deploy.template import ours
from safe_deploy.template.stack import Resource


@dataclass(frozen=True)
class Finding:
    """A protection that is `blind` or `absent`, or something that is `unchecked`."""

    verdict: Literal["blind", "absent", "unchecked"]
    rule: DrillRule
    resource: Resource
    reason: str
    is_ours: bool = False
    also_on: tuple[Resource, ...] = ()
    """Where else it may be acknowledged."""

    @property
    def acknowledged(self) -> str | None:
        """The reason given for accepting it."""
        return acknowledgement((self.resource, *self.also_on), self.rule)

    def fails(self, strict: bool) -> bool:
        """Whether it fails the drill."""
        return (self.verdict == "blind" or self.is_ours or strict) and not self.acknowledged


def acknowledgement(resources: Iterable[Resource], rule: DrillRule) -> str | None:
    """The first reason that any of them gives for accepting a finding of `rule`."""
    reasons = (each.acknowledges(rule) or ours.work_queue_acknowledges(each, rule) for each in resources)
    return next(filter(None, reasons), None)
