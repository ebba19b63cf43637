"""Run every check on every resource that it applies to."""

import pkgutil
from collections.abc import Collection, Iterator
from dataclasses import replace
from importlib import import_module

from safe_deploy.review import checks
from safe_deploy.review.advice import is_advice
from safe_deploy.review.causes import Placed, with_causes
from safe_deploy.review.context import Context
from safe_deploy.review.engine import resource_findings, stack_findings
from safe_deploy.review.findings import Finding, unchecked
from safe_deploy.template.graph import Graph
from safe_deploy.template.stack import Stack

# Importing a module registers its checks.
for _module in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}."):
    import_module(_module.name)


def review_templates(
    graph: Graph, rpm: float | None = None, *, stacks: list[Stack] | None = None, asked_for: Collection[str] = ()
) -> list[Finding]:
    """The findings on `stacks`, or on all, in template order.

    `rpm` stands in for the declared traffic. A rule that is `asked_for` is never lowered to advice.
    """
    context = Context(graph, rpm)
    chosen = graph.stacks if stacks is None else stacks
    return with_causes(graph, [each for stack in chosen for each in _findings(context, stack, asked_for)])


def _findings(context: Context, stack: Stack, asked_for: Collection[str]) -> Iterator[Placed]:
    for id, why in stack.unread.items():
        yield Finding.of(unchecked(why), id, stack.file, stack=stack.name), None
    yield from ((each, None) for each in stack_findings(context, stack))
    for resource in stack.resources.values():
        for each in resource_findings(context, resource):
            if (
                each.severity == "warning"
                and each.rule not in asked_for
                and is_advice(context.graph, resource, each.rule)
            ):
                yield replace(each, severity="note", is_advice=True), resource
            else:
                yield each, resource
