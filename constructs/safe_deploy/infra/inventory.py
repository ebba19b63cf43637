"""Checks that need the whole app, run at synth on one shared walk of its tree."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

import aws_cdk as cdk
import jsii
from constructs import Construct, IValidation

from safe_deploy.infra.adapters import identity, logical_id, node_of, remembered, stack_of, stage_of

R = TypeVar("R", bound=cdk.CfnResource)


class Inventory:
    """The CloudFormation resources under a scope, with indexes that are built on first use."""

    def __init__(self, scope: Construct) -> None:
        self._by_class: dict[type, list[Any]] = defaultdict(list)
        for construct in node_of(scope).find_all():
            self._by_class[type(construct)].append(construct)
        self._index = cache(self._build_index)

    def where(self, kind: type[R], attribute: str, *values: str) -> list[R]:
        """The resources of `kind` whose `attribute` is one of `values`. A token matches only itself."""
        index = self._index(kind, attribute)
        return [resource for value in dict.fromkeys(values) for resource in index.get(value, [])]

    def in_stack(self, stack: cdk.Stack, *kinds: type[R]) -> list[R]:
        """The resources of these kinds in one stack."""
        return [resource for kind in kinds for resource in self.where(kind, "stack", identity(stack))]

    def named(self, kind: type[R], id: str, near: cdk.Stack) -> list[R]:
        """The resource of `kind` with this logical id in the stack `near`, or else those in any other."""
        return self.where(kind, "id in stack", f"{id} {identity(near)}") or self.where(kind, "id", id)

    def _build_index(self, kind: type[cdk.CfnResource], attribute: str) -> dict[object, list[Any]]:
        key = _DERIVED_KEYS.get(attribute, attrgetter(attribute))
        index = defaultdict(list)
        for resources in [each for cls, each in self._by_class.items() if issubclass(cls, kind)]:
            for resource in resources:
                index[key(resource)].append(resource)
        return index


_DERIVED_KEYS: dict[str, Callable[[Any], object]] = {
    "stack": lambda resource: identity(stack_of(resource)),
    "id": logical_id,
    "id in stack": lambda resource: f"{logical_id(resource)} {identity(stack_of(resource))}",
}

Check = Callable[[Inventory], Iterable[str]]
"""Yields the errors that must stop the synth."""


@jsii.implements(IValidation)
class _Checks(Construct):
    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        self.checks: list[Check] = []
        self.stage = scope
        self.node.add_validation(self)

    def validate(self) -> list[str]:
        inventory = Inventory(self.stage)
        return [error for check in self.checks for error in check(inventory)]


@remembered
def _checks_of(stage: cdk.Stage) -> _Checks:
    return _Checks(stage, "SafeDeployChecks")


def check_at_synth(scope: Construct, check: Check) -> None:
    """Run `check` on the finished app."""
    _checks_of(stage_of(stack_of(scope))).checks.append(check)
