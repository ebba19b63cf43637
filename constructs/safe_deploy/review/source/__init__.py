"""Find unsafe calls in Python source, which is parsed and never run."""

import ast
import os
import re
import warnings
from pathlib import Path

from safe_deploy.review.findings import Finding, unchecked
from safe_deploy.review.source import batches, retries, timeouts
from safe_deploy.review.source.installed import installed_names
from safe_deploy.review.source.program import Module, Program
from safe_deploy.template.values import TemplateError

MOST_FILES = 5000
MOST_BYTES = 1_000_000

_NOT_YOURS = re.compile(r"\..*|__pycache__|node_modules|site-packages|venv|cdk\.out|.*\.dist-info")


def review_source(root: Path) -> list[Finding]:
    """The findings in a folder, or in one file."""
    modules, findings = [], []
    for file in _python_files(root):
        try:
            modules.append(_parse(file))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = getattr(error, "lineno", None) or 1
            fault = unchecked(f"it cannot be parsed: {error}", "Check it by hand.")
            findings.append(Finding.of(fault, f"{file.name}:{line}", str(file), line=line))
    program = Program(modules)
    for module in modules:
        faults = {
            (node.lineno, fault)
            for check in (timeouts.check, retries.check, batches.check)
            for node, fault in check(program, module)
        }
        findings += [
            Finding.of(
                fault,
                f"{module.file.name}:{line}",
                str(module.file),
                line=line,
                acknowledged=_acknowledged(module, line, fault.rule.id),
            )
            for line, fault in sorted(faults, key=lambda each: (each[0], each[1].rule.id, each[1].message))
        ]
    return findings


def _python_files(root: Path) -> list[Path]:
    files = [root] if root.is_file() else []
    for folder, names, file_names in os.walk(root):
        installed = installed_names(Path(folder), names)
        names[:] = sorted(name for name in names if not _NOT_YOURS.fullmatch(name) and name.lower() not in installed)
        files += [
            Path(folder, name) for name in sorted(file_names) if name.endswith(".py") and name.lower() not in installed
        ]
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


def _acknowledged(module: Module, line: int, rule: str) -> str | None:
    """The reason in a comment on the line, or alone on the one above."""
    pattern = rf"# safe-deploy: acknowledge {rule}:\s*(\S.*)"
    above, own = (
        module.lines[index].decode("utf-8", "replace").strip() if index >= 0 else "" for index in (line - 2, line - 1)
    )
    found = re.search(pattern, own) or re.match(pattern, above)
    return found[1] if found else None
