"""Small adapters between the CDK and this library."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar

import aws_cdk as cdk
import jsii
from constructs import Construct, IConstruct, Node

from safe_deploy.model import options

T = TypeVar("T")
C = TypeVar("C", bound=Construct)

REGION, STACK_NAME = cdk.Aws.REGION, cdk.Aws.STACK_NAME


def seconds(option: str, value: cdk.Duration, low: float, high: float) -> float:
    """Convert a `Duration` option. Durations do not compare, and their own conversions raise on fractions."""
    options.instance(option, value, cdk.Duration, "pass an aws_cdk.Duration, such as Duration.seconds(30).")
    if value.is_unresolved():
        raise options.OptionError(option, "${Token[]}", "other settings are calculated from it. Pass a fixed Duration.")
    amount = value.to_milliseconds(integral=False) / 1000
    if not low <= amount <= high:
        raise options.OptionError(option, f"{amount:g} s", f"pass a Duration from {low:g} s to {high:g} s.")
    return amount


def identity(construct: Any) -> str:
    """What tells constructs apart. `is` will not do: each time Node returns one, it is a new Python object."""
    return str(construct.__jsii_ref__.ref)


def same(a: Any, b: Any) -> bool:
    """Whether two constructs are one."""
    return identity(a) == identity(b)


def remembered(read: Callable[[Any], T]) -> Callable[[Any], T]:
    """Cache a fact that never changes about a construct. Calls to Node are most of what a synth costs."""
    known: dict[str, T] = {}

    @wraps(read)
    def cached(construct: Any) -> T:
        if (key := identity(construct)) not in known:
            known[key] = read(construct)
        return known[key]

    return cached


@remembered
def node_of(construct: IConstruct) -> Node:
    """`construct.node`."""
    return construct.node


@remembered
def stack_of(construct: IConstruct) -> cdk.Stack:
    """The stack that `construct` is in."""
    return cdk.Stack.of(construct)


@remembered
def stage_of(stack: cdk.Stack) -> cdk.Stage:
    """The stage or app that `stack` is in."""
    stage = cdk.Stage.of(stack)
    if stage is None:
        raise ValueError(f"{stack.node.path} must be inside an aws_cdk.App")
    return stage


@remembered
def _default_child(construct: IConstruct) -> IConstruct | None:
    return node_of(construct).default_child


def resource_of(construct: IConstruct, kind: type[C]) -> C:
    """The CloudFormation resource of a construct that the app defines."""
    resource = _default_child(construct)
    if not isinstance(resource, kind):
        raise TypeError(f"{construct.node.path} has no {kind.__name__}")
    return resource


def logical_id(resource: cdk.CfnElement) -> str:
    """The resource's logical id as it stands now."""
    return str(stack_of(resource).resolve(resource.logical_id))


def properties(resource: cdk.CfnResource) -> dict[str, Any]:
    """The resource's resolved properties, under camelCase names."""
    return dict(stack_of(resource).resolve(resource._cfn_properties) or {})


def references(value: object) -> Iterator[str]:
    """The logical ids that a resolved value refers to."""
    if isinstance(value, list):
        for each in value:
            yield from references(each)
    elif isinstance(value, dict):
        if "Ref" in value:
            yield value["Ref"]
        elif "Fn::GetAtt" in value:
            yield value["Fn::GetAtt"][0]
        else:
            yield from references(list(value.values()))


def singleton(scope: Construct, id: str, create: Callable[[Construct, str], C]) -> C:
    """The child of `scope` named `id`, created on first use."""
    existing: Any = node_of(scope).try_find_child(id)
    return existing or create(scope, id)


def declare_traffic(resource: cdk.CfnResource, expected_rpm: float | None) -> None:
    """Record the expected traffic in the template, for the tools that read it."""
    if expected_rpm is not None:
        resource.add_metadata("SafeDeploy", {"ExpectedRpm": expected_rpm})


def acknowledge(resource: IConstruct, reasons: dict[str, str]) -> None:
    """Acknowledge cdk-nag findings by exact id. Pass the resource itself, since children inherit them."""
    cdk.Validations.of(resource).acknowledge(*(cdk.Acknowledgment(id=id, reason=why) for id, why in reasons.items()))


def is_acknowledged(construct: IConstruct, rule: str) -> bool:
    """Whether the user has acknowledged `rule` on `construct`, or on anything that holds it."""
    key = cdk.Validations.ACKNOWLEDGED_RULES_METADATA_KEY
    return any(
        entry.type == key and rule in entry.data for scope in construct.node.scopes for entry in scope.node.metadata
    )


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
