"""A template's alarms as plain rules, which is all that the simulated CloudWatch reads of them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from safe_deploy.drill.names import Label
from safe_deploy.template.alarms import Alarm, Metric, Queries, Statistic
from safe_deploy.template.catalog import why_absent, why_empty
from safe_deploy.template.evaluation import COMPARISONS
from safe_deploy.template.expressions import alarm_name
from safe_deploy.template.graph import Graph
from safe_deploy.template.slos import slos_by_metric
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

NO_DATA = Metric("", "", frozenset())
"""Stands for a metric that has no samples in an incident."""


@dataclass(frozen=True)
class Threshold:
    """A metric alarm. Its windows end on multiples of `grid` seconds."""

    queries: Queries
    seconds: float
    grid: float
    periods: int
    datapoints: int
    missing: str
    comparison: str
    threshold: float


@dataclass(frozen=True)
class InState:
    """Whether the rule with this number is in `state`."""

    rule: int
    state: str


@dataclass(frozen=True)
class AtLeast:
    """Whether `count` of the parts hold, or with `is_negated` do not. Every composite's rule is made of these."""

    count: float
    parts: tuple["AtLeast | InState", ...] = ()
    is_negated: bool = False


@dataclass(frozen=True)
class Unmodelled:
    """An alarm whose state cannot be known."""

    reason: Label


Rule = Threshold | AtLeast | InState | Unmodelled

_CALM = AtLeast(1)


class RuleBook:
    """Numbers alarms and reads them into `rules`, for an incident that has `published` metrics and `moved` some."""

    def __init__(self, graph: Graph, published: Collection[Metric], moved: Collection[Metric] | None = None) -> None:
        self._graph, self._published = graph, published
        self._moved = published if moved is None else moved
        self._functions = {(each.namespace, each.name, dict(each.dimensions).get("FunctionName")) for each in published}
        self.rules: list[Rule] = []
        self.numbers: dict[Alarm, int] = {}

    def add(self, alarm: Alarm) -> int:
        """The number of the alarm's rule."""
        if alarm not in self.numbers:
            number = self.numbers[alarm] = self._append(_CALM)
            try:
                self.rules[number] = self._logic(alarm.rule, alarm) if alarm.is_composite else self._threshold(alarm)
            except UnresolvedError as error:
                self.rules[number] = Unmodelled(Label(error))
        return self.numbers[alarm]

    def add_unmodelled(self, reason: str) -> int:
        """The number of a rule that cannot be evaluated."""
        return self._append(Unmodelled(Label(reason)))

    def add_or_calm(self, alarm: Alarm | None, name: str) -> int:
        """As `add`, but an alarm that watches something outside the incident is taken to be OK."""
        if alarm is None:
            return self.add_unmodelled(f"it depends on {name}, which is not in the templates")
        if alarm.is_composite or any(metric in self._moved for metric in alarm.metrics):
            return self.add(alarm)
        if alarm.metrics and all(metric in slos_by_metric(self._graph) for metric in alarm.metrics):
            return self._append(_CALM)  # another SLO's, which has incidents of its own
        # A metric that is not known here might be moved by the incident, so that raises.
        absent = [why_absent(self._graph, metric, alarm.resource) for metric in alarm.metrics]
        return self.add(alarm) if all(absent) else self._append(_CALM)

    def queries(self, queries: Queries, near: Resource) -> Queries:
        """`queries`, with `NO_DATA` for each metric that has none."""
        by_id = {
            id: each if isinstance(each, str) else self._statistic(each, near) for id, each in queries.by_id.items()
        }
        return Queries(by_id, queries.result)

    def _append(self, rule: Rule) -> int:
        self.rules.append(rule)
        return len(self.rules) - 1

    def _statistic(self, statistic: Statistic, near: Resource) -> Statistic:
        metric = statistic.metric
        named = dict(metric.dimensions)
        # Another version or alias of a function in this incident gets no calls.
        is_empty = (
            metric not in self._published
            and "FunctionName" in named
            and (metric.namespace, metric.name, named["FunctionName"]) in self._functions
            and "Operation" not in named
        )
        try:
            is_empty = is_empty or bool(why_empty(self._graph, statistic, near))
        except UnresolvedError:
            if metric not in self._published:
                raise
        if not is_empty and metric not in self._published:
            raise UnresolvedError(f"it reads {metric}, which the incident does not produce")
        return replace(statistic, metric=NO_DATA) if is_empty else statistic

    def _threshold(self, alarm: Alarm) -> Threshold:
        resource, seconds, periods = alarm.resource, alarm.period, alarm.periods
        comparison = resource["ComparisonOperator"].text()
        if comparison not in COMPARISONS:
            raise UnresolvedError("anomaly detection is not modelled")
        if (
            (seconds % 60 and seconds not in (10, 20, 30))
            or not 1 <= alarm.datapoints <= periods
            or seconds * periods > (604_800 if seconds >= 3600 else 86_400)
        ):
            raise UnresolvedError("its periods are outside CloudWatch's limits")
        if resource["EvaluationWindow"]["WallClockWindow"].raw is not None:
            grid = seconds
        else:
            grid = 3600 if seconds * periods > 86_400 else 60 if seconds >= 60 else 10
        queries, threshold = self.queries(alarm.queries, resource), resource["Threshold"].number()
        return Threshold(queries, seconds, grid, periods, alarm.datapoints, alarm.missing, comparison, threshold)

    def _logic(self, node: Any, alarm: Alarm) -> AtLeast | InState:
        def in_state(child: Any, state: str) -> InState:
            return InState(self.add_or_calm(alarm.children[alarm_name(child)], alarm_name(child)), str(state))

        match node.data, node.children:
            case "constant", [word]:
                return AtLeast(0 if word == "TRUE" else 1)
            case "negation", [inner]:
                return AtLeast(1, (self._logic(inner, alarm),), is_negated=True)
            case "state", [state, child]:
                return in_state(child, state)
            case "at_least", [count, negated, state, *children]:
                needed = float(count.rstrip("%")) * (len(children) / 100 if count.endswith("%") else 1)
                return AtLeast(needed, tuple(in_state(child, state) for child in children), bool(negated))
        parts = tuple(self._logic(each, alarm) for each in node.children)
        return AtLeast(1 if node.data == "either" else len(parts), parts)
