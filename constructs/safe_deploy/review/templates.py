"""Run every check on every resource that it applies to."""

from collections.abc import Iterator

from safe_deploy.review.checks import CHECKS, Context
from safe_deploy.review.findings import Fault, Finding, unchecked
from safe_deploy.template.functions import find_function
from safe_deploy.template.graph import Graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

_MAKE_IT_CHECKABLE = "Check it by hand, or give the review more: --rpm, --parameter, or the whole cloud assembly."


def review_templates(graph: Graph, rpm: float | None = None) -> list[Finding]:
    """The findings, in template order. `rpm` stands in for the declared traffic."""
    context = Context(graph, rpm)
    findings: list[Finding] = []
    for stack in graph.stacks:
        findings += [
            Finding(*unchecked(why, _MAKE_IT_CHECKABLE), id, stack.file, stack=stack.name)
            for id, why in stack.unread.items()
        ]
        for resource in stack.resources.values():
            findings += [
                Finding(
                    *fault,
                    resource.id,
                    stack.file,
                    None,
                    stack.name,
                    resource.path,
                    _acknowledged(graph, resource, fault.rule),
                )
                for fault in dict.fromkeys(_faults(context, resource))
            ]
    return findings


def _faults(context: Context, resource: Resource) -> Iterator[Fault]:
    for check in [*CHECKS.get(resource.type.removeprefix("AWS::"), []), *CHECKS["*"]]:
        try:
            yield from check(context, resource)
        except UnresolvedError as error:
            yield unchecked(str(error), _MAKE_IT_CHECKABLE)


def _acknowledged(graph: Graph, resource: Resource, rule: str) -> str | None:
    """A reason given on the resource, or on the function that it is a trigger or alias of."""
    if reason := resource.acknowledges(rule):
        return reason
    try:
        function = find_function(graph, resource["FunctionName"].symbol, resource)
    except UnresolvedError:
        return None
    return (function and function.acknowledges(rule)) or None
