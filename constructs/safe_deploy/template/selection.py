"""Choose some of the stacks that were read."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from safe_deploy.template.graph import Graph
from safe_deploy.template.stack import Stack
from safe_deploy.template.values import TemplateError


def selected(graph: Graph | list[Graph], patterns: Iterable[str]) -> list[Stack]:
    """The stacks that any pattern names, or all of them if there is none. A nested stack goes with its root.

    A pattern is a stack's name or path, or the path of a stage, and may hold globs.
    """
    stacks = graph.stacks if isinstance(graph, Graph) else [stack for each in graph for stack in each.stacks]
    roots = [stack for stack in stacks if stack.root is stack]
    chosen: set[Stack] = set()
    for pattern in patterns:
        matches = {root for root in roots if any(_matches(name, pattern.strip("/")) for name in _names(root))}
        if not matches:
            choices = sorted({name for root in roots for name in _names(root)})
            raise TemplateError(f"no stack or stage matches {pattern!r}. Choose from: {', '.join(choices) or 'none'}.")
        chosen |= matches
    return [stack for stack in stacks if not chosen or stack.root in chosen]


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _names(stack: Stack) -> list[str]:
    """Its name, its construct path, and the path of each scope above it."""
    parts = stack.path.split("/") if stack.path else []
    return [stack.name, *("/".join(parts[:length]) for length in range(1, len(parts) + 1))]
