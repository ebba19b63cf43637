"""Alarms, and the metrics that they read."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from safe_deploy.template.expressions import Node, alarm_name, parse_math, parse_rule
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, Value

KINDS = ("CloudWatch::Alarm", "CloudWatch::CompositeAlarm")


class Metric(NamedTuple):
    """A metric is its namespace, its name and its exact set of dimensions."""

    namespace: str
    name: str
    dimensions: frozenset[tuple[str, str]]

    @classmethod
    def of(cls, namespace: str, name: str, **dimensions: str) -> "Metric":
        """Build one from keyword dimensions."""
        return cls(namespace, name, frozenset(dimensions.items()))

    def __str__(self) -> str:
        return f"{self.namespace} {self.name} by {', '.join(sorted(name for name, _ in self.dimensions)) or 'nothing'}"


@dataclass(frozen=True)
class Statistic:
    """One statistic of a metric, over periods of so many seconds."""

    metric: Metric
    stat: str
    period: float
    unit: str = ""


@dataclass(frozen=True)
class Queries:
    """Statistics and expressions by id, one of which is the result."""

    by_id: dict[str, Statistic | str]
    result: str

    @classmethod
    def read(cls, queries: Value) -> "Queries":
        """Read a list of `MetricDataQuery`."""
        by_id: dict[str, Statistic | str] = {}
        results = []
        for query in queries:
            stat = query["MetricStat"]
            if query["AccountId"]:
                raise UnresolvedError("it reads a metric from another account")
            by_id[query["Id"].text()] = (
                Statistic(_metric(stat["Metric"]), stat["Stat"].text(), stat["Period"].number(60), stat["Unit"].symbol)
                if stat
                else query["Expression"].text()
            )
            results += [query["Id"].text()] * query["ReturnData"].flag(True)
        if not results:
            raise UnresolvedError("none of its queries returns data")
        # An SLO may leave ReturnData out everywhere, and then its expression is the result.
        return cls(by_id, next((id for id in reversed(results) if isinstance(by_id[id], str)), results[0]))

    @property
    def statistics(self) -> list[Statistic]:
        """The statistics among them."""
        return [query for query in self.by_id.values() if isinstance(query, Statistic)]

    def tree(self, id: str) -> Node:
        """The parsed expression with this id."""
        return parse_math(str(self.by_id[id]))


def _metric(properties: Value | Resource) -> Metric:
    dimensions = frozenset((each["Name"].text(), each["Value"].symbol) for each in properties["Dimensions"])
    return Metric(properties["Namespace"].symbol, properties["MetricName"].symbol, dimensions)


@dataclass(eq=False)
class Alarm:
    """A metric alarm or a composite. A property raises `UnresolvedError` if the template does not settle it."""

    graph: Graph
    resource: Resource

    @property
    def is_composite(self) -> bool:
        """Whether it is a rule over other alarms."""
        return self.resource.type.endswith("CompositeAlarm")

    @cached_property
    def queries(self) -> Queries:
        """What a metric alarm reads."""
        resource = self.resource
        if resource["Metrics"]:
            return Queries.read(resource["Metrics"])
        if not resource["MetricName"]:
            raise UnresolvedError("it reads neither a metric nor metric math")
        stat = resource["Statistic"].text() or resource["ExtendedStatistic"].text()
        return Queries(
            {"m": Statistic(_metric(resource), stat, resource["Period"].number(), resource["Unit"].symbol)}, "m"
        )

    @property
    def metrics(self) -> list[Metric]:
        """The metrics that it reads itself."""
        return [statistic.metric for statistic in self.statistics]

    @property
    def statistics(self) -> list[Statistic]:
        """The same, with how it reads them."""
        return [] if self.is_composite else self.queries.statistics

    @property
    def period(self) -> float:
        """The seconds in one data point."""
        periods = {statistic.period for statistic in self.queries.statistics}
        if len(periods) != 1 or min(periods) <= 0:
            raise UnresolvedError("its metrics do not share one period" if periods else "it reads a query, not metrics")
        return periods.pop()

    @property
    def periods(self) -> int:
        """The N of "M out of N"."""
        return int(self.resource["EvaluationPeriods"].number())

    @property
    def datapoints(self) -> int:
        """The M of "M out of N"."""
        return int(self.resource["DatapointsToAlarm"].number(self.periods))

    @property
    def missing(self) -> str:
        """How it treats missing data."""
        return self.resource["TreatMissingData"].text("missing")

    @cached_property
    def rule(self) -> Node:
        """A composite's parsed rule."""
        return parse_rule(self.resource["AlarmRule"].symbol)

    @cached_property
    def children(self) -> dict[str, "Alarm | None"]:
        """The alarms in a composite's rule, by the text that names them. None is one outside the templates."""
        names = [alarm_name(node) for node in self.rule.find_data("alarm")] if self.is_composite else []
        return {name: find_alarm(self.graph, name, self.resource) for name in names}

    @property
    def parents(self) -> list["Alarm"]:
        """The composites whose rules name it."""
        return _parents(self.graph).get(self, [])


@once_per_graph
def alarms(graph: Graph) -> dict[Resource, Alarm]:
    """Every alarm."""
    return {resource: Alarm(graph, resource) for resource in graph.of_type(*KINDS)}


def find_alarm(graph: Graph, reference: str, near: Resource) -> Alarm | None:
    """The alarm with this name or ARN."""
    found = (graph.find(kind, reference, near) for kind in KINDS)
    return next((alarms(graph)[resource] for resource in found if resource), None)


def readers(graph: Graph, metrics: Iterable[Metric], near: Resource) -> list[Alarm]:
    """The alarms that read any of `metrics`, in `near`'s account and Region."""
    place = (near.stack.region, near.stack.account)
    return list(dict.fromkeys(alarm for metric in metrics for alarm in _readers(graph).get((place, metric), [])))


def with_ancestors(start: Iterable[Alarm]) -> list[Alarm]:
    """These alarms, and every composite that they feed."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for alarm in found:
        fresh = [parent for parent in alarm.parents if parent not in seen]
        seen.update(fresh)
        found += fresh
    return found


@once_per_graph
def by_dimension(graph: Graph) -> dict[tuple[str, str], list[Alarm]]:
    """The alarms that read a metric with each dimension."""
    return index(alarms(graph).values(), lambda alarm: [each for metric in alarm.metrics for each in metric.dimensions])


@once_per_graph
def _readers(graph: Graph) -> dict[tuple[tuple[str, str], Metric], list[Alarm]]:
    def keys(alarm: Alarm) -> list[tuple[tuple[str, str], Metric]]:
        stack = alarm.resource.stack
        return [((stack.region, stack.account), metric) for metric in alarm.metrics]

    return index(alarms(graph).values(), keys)


@once_per_graph
def _parents(graph: Graph) -> dict[Alarm | None, list[Alarm]]:
    return index(alarms(graph).values(), lambda alarm: alarm.children.values())
