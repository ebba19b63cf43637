"""Small adapters between the CDK and this library."""

from collections.abc import Callable
from typing import Any, TypeVar

import aws_cdk as cdk
import jsii
from constructs import Construct, IConstruct

from safe_deploy import options

C = TypeVar("C", bound=Construct)


def seconds(option: str, value: cdk.Duration, low: float, high: float) -> float:
    """Convert a `Duration` option. Durations do not compare, and their own conversions raise on fractions."""
    options.instance(option, value, cdk.Duration, "pass an aws_cdk.Duration, such as Duration.seconds(30).")
    if value.is_unresolved():
        raise options.OptionError(option, "${Token[]}", "other settings are calculated from it. Pass a fixed Duration.")
    amount = value.to_milliseconds(integral=False) / 1000
    if not low <= amount <= high:
        raise options.OptionError(option, f"{amount:g} s", f"pass a Duration from {low:g} s to {high:g} s.")
    return amount


def resource_of(construct: IConstruct, kind: type[C]) -> C:
    """The CloudFormation resource of a construct that the app defines."""
    resource = construct.node.default_child
    if not isinstance(resource, kind):
        raise TypeError(f"{construct.node.path} has no {kind.__name__}")
    return resource


def same(a: Any, b: Any) -> bool:
    """Whether two constructs are one. `is` will not do: each time Node returns one, it is a new Python object."""
    return bool(a.node.path == b.node.path)


def logical_id(resource: cdk.CfnElement) -> str:
    """The resource's logical id as it stands now."""
    return str(resource.stack.resolve(resource.logical_id))


def properties(resource: cdk.CfnResource) -> dict[str, Any]:
    """The resource's resolved properties, under camelCase names."""
    return dict(resource.stack.resolve(resource._cfn_properties) or {})


def singleton(scope: Construct, id: str, create: Callable[[Construct, str], C]) -> C:
    """The child of `scope` named `id`, created on first use."""
    existing: Any = scope.node.try_find_child(id)
    return existing or create(scope, id)


def declare_traffic(resource: cdk.CfnResource, expected_rpm: float | None) -> None:
    """Record the expected traffic in the template, for the tools that read it."""
    if expected_rpm is not None:
        resource.add_metadata("SafeDeploy", {"ExpectedRpm": expected_rpm})


def acknowledge(resource: IConstruct, reasons: dict[str, str]) -> None:
    """Acknowledge cdk-nag findings by exact id. Pass the resource itself, since children inherit them."""
    cdk.Validations.of(resource).acknowledge(*(cdk.Acknowledgment(id=id, reason=why) for id, why in reasons.items()))


def warn(construct: IConstruct, id: str, message: str) -> None:
    """Add a warning that the user can acknowledge as `safe-deploy:<id>`."""
    cdk.Annotations.of(construct).add_warning_v2(f"safe-deploy:{id}", message)


@jsii.implements(cdk.IAspect)
class _Once:
    def __init__(self, action: Callable[[], None]) -> None:
        self._pending = [action]

    def visit(self, node: IConstruct) -> None:
        while self._pending:
            self._pending.pop()()


def before_synth(resource: cdk.CfnResource, action: Callable[[], None]) -> None:
    """Run `action` once the user has finished changing the construct that `resource` belongs to."""
    cdk.Aspects.of(resource).add(_Once(action), priority=cdk.AspectPriority.MUTATING)
