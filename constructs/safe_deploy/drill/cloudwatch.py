"""Evaluate a template's alarms against simulated metrics."""

import math
from collections.abc import Mapping
from functools import cache, reduce
from typing import Any

import numpy as np

from safe_deploy.drill.series import Data, Samples, Windows
from safe_deploy.drill.timeline import Array, Timeline
from safe_deploy.template.alarms import Alarm, Metric, Queries, Statistic
from safe_deploy.template.catalog import why_absent, why_empty
from safe_deploy.template.evaluation import COMPARISONS, evaluate
from safe_deploy.template.expressions import alarm_name
from safe_deploy.template.graph import Graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

OK, ALARM, INSUFFICIENT_DATA, KEEP = range(4)

_STATES = {"OK": OK, "ALARM": ALARM, "INSUFFICIENT_DATA": INSUFFICIENT_DATA}
_EXTRA_PERIODS = 2  # AWS's examples fetch five periods to evaluate three; the real number is not published
_POINTS_AT_ONCE = 400_000


def decide(real: Array, breaching: Array, datapoints: int, periods: int, missing: str) -> Array:
    """The state, or KEEP, for "`datapoints` of `periods`". The last axis holds the fetched periods, newest first."""
    used = real & (np.cumsum(real, axis=-1) <= periods)
    points, breaches = used.sum(axis=-1), (used & breaching).sum(axis=-1)
    if missing == "breaching":
        breaches = breaches + periods - points
    state = np.where(breaches >= datapoints, ALARM, OK)
    undecided = (state == OK) & (breaches == points)  # too few points, and no good one among them
    if missing == "ignore":
        return np.where(undecided, KEEP, state)
    if missing == "missing":
        premature = undecided & used[..., datapoints - 1 :].any(axis=-1)
        return np.where(points == 0, INSUFFICIENT_DATA, np.where(premature, ALARM, state))
    return state


