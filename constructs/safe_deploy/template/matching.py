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
    _doubt_stack_name(text, pattern, stack)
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


def _doubt_stack_name(text: str, pattern: str, stack: Stack) -> None:
    """A name that starts with the stack's may be generated, and a template does not fix the stack's name."""
    for name in (each for each in re.split("[:/]", text) if each.startswith(f"{stack.key}-")):
        for written in filter(None, re.split("[:/]", pattern)):
            if written.endswith("*"):
                may_fit = written != "*" and "_" not in written.partition("-")[0]  # no stack's name has one
            else:
                may_fit = written.endswith(name.removeprefix(stack.key)) and not written.startswith(stack.key)
            if may_fit and _may_overlap(_STAND_IN.sub("*", text), _STAND_IN.sub("*", pattern.replace(written, name))):
                raise UnresolvedError(
                    f"only a deploy can tell whether a name that starts with the stack's is {written}"
                )


def _may_overlap(one: str, other: str) -> bool:
    """Whether some text fits both patterns. Two ARNs are compared field by field."""
    if all(each.startswith("arn:") and each.count(":") >= 5 for each in (one, other)):
        return all(map(_ends_agree, one.split(":", 5), other.split(":", 5)))
    return _ends_agree(one, other)


def _ends_agree(one: str, other: str) -> bool:
    """With a `*` in each of two patterns, only their starts and ends can disagree."""
    if "*" not in one or "*" not in other:
        return _fits(one, other) or _fits(other, one)
    short_start, long_start = sorted((one.partition("*")[0], other.partition("*")[0]), key=len)
    short_end, long_end = sorted((one.rpartition("*")[2], other.rpartition("*")[2]), key=len)
    return long_start.startswith(short_start) and long_end.endswith(short_end)
