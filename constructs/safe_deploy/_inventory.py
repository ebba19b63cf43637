"""Checks that need the whole app, run at synth on one shared walk of its tree."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

import aws_cdk as cdk
import jsii
from constructs import Construct, IValidation

from safe_deploy._cdk import logical_id, singleton

R = TypeVar("R", bound=cdk.CfnResource)


class Inventory:
    """The CloudFormation resources under a scope, with indexes that are built on first use."""

    def __init__(self, scope: Construct) -> None:
        self._resources = [node for node in scope.node.find_all() if isinstance(node, cdk.CfnResource)]
        self._index = cache(self._build_index)

    def where(self, kind: type[R], attribute: str, *values: str) -> list[R]:
        """The resources of `kind` whose `attribute` is one of `values`. A token matches only itself."""
        index = self._index(kind, attribute)
        return [resource for value in dict.fromkeys(values) for resource in index.get(value, [])]

    def of_type(self, *types: str) -> list[cdk.CfnResource]:
        """The resources of these CloudFormation types."""
        return self.where(cdk.CfnResource, "cfn_resource_type", *types)

    def named(self, kind: type[R], id: str) -> list[R]:
        """The resources of `kind` with this logical id, in any stack."""
        return self.where(kind, "logical_id", id)

    def _build_index(self, kind: type[cdk.CfnResource], attribute: str) -> dict[object, list[Any]]:
        index = defaultdict(list)
        for resource in self._resources:
            if isinstance(resource, kind):
                index[logical_id(resource) if attribute == "logical_id" else getattr(resource, attribute)].append(
                    resource
                )
        return index


Check = Callable[[Inventory], Iterable[str]]
"""Yields the errors that must stop the synth."""


@jsii.implements(IValidation)
class _Checks(Construct):
    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        self.checks: list[Check] = []
        self.stage = scope
        self.early: Inventory | None = None
        self.node.add_validation(self)

    def validate(self) -> list[str]:
        inventory = Inventory(self.stage)
        return [error for check in self.checks for error in check(inventory)]


def _checks_of(scope: Construct) -> _Checks:
    return singleton(cdk.Stage.of(scope) or cdk.Stack.of(scope), "SafeDeployChecks", _Checks)


def check_at_synth(scope: Construct, check: Check) -> None:
    """Run `check` on the finished app."""
    _checks_of(scope).checks.append(check)


def find_early(scope: Construct, kind: type[R], id: str) -> list[R]:
    """`Inventory.named`, for use while the app may still grow."""
    checks = _checks_of(scope)
    if checks.early is None or not checks.early.named(kind, id):
        checks.early = Inventory(checks.stage)
    return checks.early.named(kind, id)
