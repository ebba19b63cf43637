"""Parse one file, within limits."""

import json
from pathlib import Path
from typing import Any

from safe_deploy.template.values import TemplateError

MOST_BYTES = 10_000_000  # CloudFormation takes 1 MB, without the indentation
DEEPEST = 100


def read(path: Path, most_bytes: int = MOST_BYTES) -> Any:
    """The JSON document in `path`."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise TemplateError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > most_bytes:
        raise TemplateError(f"{path} is over the limit of {most_bytes:,} bytes.")
    try:
        return json.loads(data)
    except RecursionError:
        raise TemplateError(f"{path} is nested deeper than the limit of {DEEPEST} levels.") from None
    except ValueError as error:
        raise TemplateError(f"{path} is not JSON: {error}.") from None


def checked(template: Any, source: str) -> dict[str, Any]:
    """Return `template` if it has the outline of one."""
    level, depth = [template], 0
    while level:
        depth += 1
        if depth > DEEPEST:
            raise TemplateError(f"{source} is nested deeper than the limit of {DEEPEST} levels.")
        children = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        level = [child for group in children for child in group]
    resources = template.get("Resources") if isinstance(template, dict) else None
    if not isinstance(resources, dict):
        raise TemplateError(f"{source} is not a CloudFormation template: it has no Resources.")
    for id, definition in resources.items():
        if not isinstance(definition, dict) or not isinstance(definition.get("Type"), str):
            raise TemplateError(f"{source} is not a CloudFormation template: the resource {id} has no Type.")
    return dict(template)
