"""Mistakes around a release that deploy cleanly and defeat it, or that fail only at deploy."""

import json
import re
from collections.abc import Iterator
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch, aws_lambda as lambda_, aws_scheduler as scheduler, aws_sqs as sqs
from constructs import IConstruct

from safe_deploy.infra.adapters import (
    is_acknowledged,
    logical_id,
    properties,
    references,
    remembered,
    resource_of,
    same,
    stack_of,
)
from safe_deploy.infra.final import Written
from safe_deploy.infra.inventory import Inventory
from safe_deploy.model.rollout import Rollout
from safe_deploy.model.sources import ALIAS

BYPASS_RULE = "SafeDeploy::trigger-bypasses-canary"
UNWATCHED_RULE = "SafeDeploy::returned-failures-unwatched"


@remembered
def _bare(function: lambda_.Function) -> tuple[str, ...]:
    resource = resource_of(function, lambda_.CfnFunction)
    return function.function_arn, function.function_name, resource.ref, resource.attr_arn


def bypasses(inventory: Inventory, function: lambda_.Function) -> Iterator[str]:
    """Triggers that get new code at once: on the bare function, its newest version or another alias that follows it."""
    bare, version = _bare(function), function.current_version
    followers = [
        alias.node.scope
        for alias in inventory.where(lambda_.CfnAlias, "function_name", *bare)
        if alias.name != ALIAS and alias.function_version in (version.version, "$LATEST")
    ]
    targets = [function, version, *(each for each in followers if isinstance(each, lambda_.Alias))]
    found = [(trigger, target) for target in targets for trigger in _triggers(inventory, function, target)]
    if found and not is_acknowledged(function, BYPASS_RULE):
        yield (
            f"{found[0][0].node.path} calls {found[0][1].node.path} directly, so it gets new code at once, with no "
            f"canary. Point it at the release's alias, or acknowledge {BYPASS_RULE} on the function."
        )


def _triggers(inventory: Inventory, function: lambda_.Function, target: lambda_.IFunction) -> list[cdk.CfnResource]:
    """What calls `target`, which is `function` or one of its versions or aliases."""
    is_bare = isinstance(target, lambda_.Function)
    names = (
        [*_bare(function), f"{function.function_arn}:$LATEST"]
        if is_bare
        else [target.function_arn, target.function_name]
    )
    qualifier = target.alias_name if isinstance(target, lambda_.Alias) else None if is_bare else ""
    urls = inventory.where(lambda_.CfnUrl, "target_function_arn", *_bare(function))
    # A schedule calls through a role, so no permission gives it away.
    schedules = inventory.in_stack(stack_of(function), scheduler.CfnSchedule)
    return [
        *inventory.where(lambda_.CfnPermission, "function_name", *names),
        *inventory.where(lambda_.CfnEventSourceMapping, "function_name", *names),
        *(url for url in urls if url.qualifier == qualifier),
        *(
            each
            for each in schedules
            if properties(each)["target"]["arn"] == function.stack.resolve(target.function_arn)
        ),
    ]


def misplaced(inventory: Inventory, function: lambda_.Function, alias: lambda_.Alias) -> Iterator[str]:
    """Async settings on the bare function or its version, and a second alias named `live`."""
    configs = inventory.where(lambda_.CfnEventInvokeConfig, "function_name", *_bare(function))
    if configs and all(each.qualifier in ("$LATEST", function.current_version.version) for each in configs):
        yield (
            f"The retry and destination settings of {function.node.path} apply to $LATEST or to one version, not to "
            "the alias that gets the calls. Move them to configure_async_invoke on the release's alias."
        )
    for other in inventory.where(lambda_.CfnAlias, "function_name", *_bare(function)):
        if other.name == ALIAS and not same(other.node.scope, alias):
            yield (
                f'{other.node.path} is a second alias named "{ALIAS}" on {function.node.path}. '
                "Create it first and pass it as alias=, or use the release's."
            )


def unseen_failures(
    inventory: Inventory, function: lambda_.Function, alias: lambda_.Alias, watched: bool
) -> Iterator[str]:
    """Triggers on the alias whose returned failures would be deleted, or would never roll a release back."""
    for trigger in _triggers(inventory, function, alias):
        remedy = None
        if isinstance(trigger, lambda_.CfnEventSourceMapping) and _reads_a_queue(inventory, trigger):
            remedy = "release.watch_queue(queue)"
            if not trigger.function_response_types:
                yield (
                    f"{trigger.node.path} would delete the records that the handler returns as failed. "
                    "Pass report_batch_item_failures=True."
                )
        elif isinstance(trigger, lambda_.CfnUrl):
            remedy = "release.watch(Sli.function_url(release.alias))"
        elif isinstance(trigger, lambda_.CfnPermission) and re.match(
            "apigateway|elasticloadbalancing", trigger.principal
        ):
            remedy = "release.watch(Sli.rest_api(api)), or the like for an HTTP API or load balancer"
        if remedy and not watched and not is_acknowledged(function, UNWATCHED_RULE):
            yield (
                f"{function.node.path} has no wrapper, so the failures that it returns to {trigger.node.path} would "
                f"never roll it back. Call {remedy}, or acknowledge {UNWATCHED_RULE} on the function."
            )
            return


