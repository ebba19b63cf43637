"""Findings as text, JSON and SARIF."""

import os
import re
from collections import Counter
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from safe_deploy.review.findings import Finding
from safe_deploy.review.rules import UNCHECKED

_ORDER = ("error", "warning", "note")


def _standing(findings: list[Finding]) -> list[Finding]:
    return sorted(
        (each for each in findings if not each.acknowledged),
        key=lambda each: (_ORDER.index(each.severity), each.rule == UNCHECKED.id),
    )


def as_text(findings: list[Finding]) -> list[str]:
    """Lines for a person, the worst first."""
    lines = []
    for each in _standing(findings):
        place = f"{each.file}:{each.line}" if each.line else f"{each.resource} ({each.construct_path or each.stack})"
        lines += [f"{each.severity} {each.rule}: {place}", f"  {each.message}", f"  Fix: {each.fix}", ""]
    kinds = Counter(
        "acknowledged" if each.acknowledged else UNCHECKED.id if each.rule == UNCHECKED.id else each.severity
        for each in findings
    )
    counts = [
        f"{kinds[kind]} {kind}{'s' * (kind in _ORDER and kinds[kind] != 1)}"
        for kind in (*_ORDER, UNCHECKED.id, "acknowledged")
    ]
    return [*lines, f"{', '.join(counts)}."]


def as_json(findings: list[Finding]) -> dict[str, Any]:
    """Those that stand, and apart from them those that are acknowledged."""
    return {
        "findings": [asdict(each) for each in _standing(findings)],
        "acknowledged": [asdict(each) for each in findings if each.acknowledged],
    }


def as_sarif(findings: list[Finding]) -> dict[str, Any]:
    """SARIF 2.1.0, in which an acknowledged finding is a suppressed result."""
    rules = sorted({each.rule for each in findings})
    driver = {"name": "safe-deploy", "version": version("cdk-safe-deploy"), "rules": [{"id": rule} for rule in rules]}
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
                        "region": {"startLine": each.line or lines_in(each.file).get(each.resource, 1)},
                    },
                    "logicalLocations": [
                        {"name": each.resource, "fullyQualifiedName": each.construct_path or each.resource}
                    ],
                }
            ],
            "suppressions": [{"kind": "inSource", "justification": each.acknowledged}] if each.acknowledged else [],
        }
        for each in findings
    ]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _resource_lines(file: str) -> dict[str, int]:
    """The line of the least indented key of each name, which for a logical id is its definition."""
    keys = (re.match(r'\s*"?(\w+)"?\s*:', line) for line in Path(file).read_text("utf-8", "replace").splitlines())
    found = [(key.start(1), number, key[1]) for number, key in enumerate(keys, 1) if key]
    return {name: number for _, number, name in sorted(found, reverse=True)}
