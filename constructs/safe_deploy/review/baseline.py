"""A file of the findings that a team already knows, so that only new ones fail."""

import json
import os
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from safe_deploy.review.findings import Finding
from safe_deploy.template.values import TemplateError

# What the CDK, SAM and the Serverless Framework add to a logical id, and change with the code or the API.
_HASH = re.compile(r"(?<=LambdaVersion)[A-Za-z0-9]{30,}$|[0-9a-fA-F]{8,}$")


class Entry(NamedTuple):
    """What is known of a finding. It leaves out whatever an unrelated edit changes: lines, hashes and messages."""

    file: str
    """From the baseline's folder. It is empty for a stack of the CDK, whose name is enough."""
    stack: str
    resource: str
    """A logical id without its hash, or the text of a line of source."""
    rule: str
    severity: str


def write(path: Path, findings: list[Finding]) -> int:
    """Record the errors and warnings that stand, one on each line, and return their number."""
    if path.is_file() and _parsed(path.read_bytes()) is None:
        raise TemplateError(
            f"{path} is not a baseline, so it was not overwritten. Give --write-baseline a file of its own, such as "
            "review-baseline.json. If this one is a damaged baseline, delete it first."
        )
    entries = sorted(_entries(path, findings).values())
    rows = ",\n".join(f"  {json.dumps(each._asdict())}" for each in entries)
    path.write_text(f'{{"findings": [\n{rows}\n]}}\n' if rows else '{"findings": []}\n', "utf-8", newline="\n")
    return len(entries)


def marked(path: Path, findings: list[Finding]) -> list[Finding]:
    """The findings, with `in_baseline` set on as many of each kind as the file lists."""
    known, result = Counter(read(path)), list(findings)
    # A template that was generated into another folder, or was moved, is known by its file's name.
    gone = {each.file for each in known if each.file and not (path.parent / each.file).exists()}
    for position, entry in _entries(path, findings).items():
        files = [entry.file, *sorted(old for old in gone if PurePosixPath(old).name == PurePosixPath(entry.file).name)]
        # What was an error and is now a warning is not new.
        forms = (entry._replace(file=file, severity=each) for file in files for each in (entry.severity, "error"))
        if match := next((each for each in forms if known[each] > 0), None):
            known[match] -= 1
            result[position] = replace(findings[position], in_baseline=True)
    return result


def read(path: Path) -> list[Entry]:
    """The entries in a file. An empty file has none."""
    remedy = f"with --write-baseline {path}."
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TemplateError(f"cannot read the baseline {path}: {error.strerror}. Write it {remedy}") from None
    if (entries := _parsed(data)) is None:
        raise TemplateError(f"{path} is not a baseline. If it is a damaged one, delete it and write it again {remedy}")
    return entries


def _parsed(data: bytes) -> list[Entry] | None:
    """The entries, or None if this is not a baseline."""
    try:
        text = data.decode(json.detect_encoding(data))
        entries = [Entry(**each) for each in json.loads(text)["findings"]] if text.strip() else []
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return entries if all(isinstance(value, str) for entry in entries for value in entry) else None


def _entries(path: Path, findings: list[Finding]) -> dict[int, Entry]:
    """By position among the findings, with errors first so that no warning takes the entry of one."""
    lines_of = cache(lambda file: Path(file).read_bytes().splitlines())

    def entry(finding: Finding) -> Entry:
        file = "" if finding.construct_path else Path(os.path.relpath(finding.file, path.parent)).as_posix()
        if finding.line:
            resource = " ".join(lines_of(finding.file)[finding.line - 1].decode("utf-8-sig", "replace").split())
        else:
            resource = _HASH.sub("", finding.resource) or finding.resource
        return Entry(file, finding.stack or "", resource, finding.rule, finding.severity)

    return {
        position: entry(each)
        for severity in ("error", "warning")
        for position, each in enumerate(findings)
        if each.severity == severity and not each.acknowledged
    }
