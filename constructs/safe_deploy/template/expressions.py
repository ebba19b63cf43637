"""Parse CloudWatch's two small languages: metric math, and the rules of composite alarms."""

from functools import cache
from typing import TYPE_CHECKING, TypeAlias

from safe_deploy.template.values import UnresolvedError

if TYPE_CHECKING:  # lark loads with the first expression, since a synth parses none
    from lark import Lark, Token, Tree

Node: TypeAlias = "Tree[Token]"

_LONGEST = 10_240

_GRAMMARS = {
    "metric math": r"""
        ?start: either
        ?either: both | either OR both -> binary
        ?both: comparison | both AND comparison -> binary
        ?comparison: sum | comparison COMPARE sum -> binary
        ?sum: product | sum (PLUS | MINUS) product -> binary
        ?product: signed | product TIMES signed -> binary
        ?signed: power | MINUS signed -> negative
        ?power: atom | atom POWER signed -> binary
        ?atom: NUMBER -> number
            | ID -> id
            | STRING -> string
            | WORD -> word
            | WORD "(" (either ("," either)*)? ")" -> call
            | "[" either ("," either)* "]" -> array
            | "(" either ")"
        OR.2: /OR\b/ | "||"
        AND.2: /AND\b/ | "&&"
        COMPARE: "==" | "!=" | "<=" | ">=" | "<" | ">"
        PLUS: "+"
        MINUS: "-"
        TIMES: "*" | "/"
        POWER: "^"
        ID: /[a-z]\w*/
        WORD: /[A-Z][A-Z0-9_]*/
        STRING: /"[^"]*"/ | /'[^']*'/
        %import common.NUMBER
        %ignore /\s+/
    """,
    "alarm rule": r"""
        ?start: either
        ?either: both ("OR" both)*
        ?both: term ("AND" term)*
        ?term: "NOT" term -> negation
            | STATE "(" alarm ")" -> state
            | "AT_LEAST" "(" COUNT "," [NEGATED] STATE "," "(" alarm ("," alarm)* ")" ")" -> at_least
            | CONSTANT -> constant
            | "(" either ")"
        alarm: NAME
        STATE: "ALARM" | "OK" | "INSUFFICIENT_DATA"
        CONSTANT: "TRUE" | "FALSE"
        NEGATED: "NOT"
        COUNT: /\d+%?/
        NAME: /"[^"]*"/ | /'[^']*'/ | /(⟪[^⟫]*⟫|[^\s(),"'])+/
        %ignore /\s+/
    """,
}


@cache
def _parser(language: str) -> "Lark":
    from lark import Lark

    return Lark(_GRAMMARS[language], parser="lalr")


@cache
def _parse(language: str, text: str) -> Node:
    from lark import LarkError

    if len(text) > _LONGEST:
        raise UnresolvedError(f"its {language} is over {_LONGEST:,} characters")
    try:
        return _parser(language).parse(text)
    except LarkError:
        raise UnresolvedError(f"its {language} is not understood: {text[:80]}") from None


def parse_math(text: str) -> Node:
    """A tree of `binary`, `negative`, `call`, `array`, `number`, `id`, `string` and `word`."""
    return _parse("metric math", text)


def parse_rule(text: str) -> Node:
    """A tree of `either`, `both`, `negation`, `state`, `at_least`, `constant` and `alarm`."""
    return _parse("alarm rule", text)


def alarm_name(node: Node) -> str:
    """The name or ARN in an `alarm` node."""
    return str(node.children[0]).strip("\"'")
