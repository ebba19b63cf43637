"""The vocabulary that rules are written in, and its CloudFormation form."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_ID = re.compile(r"\b[a-z]\w*")


@dataclass(frozen=True)
class Series:
    """One statistic of one CloudWatch metric."""

    namespace: str
    name: str
    dimensions: Mapping[str, str]
    stat: str = "Sum"


Queries = Mapping[str, Series | str]
"""Metrics and expressions, by the id that other expressions use for them."""


@dataclass(frozen=True)
class Rule:
    """An alarm's condition: the query `value` passes `threshold` in `breaches` of the last `periods`."""

    queries: Queries
    period: int
    threshold: float
    breaches: int = 1
    periods: int = 1
    on_silence: bool = False
    """Breach at or below the threshold and on missing data, instead of above it."""


def literal(value: float) -> str:
    """Write a number without an exponent or float noise."""
    return f"{value:.10f}".rstrip("0").rstrip(".")


def whole_minutes(seconds: float) -> int:
    """Round `seconds` up to a period that CloudWatch accepts."""
    return 60 * math.ceil(seconds / 60)


def larger(a: str, b: str) -> str:
    """The larger of two series. Arithmetic reads an absent point as 0; MAX is not documented to."""
    return f"({a} + {b} + ABS({a} - {b})) / 2"


def surprise(seen: str, expected: str) -> str:
    """The Poisson log-likelihood ratio of `seen` events against `expected`, which must be positive.

    It is large when `seen` is far from `expected` on either side, so callers also test `seen > expected`.
    """
    return f"{seen} * LOG(({seen} + 0.000001) / {expected}) - {seen} + {expected}"


def needed_for(queries: Queries, result: str) -> Queries:
    """The queries that `result` is computed from, itself included."""
    needed = {result}
    for name in reversed(list(queries)):
        query = queries[name]
        if name in needed and isinstance(query, str):
            needed.update(_ID.findall(query))
    return {name: query for name, query in queries.items() if name in needed}


def prefixed(queries: Queries, prefix: str) -> Queries:
    """The same queries with every id prefixed, so that they can stand beside others."""
    return {
        prefix + name: _ID.sub(lambda found: prefix + found[0], query) if isinstance(query, str) else query
        for name, query in queries.items()
    }


def render(queries: Queries, result: str, period: int) -> list[dict[str, Any]]:
    """CloudFormation's `MetricDataQuery` list for `result`."""
    return [
        {
            "Id": name,
            **({"Expression": query} if isinstance(query, str) else {"MetricStat": _metric_stat(query, period)}),
            "ReturnData": name == result,
        }
        for name, query in needed_for(queries, result).items()
    ]


def render_metric(series: Series) -> dict[str, Any]:
    """The CloudFormation properties that identify a metric."""
    dimensions = [{"Name": name, "Value": value} for name, value in sorted(series.dimensions.items())]
    return {"Namespace": series.namespace, "MetricName": series.name} | (
        {"Dimensions": dimensions} if dimensions else {}
    )


def _metric_stat(series: Series, period: int) -> dict[str, Any]:
    return {"Metric": render_metric(series), "Period": period, "Stat": series.stat}
