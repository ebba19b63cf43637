"""The resources of every stack that was read, and the ways to look them up."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, TypeVar

from safe_deploy.template.identity import name_in
from safe_deploy.template.stack import Resource, Stack
from safe_deploy.template.values import UnresolvedError

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Graph:
    """Stacks whose exports and outputs lead into each other."""

    def __init__(self, stacks: Iterable[Stack]) -> None:
        self.stacks = list(stacks)
        self.cache: dict[object, Any] = {}
        self._by_type: dict[str, list[Resource]] = defaultdict(list)
        for stack in self.stacks:
            for resource in stack.resources.values():
                self._by_type[resource.type].append(resource)
        exports = {
            (stack.region, stack.account, str(stack.resolve(output["Export"].get("Name")))): (stack, name)
            for stack in self.stacks
            for name, output in stack.section("Outputs").items()
            if isinstance(output, dict) and isinstance(output.get("Export"), dict)
        }
        by_name = {(stack.region, stack.account, stack.name): stack for stack in self.stacks}

        def imports(stack: Stack, name: str) -> Any:
            found = exports.get((stack.region, stack.account, name))
            return found and found[0].output(found[1])

        def outputs_of(stack: Stack, name: str, output: str) -> Any:
            found = by_name.get((stack.region, stack.account, name))
            return found and found.output(output)

        for stack in self.stacks:
            stack.imports, stack.outputs_of = imports, outputs_of

    def of_type(self, *kinds: str) -> list[Resource]:
        """The resources of these types, each written without "AWS::"."""
        return [resource for kind in kinds for resource in self._by_type.get(f"AWS::{kind}", [])]

    def find(self, kind: str, reference: str, near: Resource) -> Resource | None:
        """The resource that a name, ARN or URL refers to, if it was read. One in `near`'s own stack is preferred."""
        key = ("names", kind)
        if key not in self.cache:
            self.cache[key] = index(self.of_type(kind), lambda each: [(each.stack, each.name), _place(each, each.name)])
        name = name_in(f"AWS::{kind}", reference)
        account = reference.split(":")[4] if reference.startswith("arn:") and reference.count(":") >= 5 else ""
        if account.isdigit() and near.stack.account.isdigit() and account != near.stack.account:
            return None
        found: list[Resource] = self.cache[key].get((near.stack, name)) or self.cache[key].get(_place(near, name), [])
        return found[0] if found else None

    def referrers(self, kind: str, key: str, target: Resource) -> list[Resource]:
        """The resources of `kind` whose property `key` refers to `target`, alone or in a list."""
        target_kind = target.type.removeprefix("AWS::")
        entry = ("referrers", kind, key, target_kind)
        if entry not in self.cache:
            self.cache[entry] = index(
                self.of_type(kind), lambda each: [self.find(target_kind, item.symbol, each) for item in each[key]]
            )
        return list(self.cache[entry].get(target, []))


def _place(resource: Resource, name: str) -> tuple[str, str, str]:
    return resource.stack.region, resource.stack.account, name


def index(items: Iterable[T], keys: Callable[[T], Iterable[K]]) -> dict[K, list[T]]:
    """Group `items` under each of their keys. One whose keys cannot be resolved is under none."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        try:
            found = dict.fromkeys(keys(item))
        except UnresolvedError:
            continue
        for key in found:
            groups[key].append(item)
    return dict(groups)


def once_per_graph(build: Callable[[Graph], T]) -> Callable[[Graph], T]:
    """Remember `build`'s result with the graph, which keeps every lookup linear."""

    @wraps(build)
    def cached(graph: Graph) -> T:
        if build not in graph.cache:
            graph.cache[build] = build(graph)
        return graph.cache[build]  # type: ignore[no-any-return]

    return cached
