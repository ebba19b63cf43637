"""What refers to what, read from the templates before anything is resolved."""

import re
from collections.abc import Iterator
from typing import Any

from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.stack import Resource, Stack


def names_in(value: Any, stack: Stack) -> Iterator[str]:
    """The logical ids and parameters that `value` is sure to refer to."""
    if isinstance(value, list):
        for each in value:
            yield from names_in(each, stack)
    elif isinstance(value, dict):
        match value:
            case {"Ref": str(name)} | {"Fn::GetAtt": [str(name), *_]}:
                yield name
            case {"Fn::GetAtt": str(dotted)}:
                yield dotted.partition(".")[0]
            case {"Fn::If": [str(condition), if_true, if_false]}:
                yield from names_in({True: if_true, False: if_false, None: None}[stack.condition(condition)], stack)
            case {"Fn::Sub": str(text)}:
                yield from re.findall(r"\$\{\s*([\w:]+)", text)
            case {"Fn::Sub": [str(text), dict(variables)]}:
                yield from (name for name in names_in({"Fn::Sub": text}, stack) if name not in variables)
                yield from names_in(list(variables.values()), stack)
            case _:
                yield from names_in(list(value.values()), stack)


@once_per_graph
def needs(graph: Graph) -> dict[Resource, list[Resource]]:
    """For each resource, those that CloudFormation deploys before it."""
    found = {}
    for stack in graph.stacks:
        for resource in stack.resources.values():
            depends_on = resource.definition.get("DependsOn", [])
            names = [*names_in([resource.definition.get(key) for key in ("Properties", "UpdatePolicy")], stack)]
            names += map(str, depends_on if isinstance(depends_on, list) else [depends_on])
            found[resource] = [stack.resources[name] for name in dict.fromkeys(names) if name in stack.resources]
    return found


@once_per_graph
def users(graph: Graph) -> dict[Resource, list[Resource]]:
    """For each resource, those that refer to it."""
    return index(needs(graph), needs(graph).__getitem__)


@once_per_graph
def exported(graph: Graph) -> set[Resource]:
    """The resources that a stack's outputs refer to."""
    return {
        stack.resources[name]
        for stack in graph.stacks
        for name in names_in(stack.section("Outputs"), stack)
        if name in stack.resources
    }
