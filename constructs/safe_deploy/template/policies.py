"""IAM's logic for the statements of identity and resource policies.

Each answer is yes, no, or `UnresolvedError` where the templates do not settle it.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from safe_deploy.template.matching import all_of, every, is_like, is_same, some
from safe_deploy.template.stack import Stack
from safe_deploy.template.values import UnresolvedError, Value

_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "NumericEquals": operator.eq,
    "NumericLessThan": operator.lt,
    "NumericLessThanEquals": operator.le,
    "NumericGreaterThan": operator.gt,
    "NumericGreaterThanEquals": operator.ge,
}


@dataclass(frozen=True)
class Request:
    """One call to AWS. An ARN is given as every spelling that a template may have for it."""

    stack: Stack
    action: str
    resource: tuple[str, ...] = ()
    """With none, the question is whether the action is allowed on anything."""
    service: str = ""
    """The service principal that calls, such as "cloudwatch"."""
    identity: tuple[str, ...] = ()
    """Or else the role or account that calls."""
    context: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By condition key, in lower case. A key with no spelling is known to be absent, and any other is not known."""


def statements_of(document: Value) -> list[Value]:
    """The statements of a policy. If it cannot be read, it stands as one statement that cannot."""
    try:
        return list(document["Statement"])
    except UnresolvedError:
        return [document["Statement"] if isinstance(document.raw, dict) else document]


def allows(statements: Iterable[Value], request: Request) -> bool:
    """Whether any statement allows the request. A denial is asked about apart, since one in any policy wins."""
    return some(lambda statement: _applies(statement, "Allow", request), statements)


def denies(statements: Iterable[Value], request: Request) -> bool:
    """Whether any statement denies the request. One that cannot be read at all is taken for a grant."""
    readable = (each for each in statements if isinstance(each.raw, dict) and each.raw.get("Effect") != "Allow")
    return some(lambda statement: _applies(statement, "Deny", request), readable)


def permits(statements: list[Value], request: Request) -> bool:
    """Whether a policy that decides alone lets the request through."""
    return all_of(lambda: not denies(statements, request), lambda: allows(statements, request))


def may_concern(statement: Value, action: str) -> bool:
    """False if the statement is certainly about other actions."""
    try:
        return _has_action(statement, action)
    except UnresolvedError:
        return True


def _applies(statement: Value, effect: str, request: Request) -> bool:
    return all_of(
        lambda: statement["Effect"].text() == effect,
        lambda: _has_action(statement, request.action),
        lambda: _has_resource(statement, request),
        lambda: _has_principal(statement, request),
        lambda: every(lambda pair: _holds(*pair, request), statement["Condition"].pairs()),
    )


def _has_action(statement: Value, action: str) -> bool:
    def fits(pattern: Value) -> bool:
        text = pattern.text().lower()
        return text == action.lower() or (("*" in text or "?" in text) and fnmatchcase(action.lower(), text))

    return not some(fits, statement["NotAction"]) if statement["NotAction"] else some(fits, statement["Action"])


def _has_resource(statement: Value, request: Request) -> bool:
    def fits(pattern: Value) -> bool:
        return some(lambda arn: is_like(arn, pattern.symbol, request.stack), request.resource)

    if not request.resource:
        return statement["Effect"].raw == "Allow" or any(each.raw == "*" for each in statement["Resource"])
    if statement["NotResource"]:
        return not some(fits, statement["NotResource"])
    return statement["Resource"].raw is None or some(fits, statement["Resource"])  # a trust policy has none


def _has_principal(statement: Value, request: Request) -> bool:
    if not (request.service or request.identity):
        return True  # an identity policy is about whoever has it
    if statement["NotPrincipal"]:
        return not _names_caller(statement["NotPrincipal"], request)
    return _names_caller(statement["Principal"], request)


def _names_caller(principal: Value, request: Request) -> bool:
    """A grant to the account does not cover a service."""
    if principal.raw == "*" or principal["AWS"].raw == "*":
        return True
    if request.service:
        name = re.compile(rf"\*|{re.escape(request.service)}(\.[a-z]+-[a-z0-9-]+)?\.amazonaws\.com(\.cn)?")
        listed = principal["AWS"].raw
        return (isinstance(listed, list) and "*" in listed) or some(
            lambda each: bool(name.fullmatch(each.text())), principal["Service"]
        )
    return some(
        lambda each: each.raw == "*" or some(lambda own: is_same(own, each.symbol), request.identity), principal["AWS"]
    )


def _holds(name: str, tests: Value, request: Request) -> bool:
    return every(lambda pair: _key_passes(name, *pair, request), tests.pairs())


def _key_passes(name: str, key: str, wanted: Value, request: Request) -> bool:
    """Every key that is known here has one value, so a set prefix matters only where the key is absent."""
    if key.lower() not in request.context:
        raise UnresolvedError(f"a policy has a condition on {key}, whose value is not known here")
    spellings = request.context[key.lower()]
    prefix, _, test = name.rpartition(":")
    is_negated = "Not" in test
    if test == "Null":
        return some(lambda each: each.flag() != bool(spellings), wanted)
    if not spellings:
        return test.endswith("IfExists") or prefix == "ForAllValues" or (is_negated and not prefix)
    test = test.removesuffix("IfExists").replace("Not", "")
    pairs = [(actual, each) for each in wanted for actual in spellings]
    return some(lambda pair: _compare(test, *pair, request.stack), pairs) != is_negated


def _compare(test: str, actual: str, wanted: Value, stack: Stack) -> bool:
    if test in ("StringLike", "ArnLike", "ArnEquals"):  # ArnEquals takes wildcards too
        return is_like(actual, wanted.symbol, stack)
    if test == "StringEquals":
        return is_same(actual, wanted.symbol)
    if test in ("StringEqualsIgnoreCase", "Bool"):
        return is_same(actual.lower(), wanted.symbol.lower())
    if test in _ORDERS:
        return _ORDERS[test](Value(actual, wanted.name).number(), wanted.number())
    raise UnresolvedError(f"a policy has the condition operator {test}, which is not known here")
