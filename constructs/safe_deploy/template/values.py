"""Resolved template values, some of which cannot be known before a deploy."""

import math
import re
from collections.abc import Iterator
from typing import Any

_UNKNOWN = re.compile("⟪(.*?)⟫")


class TemplateError(Exception):
    """The input cannot be read at all. The message is one line."""


class UnresolvedError(Exception):
    """A value that a conclusion needs is not in the template, so there is neither a pass nor a fault."""


def unknown(what: str) -> str:
    """A stand-in for `what`. It equals itself, so two uses of one parameter still match."""
    return "⟪" + re.sub("[:/⟪⟫]+", " ", what) + "⟫"


def is_unknown(value: object) -> bool:
    """Whether `value` is text with a stand-in in it."""
    return isinstance(value, str) and "⟪" in value


class Value:
    """A part of a template. Reading one that is unknown, or of the wrong shape, raises `UnresolvedError`."""

    __slots__ = ("name", "raw")

    def __init__(self, raw: Any, name: str = "") -> None:
        self.raw, self.name = raw, name

    def __bool__(self) -> bool:
        return self.raw not in (None, [], {}, "")

    def __getitem__(self, key: str) -> "Value":
        if self.raw is not None and not isinstance(self.raw, dict):
            raise self._unresolved("a mapping")
        return Value(self.raw and self.raw.get(key), key) if self.raw else Value(None, key)

    def __iter__(self) -> Iterator["Value"]:
        """The items of a list. A lone value counts as one item, as it does in policies."""
        if is_unknown(self.raw) and _UNKNOWN.fullmatch(self.raw):
            raise self._unresolved("a list")
        items = self.raw if isinstance(self.raw, list) else [] if self.raw is None else [self.raw]
        return (Value(each, self.name) for each in items)

    def pairs(self) -> list[tuple[str, "Value"]]:
        """The entries of a mapping."""
        if self.raw is not None and not isinstance(self.raw, dict):
            raise self._unresolved("a mapping")
        return [(str(key), Value(each, str(key))) for key, each in (self.raw or {}).items()]

    @property
    def symbol(self) -> str:
        """The text with any stand-ins left in, for matching one value against another."""
        return "" if self.raw is None else str(self.raw)

    def text(self, default: str = "") -> str:
        """The text."""
        if is_unknown(self.raw) or isinstance(self.raw, dict | list):
            raise self._unresolved("text")
        return default if self.raw is None else str(self.raw)

    def number(self, default: float | None = None) -> float:
        """The number, which CloudFormation also accepts as text."""
        try:
            number = float(default if self.raw is None else self.raw)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            raise self._unresolved("a number") from None
        if self.raw is not None and not math.isfinite(number):
            raise self._unresolved("a number")
        return number

    def flag(self, default: bool = False) -> bool:
        """The boolean, which CloudFormation also accepts as text."""
        return self.text(str(default)).lower() == "true"

    def _unresolved(self, wanted: str) -> UnresolvedError:
        found = _UNKNOWN.search(self.raw) if isinstance(self.raw, str) else None
        return UnresolvedError(f"{self.name} depends on {found[1]}" if found else f"{self.name} is not {wanted}")
