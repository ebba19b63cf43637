"""Whether a metric's dimensions fit the resources that they name."""

import difflib
from collections.abc import Iterator
from typing import Any

from safe_deploy.template.alarms import Metric
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.identity import NAMING
from safe_deploy.template.references import names_in
from safe_deploy.template.stack import Resource

# By dimension: the type that it names, what to call one, and the namespace of AWS's metrics about it.
_NAMED = {
    "FunctionName": ("Lambda::Function", "function", "AWS/Lambda"),
    "QueueName": ("SQS::Queue", "queue", "AWS/SQS"),
    "TableName": ("DynamoDB::Table", "table", "AWS/DynamoDB"),
    "TopicName": ("SNS::Topic", "topic", "AWS/SNS"),
    "ApiId": ("ApiGatewayV2::Api", "HTTP API", "AWS/ApiGateway"),
    "LoadBalancer": ("ElasticLoadBalancingV2::LoadBalancer", "load balancer", ""),
    "TargetGroup": ("ElasticLoadBalancingV2::TargetGroup", "target group", ""),
}
_OTHERS = ("ApiGateway::RestApi", "IAM::Role", "Kinesis::Stream", "Logs::LogGroup", "S3::Bucket")


def misfits(graph: Graph, metric: Metric, near: Resource) -> Iterator[str]:
    """Each way in which a metric of AWS's or ours, as `near` spells it, misses the resource that it names."""
    for dimension, value in sorted(metric.dimensions):
        is_function = (metric.namespace, dimension) == ("AWS/Lambda", "Resource")
        key, name = ("FunctionName", value.partition(":")[0]) if is_function else (dimension, value)
        if key not in _NAMED:
            yield from _misspelt(graph, key, name, near)
            continue
        kind, noun, namespace = _NAMED[key]
        found = graph.find(kind, name, near)
        if guessed := _guessed(graph, kind, name, (dimension, value), near):
            yield f"CloudFormation adds a random suffix to the name of {guessed.title}, so {dimension} must use its Ref"
        elif found and metric.namespace.startswith("AWS/") and namespace not in ("", metric.namespace):
            yield f"the metrics of the {noun} {found.title} are in {namespace}"
        elif not found:
            for other in _by_name(graph).get(name, []):
                if _has_generated_name(other) or other.id in _sources(graph, near).get((dimension, value), []):
                    yield f"its {dimension} names {other.title}, which is no {noun}"


def _misspelt(graph: Graph, dimension: str, name: str, near: Resource) -> Iterator[str]:
    for known, (kind, _, namespace) in _NAMED.items() if name in _by_name(graph) else ():
        is_its_name = namespace and graph.find(kind, name, near)
        if is_its_name and difflib.get_close_matches(dimension.lower(), [known.lower()], cutoff=0.85):
            yield f"the dimension {dimension} is spelt {known}"


def _guessed(graph: Graph, kind: str, name: str, dimension: tuple[str, str], near: Resource) -> Resource | None:
    """The resource whose generated name is written out as the stack's name and the logical id."""
    stack = near.stack
    resource = stack.resources.get(name.removeprefix(f"{stack.name}-")) if name.startswith(f"{stack.name}-") else None
    if resource is None or resource.type != f"AWS::{kind}" or not _has_generated_name(resource):
        return None
    is_another = graph.find(kind, name, near) not in (None, resource)
    return resource if _sources(graph, near).get(dimension) == [] and not is_another else None


def _has_generated_name(resource: Resource) -> bool:
    naming = NAMING.get(resource.type)
    return not (naming and resource[naming.name_property]) and resource.id not in resource.stack.physical_ids


def _sources(graph: Graph, reader: Resource) -> dict[tuple[str, str], list[str]]:
    """For each dimension that an alarm or SLO has, the resources that its value is built from."""
    entry = (_sources, reader)
    if entry not in graph.cache:
        stack = reader.stack
        found: dict[tuple[str, str], list[str]] = {}
        for name, value in _written(reader.definition.get("Properties")):
            if "Fn::ImportValue" not in str(value):
                ids = [id for id in names_in(value, stack) if id in stack.resources]
                found[name, str(stack.resolve(value))] = ids
        graph.cache[entry] = found
    sources: dict[tuple[str, str], list[str]] = graph.cache[entry]
    return sources


def _written(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and isinstance(value.get("Name"), str) and "Value" in value:
        yield value["Name"], value["Value"]
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            if not isinstance(each, str):
                yield from _written(each)


@once_per_graph
def _by_name(graph: Graph) -> dict[str, list[Resource]]:
    return index(graph.of_type(*(kind for kind, _, _ in _NAMED.values()), *_OTHERS), lambda each: [each.name])
