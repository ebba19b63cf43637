"""Questions whose answer is yes, no, or `UnresolvedError`, and wildcards over text that is partly unknown."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeVar

from safe_deploy.template.stack import ANY_ACCOUNT, ANY_REGION, Stack
from safe_deploy.template.values import UnresolvedError

T = TypeVar("T")

_STAND_IN = re.compile(f"⟪.*?⟫|{ANY_REGION}|{ANY_ACCOUNT}")
_PARTLY_WILD_NAME = re.compile(r"[^:/*]+\*[^:/]*|\*[^:/*][^:/]*")
_POLICY_VARIABLE = re.compile(r"\$\{(.*?)\}")


def some(test: Callable[[T], bool], items: Iterable[T]) -> bool:
    """Whether any item passes. An item that cannot be told matters only if none does."""
    doubt = None
    for item in items:
        try:
            if test(item):
                return True
        except UnresolvedError as error:
            doubt = doubt or error
    if doubt:
        raise doubt
    return False


def every(test: Callable[[T], bool], items: Iterable[T]) -> bool:
    """Whether all items pass. An item that cannot be told matters only if none fails."""
    return not some(lambda item: not test(item), items)


def either(*tests: Callable[[], bool]) -> bool:
    """`some`, for separate questions."""
    return some(lambda test: test(), tests)


def all_of(*tests: Callable[[], bool]) -> bool:
    """`every`, for separate questions."""
    return every(lambda test: test(), tests)


def is_like(text: str, pattern: str, stack: Stack) -> bool:
    """Whether `text` fits a pattern with `*` and `?`. It cannot be told if that rests on what only a deploy knows."""
    if _fits(text, pattern):
        return True
    _doubt_stand_ins(text, _POLICY_VARIABLE.sub(r"⟪\1⟫", pattern) if "${" in pattern else pattern)
    for wild in _PARTLY_WILD_NAME.findall(pattern) if "*" in pattern else ():
        generated = [name for name in re.split("[:/]", text) if name.startswith(f"{stack.key}-")]
        if any(_fits(text, pattern.replace(wild, name)) for name in generated):
            raise UnresolvedError(f"only a deploy can tell whether a generated name fits {wild}")
    return False


def is_same(text: str, other: str) -> bool:
    """Whether two texts are equal. It cannot be told if that rests on what only a deploy knows."""
    if text == other:
        return True
    _doubt_stand_ins(text, other.replace("*", "\0").replace("?", "\0"))
    return False


def _fits(text: str, pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return text == pattern
    return fnmatchcase(text, pattern.replace("[", "[[]"))


@lru_cache(maxsize=4096)
def _stand_ins(text: str) -> frozenset[str]:
    return frozenset(_STAND_IN.findall(text))


def _doubt_stand_ins(text: str, pattern: str) -> None:
    """A stand-in on both sides has one value, so only those on one side can make a difference."""
    loose = sorted(_stand_ins(text) ^ _stand_ins(pattern), reverse=True)
    if not loose:
        return
    for stand_in in loose:
        text, pattern = text.replace(stand_in, "*"), pattern.replace(stand_in, "*")
    if _may_overlap(text, pattern.replace("?", "*")):
        what = {ANY_REGION: "the Region", ANY_ACCOUNT: "the account"}.get(loose[0], loose[0].strip("⟪⟫"))
        raise UnresolvedError(f"a policy or filter depends on {what}")


def _may_overlap(one: str, other: str) -> bool:
    """Whether some text fits both patterns. With a `*` in each, only their two ends can disagree."""
    if "*" not in one or "*" not in other:
        return _fits(one, other) or _fits(other, one)
    short_start, long_start = sorted((one.partition("*")[0], other.partition("*")[0]), key=len)
    short_end, long_end = sorted((one.rpartition("*")[2], other.rpartition("*")[2]), key=len)
    return long_start.startswith(short_start) and long_end.endswith(short_end)
