"""Everything that may call a released function. Unlike its triggers, this counts each permission."""

from collections.abc import Iterator
from typing import Literal

from safe_deploy.template.functions import AliasRelease, find_function, releases, triggers
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.identity import split_function
from safe_deploy.template.stack import Resource


def reads_a_queue(mapping: Resource) -> bool:
    """Whether an event source mapping's source is SQS. The CDK's id for it says so where the ARN is not known."""
    return ":sqs:" in mapping["EventSourceArn"].symbol or "SqsEventSource" in mapping.id


def answered(release: AliasRelease) -> Iterator[tuple[Literal["queue", "url", "door"], Resource]]:
    """The callers of the alias to which a handler can return a failure. A door is an API or a load balancer."""
    name = release.alias["Name"].symbol
    for trigger in triggers(release.graph, release.function):
        if trigger.qualifier != name:
            continue
        if trigger.kind in ("queue", "stream") and reads_a_queue(trigger.resource):
            yield "queue", trigger.resource
        elif trigger.kind in ("url", "rest", "http", "alb"):
            yield "url" if trigger.kind == "url" else "door", trigger.resource
    for permission in _permissions(release.graph).get(release.function, []):
        is_a_door = permission["Principal"].symbol.startswith(("apigateway", "elasticloadbalancing"))
        if is_a_door and _qualifier(permission) == name:
            yield "door", permission


def permitted_around(release: AliasRelease) -> list[Resource]:
    """The permissions to call the function's newest code directly: unqualified, by version or by another alias."""
    graph, newest = release.graph, ("$LATEST", release.version)
    followers = {
        alias["Name"].symbol
        for alias in graph.referrers("Lambda::Alias", "FunctionName", release.function)
        if alias not in releases(graph) and alias["FunctionVersion"].symbol in newest
    }
    unguarded = {"", *newest, *followers} - {release.alias["Name"].symbol}
    return [each for each in _permissions(graph).get(release.function, []) if _qualifier(each) in unguarded]


def _qualifier(permission: Resource) -> str:
    return split_function(permission["FunctionName"].symbol)[1]


@once_per_graph
def _permissions(graph: Graph) -> dict[Resource | None, list[Resource]]:
    return index(
        graph.of_type("Lambda::Permission"), lambda each: [find_function(graph, each["FunctionName"].symbol, each)]
    )
