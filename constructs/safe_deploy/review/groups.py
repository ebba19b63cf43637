"""Gather the findings that a person would take as one."""

from dataclasses import dataclass, field

from safe_deploy.review.findings import Finding
from safe_deploy.review.rules import UNCHECKED

_ORDER = ("error", "warning", "note")


@dataclass
class Group:
    """Findings with one cause, and the findings that merely follow from them."""

    findings: list[Finding] = field(default_factory=list)
    effects: list[Finding] = field(default_factory=list)


def standing(findings: list[Finding]) -> list[Finding]:
    """Those that are neither acknowledged nor in the baseline, the worst first."""
    return sorted(
        (each for each in findings if each.stands),
        key=lambda each: (_ORDER.index(each.severity), each.rule == UNCHECKED.id),
    )


def first_causes(findings: list[Finding]) -> dict[Finding, Finding]:
    """For each that follows from another of these findings, the one at the start of that chain."""
    present = {each: each for each in findings}

    def start(finding: Finding) -> Finding:
        return start(present[finding.follows]) if finding.follows in present else finding

    return {each: start(each) for each in findings if each.follows in present}


def grouped(findings: list[Finding]) -> list[Group]:
    """The groups, in the order of their first findings."""
    groups: dict[tuple[str, str, str], Group] = {}
    causes = first_causes(findings)
    for each in findings:
        if each not in causes:
            groups.setdefault(_key(each), Group()).findings.append(each)
    for effect, cause in causes.items():
        groups[_key(cause)].effects.append(effect)
    return list(groups.values())


def _key(finding: Finding) -> tuple[str, str, str]:
    return finding.severity, finding.rule, finding.gist or finding.message
