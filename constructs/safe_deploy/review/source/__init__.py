"""Find unsafe calls in Python source, which is parsed and never run."""

import ast
import json
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from safe_deploy.review.findings import Fault, Finding, unchecked
from safe_deploy.review.source import batches, retries, timeouts
from safe_deploy.review.source.program import Module, Program
from safe_deploy.template.values import TemplateError

MOST_FILES = 5000
MOST_BYTES = 1_000_000

_NOT_YOURS = re.compile(r"\..*|__pycache__|node_modules|site-packages|venv|cdk\.out|.*\.dist-info")
_FILES_AT_ONCE = 200  # on ruff's command line


def review_source(root: Path) -> list[Finding]:
    """The findings in a folder, or in one file."""
    modules, findings = [], []
    for file in _python_files(root):
        try:
            modules.append(_parse(file))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = getattr(error, "lineno", None) or 1
            findings.append(
                Finding(
                    *unchecked(f"it cannot be parsed: {error}", "Check it by hand."),
                    f"{file.name}:{line}",
                    str(file),
                    line,
                )
            )
    program = Program(modules)
    by_ruff = _ruff(modules)
    for module in modules:
        # Ruff does not allow for a timeout among **options.
        opaque = {call.lineno for call in module.calls if any(each.arg is None for each in call.keywords)}
        faults = [(line, fault) for line, fault in by_ruff.get(module.file.resolve(), []) if line not in opaque]
        for check in (timeouts.check, retries.check, batches.check):
            faults += [(node.lineno, fault) for node, fault in check(program, module)]
        findings += [
            Finding(
                *fault,
                f"{module.file.name}:{line}",
                str(module.file),
                line,
                acknowledged=_acknowledged(module, line, fault.rule),
            )
            for line, fault in sorted(set(faults))
        ]
    return findings


def _python_files(root: Path) -> list[Path]:
    files = [root] if root.is_file() else []
    for folder, names, file_names in os.walk(root):
        installed = {name.partition("-")[0].lower() for name in names if name.endswith(".dist-info")}
        names[:] = sorted(name for name in names if not _NOT_YOURS.fullmatch(name) and name.lower() not in installed)
        files += [Path(folder, name) for name in sorted(file_names) if name.endswith(".py")]
        if len(files) > MOST_FILES:
            raise TemplateError(
                f"{root} holds over the limit of {MOST_FILES:,} Python files. Pass the handlers' own folder."
            )
    if not files:
        raise TemplateError(f"there is no Python file at {root}.")
    return files


def _parse(file: Path) -> Module:
    if not file.is_file() or file.stat().st_size > MOST_BYTES:
        raise ValueError(f"it is not a file within the limit of {MOST_BYTES:,} bytes")
    data = file.read_bytes()
    with warnings.catch_warnings(action="ignore"):
        return Module(file, ast.parse(data, file.name), data.splitlines())


def _ruff(modules: list[Module]) -> dict[Path, list[tuple[int, Fault]]]:
    """Ruff's rule for requests and httpx."""
    found: dict[Path, list[tuple[int, Fault]]] = {}
    for each in _ruff_diagnostics([str(module.file.resolve()) for module in modules]):
        if each["code"] == "S113":
            library = "httpx" if "httpx" in each["message"] else "requests"
            found.setdefault(Path(each["filename"]), []).append((each["location"]["row"], timeouts.unbounded(library)))
    return found


def _ruff_diagnostics(files: list[str]) -> Iterator[dict]:  # type: ignore[type-arg]
    # -P keeps a folder named ruff in the user's project from being run instead.
    command = [
        sys.executable,
        "-P",
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--no-cache",
        "--exit-zero",
        "--ignore-noqa",
        "--select=S113",
        "--output-format=json",
    ]
    for start in range(0, len(files), _FILES_AT_ONCE):
        done = subprocess.run([*command, *files[start : start + _FILES_AT_ONCE]], capture_output=True, text=True)
        if done.returncode:
            raise TemplateError(f"ruff could not run: {' '.join(done.stderr.split())}")
        yield from json.loads(done.stdout)


def _acknowledged(module: Module, line: int, rule: str) -> str | None:
    """The reason in a comment on the line, or alone on the one above."""
    pattern = rf"# safe-deploy: acknowledge {rule}:\s*(\S.*)"
    above, own = (
        module.lines[index].decode("utf-8", "replace").strip() if index >= 0 else "" for index in (line - 2, line - 1)
    )
    found = re.search(pattern, own) or re.match(pattern, above)
    return found[1] if found else None
