"""Run every check on every resource that it applies to."""

import pkgutil
from importlib import import_module

from safe_deploy.review import checks
from safe_deploy.review.context import Context
from safe_deploy.review.engine import resource_findings, stack_findings
from safe_deploy.review.findings import Finding, unchecked
from safe_deploy.template.graph import Graph

# Importing a module registers its checks.
for _module in pkgutil.iter_modules(checks.__path__, f"{checks.__name__}."):
    import_module(_module.name)


def review_templates(graph: Graph, rpm: float | None = None) -> list[Finding]:
    """The findings, in template order. `rpm` stands in for the declared traffic."""
    context = Context(graph, rpm)
    findings: list[Finding] = []
    for stack in graph.stacks:
        findings += [Finding.of(unchecked(why), id, stack.file, stack=stack.name) for id, why in stack.unread.items()]
        findings += stack_findings(context, stack)
        for resource in stack.resources.values():
            findings += resource_findings(context, resource)
    return findings
