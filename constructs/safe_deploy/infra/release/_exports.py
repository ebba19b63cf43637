"""Refuse an export of anything that changes with each release, since CloudFormation cannot change one in use."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from aws_cdk import aws_lambda as lambda_

from safe_deploy.infra.adapters import references, stack_of
from safe_deploy.infra.final import Written, check_as_written

_RULE = "version-exported"


def refuse_exports(version: lambda_.CfnVersion) -> None:
    """Check the version's stack, and each that it is nested in. The checks run in that order."""
    changing: list[str] = []  # the outputs, of the stack that was checked last

    def check(written: Written, changes: Callable[[Any], bool]) -> Iterator[str]:
        outputs = {name: each for name, each in written.template.get("Outputs", {}).items() if changes(each["Value"])}
        changing[:] = outputs
        for value in (each["Value"] for each in outputs.values() if "Export" in each):
            yield (
                f"The stack exports {json.dumps(value)}, which changes with each release. CloudFormation cannot change "
                "an export that is in use, so every release would fail. Give other stacks release.alias, and keep "
                "release.version, release.metric() and release.alarms in this one."
            )

    def in_own_stack(written: Written) -> Iterator[str]:
        return check(written, lambda value: _names_the_version(value, written))

    def in_parent(nested: Written) -> Iterator[str]:
        passed_up = [json.dumps([nested.id, f"Outputs.{name}"]) for name in changing]
        return check(nested, lambda value: any(each in json.dumps(value) for each in passed_up))

    check_as_written(version, _RULE, in_own_stack)
    stack = stack_of(version)
    while holder := stack.nested_stack_resource:
        check_as_written(holder, _RULE, in_parent)
        stack = stack_of(holder)


def _names_the_version(value: object, version: Written) -> bool:
    """Whether it refers to the version, or to an alarm that has the version's number in its name."""
    resources = version.template["Resources"]
    names = [resources.get(id, {}).get("Properties", {}).get("AlarmName") for id in references(value)]
    return version.id in references([value, *names])
