"""Parse one JSON or YAML file, within limits."""

import json
import re
from pathlib import Path
from typing import Any

from safe_deploy.template.values import TemplateError

MOST_BYTES = 10_000_000  # CloudFormation takes 1 MB, without the indentation
DEEPEST = 100
MOST_VALUES = 2_000_000  # counting each use of a YAML anchor

_LOOKS_LIKE_A_TEMPLATE = re.compile(
    r'^(Resources|AWSTemplateFormatVersion) *:|^ {0,4}\t?\{?"Resources" *:', re.MULTILINE
)


def read(path: Path, most_bytes: int = MOST_BYTES) -> Any:
    """The document in `path`."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise TemplateError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > most_bytes:
        raise TemplateError(f"{path} is over the limit of {most_bytes:,} bytes.")
    return parse(data, path)


def is_other_document(path: Path) -> bool:
    """Whether it is a file that was never meant as a template. A template with a mistake in it is not one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        data = file.read(MOST_BYTES)
    text = data.decode(json.detect_encoding(data), "replace")
    if "Resources" not in text:
        return True
    try:
        document = parse(data, path)
    except TemplateError:
        return not _LOOKS_LIKE_A_TEMPLATE.search(text)
    resources = document.get("Resources") if isinstance(document, dict) else None
    return not isinstance(resources, dict) or not ("::" in text or "AWSTemplateFormatVersion" in document)


def parse(data: bytes, path: Path | str) -> Any:
    """The document in `data`, which came from `path`."""
    try:
        return json.loads(data)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        json_error = error
    from safe_deploy.template import yaml_files  # only YAML pays for its parser

    try:
        return yaml_files.parse(data, DEEPEST)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:
        cause = json_error if str(path).endswith(".json") else " ".join(str(error).split())
        raise TemplateError(f"{path} is neither JSON nor YAML: {cause}.") from None


def _too_deep(source: object) -> TemplateError:
    return TemplateError(f"{source} is nested deeper than the limit of {DEEPEST} levels.")


def or_empty(template: Any) -> Any:
    """`template` with a `Resources` section, which the CDK leaves out of a stack that has none."""
    return {"Resources": {}} | template if isinstance(template, dict) else template


def check_size(document: Any, source: str) -> None:
    """Refuse a document that is too deep, or that its YAML anchors make too large."""
    level, depth, values = [document], 0, 0
    while level:
        groups = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        depth, values = depth + 1, values + sum(map(len, groups))
        if depth > DEEPEST:
            raise _too_deep(source)
        if values > MOST_VALUES:
            raise TemplateError(f"{source} is over the limit of {MOST_VALUES:,} values.")
        level = [child for group in groups for child in group]


def checked(template: Any, source: str) -> dict[str, Any]:
    """Return `template` if it has the outline of one."""
    check_size(template, source)
    resources = template.get("Resources") if isinstance(template, dict) else None
    if not isinstance(resources, dict):
        raise TemplateError(f"{source} is not a CloudFormation template: it has no Resources.")
    for id, definition in resources.items():
        if not str(id).startswith("Fn::") and not (
            isinstance(definition, dict) and isinstance(definition.get("Type"), str)
        ):
            raise TemplateError(f"{source} is not a CloudFormation template: the resource {id} has no Type.")
        for key in ("Properties", "Metadata") if not str(id).startswith("Fn::") else ():
            if not isinstance(definition.get(key) or {}, dict):
                raise TemplateError(f"{source} is not a CloudFormation template: {key} of {id} is not a mapping.")
    return {**template, "Resources": {str(id): definition for id, definition in resources.items()}}