def unjudged_executions(function: lambda_.Function, written: Written) -> Iterator[str]:
    """A durable function reports a failed execution as a call that went well."""
    if "DurableConfig" in written.properties and not is_acknowledged(function, UNWATCHED_RULE):
        yield (
            f"{function.node.path} is a durable function, whose failed executions would never roll it back. Pass "
            f"alarms= with an alarm on them, and acknowledge {UNWATCHED_RULE} on the function."
        )


def longer_timeout(planned: float, written: Written) -> Iterator[str]:
    """The rollout, the alarms' windows and a queue's visibility were all worked out from the timeout."""
    timeout = written.properties.get("Timeout", 3)
    if not (str(timeout).isdecimal() and int(timeout) <= planned):
        yield (
            f"The function's timeout became {timeout} s after its release was planned for {planned:g} s, so hung "
            "calls would be missed and messages worked on twice. Pass the timeout to the function's constructor."
        )


def _reads_a_queue(inventory: Inventory, mapping: lambda_.CfnEventSourceMapping) -> bool:
    if "SqsEventSource" in mapping.node.path:
        return True
    source = mapping.stack.resolve(mapping.event_source_arn)
    return ":sqs:" in str(source) or any(
        inventory.named(sqs.CfnQueue, id, stack_of(mapping)) for id in references(source)
    )


def cycle(inventory: Inventory, start: IConstruct, alias: lambda_.Alias) -> Iterator[str]:
    """Something that the alias waits for, and that waits for the alias. CDK misses cycles through an UpdatePolicy."""
    goal = resource_of(alias, lambda_.CfnAlias)
    first = start if isinstance(start, cdk.CfnResource) else start.node.default_child
    routes = [[first]] if isinstance(first, cdk.CfnResource) and same(first.stack, goal.stack) else []
    seen = set()
    while routes:
        route = routes.pop(0)
        if same(route[-1], goal):
            yield (
                f"{start.node.path} must be deployed before the alias moves, but it refers to the alias: "
                f"{' -> '.join(each.node.path for each in route)}. Build the value from the function's name and the "
                f"literal alias and stage names; release.metric() and api.url do so."
            )
            return
        for needed in _needs(inventory, route[-1]):
            if needed.node.path not in seen:
                seen.add(needed.node.path)
                routes.append([*route, needed])


def _needs(inventory: Inventory, resource: cdk.CfnResource) -> Iterator[cdk.CfnResource]:
    referred = [
        each
        for id in references(properties(resource))
        for each in inventory.named(cdk.CfnResource, id, stack_of(resource))
    ]
    for needed in [*referred, *resource.obtain_dependencies()]:
        if isinstance(needed, cdk.CfnResource) and same(needed.stack, resource.stack):
            yield needed


def blind_alarm(alarm: IConstruct, function: lambda_.Function, rollout: Rollout) -> Iterator[str]:
    """A user's rollback alarm that can never fire during the rollout."""
    resource = alarm if isinstance(alarm, cloudwatch.CfnAlarm) else alarm.node.default_child
    if not isinstance(resource, cloudwatch.CfnAlarm):
        return
    props = properties(resource)
    stats = [query["metricStat"] for query in props.get("metrics", []) if "metricStat" in query]
    stats = stats or [{"metric": props, "period": props.get("period")}]
    period, points = stats[0]["period"], props.get("datapointsToAlarm", props.get("evaluationPeriods"))
    if isinstance(period, int) and isinstance(points, int) and (points - 1) * period + 120 > rollout.minutes * 60:
        yield (
            f"{alarm.node.path} needs {points} periods of {period} s to fire, and the rollout ({rollout}) is over by "
            "then. "
            "Use fewer or shorter periods, or a longer rollout."
        )
    if any(_names_a_version(stat["metric"], function) for stat in stats):
        yield (
            f"{alarm.node.path} reads a Lambda metric whose FunctionName is not a plain name, so it never gets data. "
            "Use release.metric()."
        )


def _names_a_version(metric: dict[str, Any], function: lambda_.Function) -> bool:
    """Whether FunctionName is qualified or an ARN, as `version.metric_errors()` makes it."""
    own_arn = {"Fn::GetAtt": [logical_id(resource_of(function, lambda_.CfnFunction)), "Arn"]}
    names = [each["value"] for each in metric.get("dimensions", []) if each["name"] == "FunctionName"]
    return metric.get("namespace") == "AWS/Lambda" and any(
        name == own_arn or '":"' in json.dumps(name) for name in names
    )
