"""What CodeDeploy, its hooks, ECS and AppConfig need in order to release, and to roll back."""

from collections.abc import Iterator
from functools import partial

from safe_deploy.template import access, announcements, arns, execution, hooks
from safe_deploy.template.functions import AliasRelease, releases
from safe_deploy.template.graph import Graph
from safe_deploy.template.needs import Need
from safe_deploy.template.roles import role_allows
from safe_deploy.template.stack import Resource

_FAILS = "Every release will fail"
_REPORT = "codedeploy:PutLifecycleEventHookExecutionStatus"


def of_alias(graph: Graph, alias: Resource) -> Iterator[Need]:
    """An alias that CodeDeploy moves."""
    release = releases(graph).get(alias)
    if release is None:
        return
    yield Need("explained", "Every release will be refused", partial(hooks.why_all_are_refused, release))
    for when in hooks.MOMENTS:
        if (hook := release.hook(when)) and hook["Role"]:
            yield from _of_hook(release, hook, when)
    if release.group["ServiceRoleArn"]:
        yield from _of_codedeploy(release)


def _of_codedeploy(release: AliasRelease) -> Iterator[Need]:
    graph, group = release.graph, release.group
    role = group["ServiceRoleArn"].symbol

    def need(outcome: str, actions: list[str], on: tuple[str, ...]) -> Need:
        return Need("release", outcome, partial(access.why_role_may_not, graph, role, actions, group, on))

    yield Need("trust", _FAILS, partial(access.why_not_assumed, graph, role, "codedeploy", group))
    yield need(_FAILS, ["lambda:GetAlias", "lambda:UpdateAlias"], (release.alias.arn(), release.function.arn()))
    for when in hooks.MOMENTS:
        if name := release.policy[f"{when}AllowTrafficHook"].symbol:
            yield need(_FAILS, ["lambda:InvokeFunction"], (arns.function_arn(name, group),))
    if names := list(release.alarms):
        is_ignored = group["AlarmConfiguration"]["IgnorePollAlarmFailure"].flag()
        on = tuple(arns.arn_near(group, "cloudwatch", f"alarm:{name}") for name in names)
        yield need("No alarm can stop a release" if is_ignored else _FAILS, ["cloudwatch:DescribeAlarms"], on)


def _of_hook(release: AliasRelease, hook: Resource, when: hooks.Moment) -> Iterator[Need]:
    graph, role = release.graph, hook["Role"].symbol
    why_not = partial(access.why_role_may_not, graph, role)

    def why_not_for_this_group() -> str | None:
        return why_not([_REPORT], hook, hooks.group_arn(release)) if role_allows(graph, role, _REPORT, hook) else None

    yield Need("explained", "Every release will hang", partial(why_not, [_REPORT], hook))
    yield Need("release", "Every release will hang for an hour", why_not_for_this_group)
    for function in hooks.called_by(release, when):
        yield Need("release", _FAILS, partial(why_not, ["lambda:InvokeFunction"], hook, function))
    if when == "Before" and (freeze := hooks.checks(release).freeze):
        stuck = "its hook may not read the SLO's budget"
        yield Need("explained", _FAILS, lambda: stuck if announcements.freeze_is_stuck(release) else None)
        if freeze.topic:
            question = partial(_why_freeze_is_unheard, release, hook, freeze.topic)
            yield Need("release", "Nobody will hear that a freeze refused a release", question)


def _why_freeze_is_unheard(release: AliasRelease, hook: Resource, topic: str) -> str | None:
    """CodeDeploy shares the hook's role, and what also keeps its own notices back is reported with those."""
    reason = access.why_role_may_not_send(release.graph, hook["Role"].symbol, topic, hook)
    return None if reason in [each for _, each in announcements.stop_notices(release)] else reason


def of_service(graph: Graph, service: Resource) -> Iterator[Need]:
    """An ECS service, with its tasks."""
    for balancer in service["LoadBalancers"]:
        if role := balancer["AdvancedConfiguration"]["RoleArn"].symbol:
            yield Need("trust", _FAILS, partial(access.why_not_assumed, graph, role, "ecs", service))
            rule = balancer["AdvancedConfiguration"]["ProductionListenerRule"].symbol
            if graph.find("ElasticLoadBalancingV2::ListenerRule", rule, service):
                actions = ["elasticloadbalancing:ModifyRule", "elasticloadbalancing:RegisterTargets"]
                yield Need("release", _FAILS, partial(access.why_role_may_not, graph, role, actions, service))
    if task := graph.find("ECS::TaskDefinition", service["TaskDefinition"].symbol, service):
        yield from execution.of_task(graph, task)


def of_environment(graph: Graph, environment: Resource) -> Iterator[Need]:
    """An AppConfig environment with monitors."""
    outcome = "No alarm can roll a change back"
    for monitor in environment["Monitors"]:
        if role := monitor["AlarmRoleArn"].symbol:
            reading = ["cloudwatch:DescribeAlarms"]
            question = partial(access.why_role_may_not, graph, role, reading, environment, monitor["AlarmArn"].symbol)
            yield Need("trust", outcome, partial(access.why_not_assumed, graph, role, "appconfig", environment))
            yield Need("release", outcome, question)
