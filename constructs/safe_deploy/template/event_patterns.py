"""Whether an event passes an EventBridge pattern or an SNS filter policy, which share a grammar."""

import json
from collections.abc import Mapping
from typing import Any

from safe_deploy.template.matching import every, is_like, is_same, some
from safe_deploy.template.stack import Stack
from safe_deploy.template.values import UnresolvedError, Value


def passes(event: Mapping[str, Any], pattern: Value, stack: Stack) -> bool:
    """Each field of `event` is a mapping, or a list of values of which one must fit. Any other field is not known."""
    if isinstance(pattern.raw, str) and pattern.raw.lstrip().startswith("{"):
        try:
            pattern = Value(json.loads(pattern.raw), pattern.name)
        except ValueError:
            raise UnresolvedError(f"{pattern.name} is not JSON") from None

    def field_passes(entry: tuple[str, Value]) -> bool:
        key, wanted = entry
        if key == "$or":
            return some(lambda each: passes(event, each, stack), wanted)
        if key not in event:
            raise UnresolvedError(f"a filter reads {key}, whose value is not known here")
        if isinstance(event[key], dict):
            return passes(event[key], wanted, stack)
        return some(lambda test: some(lambda text: _fits(text, test.raw, stack), event[key]), wanted)

    return every(field_passes, pattern.pairs())


def _fits(text: str, test: Any, stack: Stack) -> bool:
    match test:
        case str() | int():
            return is_same(text, str(test))
        case {"prefix": str(start)}:
            return is_like(text, f"{start}*", stack)
        case {"suffix": str(end)}:
            return is_like(text, f"*{end}", stack)
        case {"wildcard": str(pattern)}:
            return is_like(text, pattern, stack)
        case {"equals-ignore-case": str(other)}:
            return is_same(text.lower(), other.lower())
        case {"exists": bool(wanted)}:
            return wanted
        case {"anything-but": excluded}:
            return not some(lambda each: _fits(text, each.raw, stack), Value(excluded))
    raise UnresolvedError("a filter has a test that is not known here")
