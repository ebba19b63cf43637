"""Find the findings that share a cause, and those that merely follow from another."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from safe_deploy.review import rules
from safe_deploy.review.findings import Finding
from safe_deploy.review.rules import ReviewRule
from safe_deploy.template import references
from safe_deploy.template.alarms import alarms, with_ancestors
from safe_deploy.template.functions import find_function, triggers
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.slos import slos
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

Placed = tuple[Finding, Resource | None]
"""A finding, and the resource that it is on."""

_WORD = re.compile(r"[\w/.:-]*\w")
_AMOUNT = re.compile(r"\b\d[\d,.]*( (s|min|h|days)\b)?")
_SEVERITIES = ("note", "warning", "error")


def _function_of(graph: Graph, alias: Resource) -> list[Resource]:
    function = find_function(graph, alias["FunctionName"].symbol, alias)
    return [function] if function else []


def _readers_of_the_wrapper(graph: Graph, alias: Resource) -> list[Resource]:
    return [reader for function in _function_of(graph, alias) for reader in _readers(graph).get(function.name, [])]


def _parts_of_the_release(graph: Graph, alias: Resource) -> list[Resource]:
    """Its function, and the deployment group that lists the alarms on that function."""
    function, users = _function_of(graph, alias), references.users(graph)
    on_it = [user for each in function for user in users.get(each, []) if user in alarms(graph)]
    return [*function, *(user for alarm in on_it for user in users.get(alarm, []))]


def _watched_by(graph: Graph, alarm: Resource) -> list[Resource]:
    """The queues and SLOs whose metrics an alarm reads, itself or through the alarms in its rule."""
    found: list[Resource] = []
    for metric in (metric for each in _below(graph).get(alarm, []) for metric in alarms(graph)[each].metrics):
        queue = graph.find("SQS::Queue", dict(metric.dimensions).get("QueueName", ""), alarm)
        found += [queue] if queue else []
        worker = find_function(graph, dict(metric.dimensions).get("FunctionName", ""), alarm)
        if worker and metric.name == "Invocations":
            found += [each.source for each in triggers(graph, worker) if each.source]
        found += [resource for resource, slo in slos(graph).items() if metric in slo.metrics]
    return found


def _around(graph: Graph, resource: Resource) -> list[Resource]:
    """Itself, its neighbours in the template, and what it watches."""
    needs, users = references.needs(graph), references.users(graph)
    return [resource, *needs.get(resource, []), *users.get(resource, []), *_watched_by(graph, resource)]


_UNWATCHED = (
    rules.FAILURE_QUEUE_UNWATCHED,
    rules.BACKLOG_UNWATCHED,
    rules.SLO_HAS_NO_PAGER,
    rules.NO_TRAFFIC_UNWATCHED,
)

# For each cause: the rules that can follow from it, and the resources on which they would.
_EFFECTS: dict[ReviewRule, tuple[Iterable[ReviewRule], Callable[[Graph, Resource], list[Resource]]]] = {
    rules.WRAPPER_UNDONE: ([rules.METRIC_NEVER_PUBLISHED], _readers_of_the_wrapper),
    rules.WRAPPER_METRICS_LOST: ([rules.METRIC_NEVER_PUBLISHED], _readers_of_the_wrapper),
    rules.CANARY_REMOVED: ([rules.NO_CANARY, rules.PART_MISSING], _parts_of_the_release),
    rules.NO_AUTOMATIC_ROLLBACK: ([rules.PART_MISSING], _around),
    rules.SILENCE_READS_AS_HEALTHY: ([rules.PART_MISSING, *_UNWATCHED], _around),
    rules.PART_MISSING: (
        [
            rules.ALARM_NOTIFIES_NOBODY,
            rules.NO_DEAD_LETTER_QUEUE,
            rules.PAGER_MISSES_OBJECTIVE,
            rules.TOPIC_HAS_NO_SUBSCRIBER,
            *_UNWATCHED,
        ],
        _around,
    ),
    rules.DEAD_LETTER_ALARM_BLIND: (_UNWATCHED, _watched_by),
    rules.METRIC_NEVER_PUBLISHED: (_UNWATCHED, _watched_by),
    rules.ALARM_NOTIFIES_NOBODY: (_UNWATCHED, _watched_by),
}


def with_causes(graph: Graph, placed: list[Placed]) -> list[Finding]:
    """The same findings, each with its `gist`, and with the finding that it `follows` from if there is one."""
    causes: dict[tuple[str, Resource | None], Finding] = {}
    for finding, resource in placed:
        if resource and not finding.acknowledged and (effects := _EFFECTS.get(rules.RULES[finding.rule])):
            with suppress(UnresolvedError):
                for affected in effects[1](graph, resource):
                    for rule in effects[0]:
                        causes.setdefault((rule.id, affected), finding)
    titles = {each.title for stack in graph.stacks for each in stack.resources.values()}
    return [
        replace(finding, gist=_gist(finding, titles), follows=_if_as_severe(causes.get((finding.rule, on)), finding))
        for finding, on in placed
    ]


def _if_as_severe(cause: Finding | None, effect: Finding) -> Finding | None:
    return cause if cause and _SEVERITIES.index(cause.severity) >= _SEVERITIES.index(effect.severity) else None


def _gist(finding: Finding, titles: set[str]) -> str:
    """Its message without the names of resources, and for less than an error without its numbers."""
    text = _WORD.sub(lambda word: "" if word[0] in titles else word[0], finding.message)
    return text if finding.severity == "error" else _AMOUNT.sub("", text)


@once_per_graph
def _readers(graph: Graph) -> dict[str, list[Resource]]:
    """The alarms and SLOs that read a metric which AWS does not publish, by each value of its dimensions."""

    def values(resource: Resource) -> list[str]:
        metrics = (slos(graph).get(resource) or alarms(graph)[resource]).metrics
        return [value for each in metrics if not each.namespace.startswith("AWS/") for _, value in each.dimensions]

    return index([*alarms(graph), *slos(graph)], values)


@once_per_graph
def _below(graph: Graph) -> dict[Resource, list[Resource]]:
    """For each alarm, itself and the alarms that feed it."""
    return index(alarms(graph), lambda alarm: [each.resource for each in with_ancestors([alarms(graph)[alarm]])])
