"""Findings as JSON and SARIF."""

import os
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from safe_deploy.review.findings import Finding
from safe_deploy.review.groups import first_causes, standing
from safe_deploy.review.rules import RULES

_FIELDS = ("rule", "severity", "message", "fix", "resource", "file", "line", "stack", "construct_path", "acknowledged")


def as_json(findings: list[Finding]) -> dict[str, Any]:
    """Those that stand, and apart from them the advice, the acknowledged and those in the baseline."""
    return {
        "findings": [_as_object(each) for each in standing(findings) if not each.is_advice],
        "acknowledged": [_as_object(each) for each in findings if each.acknowledged],
        "advice": [_as_object(each) for each in standing(findings) if each.is_advice],
        "baseline": [_as_object(each) for each in findings if each.in_baseline],
    }


def _as_object(finding: Finding) -> dict[str, Any]:
    cause = finding.follows
    follows = cause and {"rule": cause.rule, "resource": cause.resource, "stack": cause.stack}
    return {**{name: getattr(finding, name) for name in _FIELDS}, "follows": follows}


def as_sarif(findings: list[Finding], *, notes: bool = False) -> dict[str, Any]:
    """SARIF 2.1.0, in which a finding that is acknowledged or in the baseline is a suppressed result."""
    effects = first_causes(standing(findings))
    findings = [each for each in findings if (notes or each.severity != "note") and each not in effects]
    rules = [
        {"id": id, "fullDescription": {"text": RULES[id].reason}, "help": {"text": RULES[id].fix}}
        for id in sorted({each.rule for each in findings})
    ]
    driver = {"name": "safe-deploy", "version": version("cdk-safe-deploy"), "rules": rules}
    lines_in = cache(_resource_lines)
    results = [
        {
            "ruleId": each.rule,
            "level": each.severity,
            "message": {"text": f"{each.message} {each.fix}".replace("[", r"\[").replace("]", r"\]")},
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": quote(Path(os.path.relpath(each.file)).as_posix())},
                        "region": {"startLine": each.line or _line_of(each.resource, lines_in(each.file))},
                    },
                    "logicalLocations": [
                        {"name": each.resource, "fullyQualifiedName": each.construct_path or each.resource}
                    ],
                }
            ],
            "suppressions": _suppressions(each),
        }
        for each in findings
    ]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _suppressions(finding: Finding) -> list[dict[str, str]]:
    if finding.acknowledged:
        return [{"kind": "inSource", "justification": finding.acknowledged}]
    return [{"kind": "external", "justification": "It is in the baseline."}] if finding.in_baseline else []


def _line_of(id: str, lines: dict[str, int]) -> int:
    """SAM names what it generates after the resource that the user wrote."""
    return next((lines[id[:length]] for length in range(len(id), 0, -1) if id[:length] in lines), 1)


def _resource_lines(file: str) -> dict[str, int]:
    """The line of the least indented key of each name, which for a logical id is its definition."""
    keys = (re.match(r'\s*"?(\w+)"?\s*:', line) for line in Path(file).read_text("utf-8", "replace").splitlines())
    found = [(key.start(1), number, key[1]) for number, key in enumerate(keys, 1) if key]
    return {name: number for _, number, name in sorted(found, reverse=True)}
