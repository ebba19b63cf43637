"""Take the names out of a model, so that targets which differ only in their names are equal, and put them back."""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")

_NUMBERED = re.compile(r"⟦(\d+)⟧")


class Label(str):
    """Text that is only shown to a person. A simulation passes it on, and decides nothing by it."""

    __slots__ = ()


def without_names(model: T) -> tuple[T, list[str]]:
    """`model` with a number for each label and each value of a dimension, and the names by number.

    Equal names get equal numbers, so metrics match each other just as they did.
    """
    numbers: dict[str, int] = {}

    def numbered(name: str) -> str:
        return f"⟦{numbers.setdefault(name, len(numbers))}⟧"

    def hide(value: Any) -> Any:
        if isinstance(value, frozenset):  # the only sets in a model are dimensions
            return frozenset([(key, numbered(name)) for key, name in sorted(value)])
        return numbered(value) if isinstance(value, Label) and value else value

    return _mapped(model, hide), list(numbers)


def with_names(result: T, names: list[str]) -> T:
    """`result` with the names in place of their numbers."""

    def show(value: Any) -> Any:
        return _NUMBERED.sub(lambda found: names[int(found[1])], value) if isinstance(value, str) else value

    return _mapped(result, show)


def _mapped(value: T, change: Callable[[Any], Any]) -> T:
    """A copy with `change` applied to everything that is not a dataclass, a sequence or a dictionary."""
    copy: Any
    if is_dataclass(value) and not isinstance(value, type):
        copy = replace(value, **{each.name: _mapped(getattr(value, each.name), change) for each in fields(value)})
    elif isinstance(value, tuple | list):
        copy = getattr(value, "_make", type(value))([_mapped(each, change) for each in value])
    elif isinstance(value, dict):
        copy = {_mapped(key, change): _mapped(each, change) for key, each in value.items()}
    else:
        copy = change(value)
    return copy  # type: ignore[no-any-return]
