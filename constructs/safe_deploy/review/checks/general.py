"""Faults that any resource can have, and names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import ANY_TYPE, check
from safe_deploy.template import apis, references
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.identity import NAMING
from safe_deploy.template.stack import ANY_ACCOUNT, ANY_REGION, Resource
from safe_deploy.template.values import is_unknown

_NAMED = ("CloudWatch::Alarm", "CloudWatch::CompositeAlarm", "ApplicationSignals::ServiceLevelObjective")


@check(ANY_TYPE)
def token_arithmetic(context: Context, resource: Resource) -> Faults:
    """The CDK hides a deploy-time number in a huge float, which arithmetic turns into a plain one."""
    for number in _huge_numbers(resource.definition.get("Properties")):
        yield rules.TOKEN_ARITHMETIC.fault(
            f"It holds the number {number:.2g}, which is what arithmetic on a deploy-time value leaves behind."
        )


def _huge_numbers(value: Any) -> Iterator[float]:
    if isinstance(value, float) and abs(value) > 1e150:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _huge_numbers(each)


@check("ApplicationSignals::ServiceLevelObjective", "CloudWatch::Alarm", "CloudWatch::CompositeAlarm")
def physical_name(context: Context, resource: Resource) -> Faults:
    """The name of an alarm or SLO is unique in its account and Region, and of limited length."""
    key = NAMING[resource.type].name_property
    written = (resource.definition.get("Properties") or {}).get(key)
    longest = 128 if key == "Name" else 255
    if (
        set(references.names_in(written, resource.stack)) <= {"AWS::StackName"}
        and not is_unknown(resource.name)
        and written
        and len(resource.name) > longest
    ):
        yield rules.NAME_TOO_LONG.fault(
            f"The deploy will fail: its name has {len(resource.name)} characters, and the limit is {longest}."
        )
    twins = _by_name(context.graph).get(_name_key(resource, key, resource.name), [])
    if resource in twins[1:]:
        yield rules.NAME_COLLIDES.fault(
            f"{twins[0].title} in {twins[0].stack.name} has the same name, so the second deploy will fail or "
            "overwrite it."
        )
    elif written == resource.id and len(twins) == 1:
        yield rules.NAME_COLLIDES.fault(
            "It has the CDK's default name, which a second copy of this stack would share.", severity="warning"
        )


@check("ApiGateway::RestApi")
def unique_api_name(context: Context, api: Resource) -> Faults:
    """CloudWatch knows a REST API by its name alone."""
    twins = _by_name(context.graph).get(_name_key(api, *apis.key_dimension(api)), [])
    if api in twins[1:]:
        yield rules.NAME_COLLIDES.fault(
            f"{twins[0].title} in {twins[0].stack.name} has the same name, so their metrics will be mixed.",
            severity="warning",
        )


def _name_key(resource: Resource, kind: str, name: str) -> tuple[str, ...]:
    stack = resource.stack
    # Stacks with no fixed environment share one only if they are deployed together, as those of one stage are.
    together = str(Path(stack.file).parent) if ANY_ACCOUNT in stack.account or ANY_REGION in stack.region else ""
    return stack.account, stack.region, together, kind, name


@once_per_graph
def _by_name(graph: Graph) -> dict[tuple[str, ...], list[Resource]]:
    def key(resource: Resource) -> list[tuple[str, ...]]:
        kind, name = (
            apis.key_dimension(resource)
            if resource.type.endswith(apis.REST)
            else (NAMING[resource.type].name_property, resource.name)
        )
        return [] if resource.is_conditional or is_unknown(name) else [_name_key(resource, kind, name)]

    return index(graph.of_type(*_NAMED, apis.REST), key)