class CloudWatch:
    """Alarm states over a timeline. An alarm that cannot be modelled raises `UnresolvedError`."""

    def __init__(self, graph: Graph, timeline: Timeline, published: Mapping[Metric, Data]) -> None:
        self.graph, self.timeline, self.published = graph, timeline, published
        self._states: dict[Alarm, Array | None] = {}
        self._fetched: dict[tuple[object, ...], Array] = {}
        self._functions = {(each.namespace, each.name, dict(each.dimensions).get("FunctionName")) for each in published}

    def states(self, alarm: Alarm) -> Array:
        """The alarm's state in each run, at each of the timeline's `now`."""
        if alarm not in self._states:
            self._states[alarm] = None
            self._states[alarm] = self._composite(alarm) if alarm.is_composite else self._metric_alarm(alarm)
        if (states := self._states[alarm]) is None:
            raise UnresolvedError(f"it depends on {alarm.resource.title}, which is not modelled")
        return states

    def read(self, queries: Queries, windows: Windows, near: Resource) -> Array:
        """What `queries` return over `windows`."""

        @cache
        def fetch(statistic: Statistic) -> Array:
            key = (
                statistic.metric,
                statistic.stat,
                statistic.unit,
                windows.minutes,
                windows.depth,
                windows.on_time,
                windows.ends.tobytes(),
            )
            found = self._fetched.get(key)
            if found is None:
                found = self._data(statistic, near).statistic(statistic.stat, windows, statistic.metric.namespace)
                if len(windows.times) == len(self.timeline.now):  # a long drill comes in pieces, which are not kept
                    self._fetched[key] = found
            return found

        return evaluate(queries, fetch, windows.shape, windows.minutes * 60)

    def _data(self, statistic: Statistic, near: Resource) -> Data:
        metric = statistic.metric
        if metric in self.published:
            wrong_unit = (
                statistic.unit and metric.namespace.startswith("AWS/") and why_empty(self.graph, statistic, near)
            )
            return Samples() if wrong_unit else self.published[metric]
        function = dict(metric.dimensions).get("FunctionName")
        # Another version or alias of the function in this incident gets no calls.
        idle = (
            function
            and (metric.namespace, metric.name, function) in self._functions
            and "Operation" not in dict(metric.dimensions)
        )
        if idle or why_absent(self.graph, metric, near):
            return Samples()
        raise UnresolvedError(f"it reads {metric}, which the incident does not produce")

    def _metric_alarm(self, alarm: Alarm) -> Array:
        resource, minutes, periods = alarm.resource, alarm.period / 60, alarm.periods
        compare = COMPARISONS.get(resource["ComparisonOperator"].text())
        if compare is None or minutes != int(minutes):
            raise UnresolvedError(
                "periods that are not whole minutes are not modelled"
                if compare
                else "anomaly detection is not modelled"
            )
        if not 1 <= alarm.datapoints <= periods or minutes * periods > (10_080 if minutes >= 60 else 1440):
            raise UnresolvedError("its periods are outside CloudWatch's limits")
        grid = (
            minutes
            if resource["EvaluationWindow"]["WallClockWindow"].raw is not None
            else 60
            if minutes * periods > 1440
            else 1
        )
        depth = periods + _EXTRA_PERIODS
        pieces = math.ceil(self.timeline.runs * len(self.timeline.now) * depth / _POINTS_AT_ONCE)
        states = []
        for times in np.array_split(self.timeline.now, min(pieces, len(self.timeline.now))):
            values = self.read(
                alarm.queries, Windows(self.timeline, times, times // grid * grid, minutes, depth), resource
            )
            states.append(
                decide(
                    ~np.isnan(values),
                    compare(values, resource["Threshold"].number()),
                    alarm.datapoints,
                    periods,
                    alarm.missing,
                )
            )
        return _carried_forward(np.concatenate(states, axis=1))

    def _composite(self, alarm: Alarm) -> Array:
        firing = np.broadcast_to(self._holds(alarm.rule, alarm), (self.timeline.runs, len(self.timeline.now)))
        return np.where(firing, ALARM, OK)

    def _holds(self, node: Any, alarm: Alarm) -> Any:
        def in_state(child: Any, state: str) -> Any:
            return self.state_or_calm(alarm.children[alarm_name(child)], alarm_name(child)) == _STATES[state]

        match node.data, node.children:
            case "constant", [word]:
                return np.bool_(word == "TRUE")
            case "negation", [inner]:
                return ~self._holds(inner, alarm)
            case "state", [state, child]:
                return in_state(child, state)
            case "at_least", [count, negated, state, *children]:
                needed = float(count.rstrip("%")) * (len(children) / 100 if count.endswith("%") else 1)
                return sum((in_state(child, state) != bool(negated)).astype(int) for child in children) >= needed
        return reduce(
            np.logical_or if node.data == "either" else np.logical_and,
            (self._holds(each, alarm) for each in node.children),
        )

    def state_or_calm(self, alarm: Alarm | None, name: str) -> Any:
        """An alarm's states. One that watches something outside the incident is taken to be OK."""
        if alarm is None:
            raise UnresolvedError(f"it depends on {name}, which is not in the templates")
        if alarm.is_composite or any(metric in self.published for metric in alarm.metrics):
            return self.states(alarm)
        # A metric that is not known here might be moved by the incident, so that raises.
        absent = [why_absent(self.graph, metric, alarm.resource) for metric in alarm.metrics]
        return self.states(alarm) if all(absent) else np.int_(OK)


def _carried_forward(states: Array) -> Array:
    """Replace KEEP with the state before it."""
    if not (states == KEEP).any():
        return states
    states[:, 0] = np.where(states[:, 0] == KEEP, OK, states[:, 0])
    latest = np.maximum.accumulate(np.where(states == KEEP, 0, np.arange(states.shape[1])), axis=1)
    return np.take_along_axis(states, latest, axis=1)
