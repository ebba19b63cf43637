"""Would a bad container release be rolled back?"""

from safe_deploy.review.checks._context import Context, Faults
from safe_deploy.review.findings import Fault
from safe_deploy.template.alarms import Alarm
from safe_deploy.template.rollouts import ContainerRelease
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

_TARGET_GROUP = "ElasticLoadBalancingV2::TargetGroup"


def _alarms(context: Context, service: Resource) -> list[Alarm]:
    found = ContainerRelease(context.graph, service).alarms
    if missing := [name for name, alarm in found.items() if alarm is None]:
        raise UnresolvedError(f"its rollback alarm {missing[0]} is not in the templates")
    return [alarm for alarm in found.values() if alarm]


def can_release(context: Context, service: Resource) -> Faults:
    """Under CodeDeploy, a stack update cannot change what runs."""
    if service["DeploymentController"]["Type"].text() == "CODE_DEPLOY" and "AWS::CodeDeploy::BlueGreen" not in str(
        service.stack.template.get("Hooks")
    ):
        yield Fault(
            "ecs-update-cannot-release",
            "warning",
            "Under the CODE_DEPLOY controller, a stack update with a new image releases nothing.",
            "Use ECS's own CANARY strategy, unless a pipeline starts each deployment.",
        )


def rolls_back(context: Context, service: Resource) -> Faults:
    """ECS rolls back only where it is told to."""
    if service["DeploymentController"]["Type"].text("ECS") != "ECS":
        return
    settings = service["DeploymentConfiguration"]
    alarms, canary = settings["Alarms"], settings["Strategy"].text() in ("CANARY", "LINEAR")
    if alarms["AlarmNames"] and alarms["Enable"].flag() and not alarms["Rollback"].flag():
        yield Fault(
            "no-automatic-rollback",
            "error",
            "An alarm fails the deployment, but does not roll it back.",
            "Set Alarms.Rollback to true.",
        )
    elif not (alarms["AlarmNames"] and alarms["Enable"].flag()) and not settings["LifecycleHooks"]:
        yield Fault(
            "no-rollback-alarms",
            "error" if canary else "warning",
            "Its deployments read no alarm, so a version that starts but fails requests gets all traffic.",
            "List alarms on its failures in DeploymentConfiguration.Alarms.",
        )


def watches_both_groups(context: Context, service: Resource) -> Faults:
    """The two target groups swap roles at each release."""
    for balancer in service["LoadBalancers"]:
        arns = (balancer["TargetGroupArn"], balancer["AdvancedConfiguration"]["AlternateTargetGroupArn"])
        groups = [context.graph.find(_TARGET_GROUP, arn.symbol, service) for arn in arns]
        read = {
            dict(metric.dimensions).get("TargetGroup")
            for alarm in _alarms(context, service)
            for metric in alarm.metrics
        }
        unread = [group for group in groups if group and group.name not in read]
        if all(groups) and len(unread) == 1:
            yield Fault(
                "ecs-alarm-on-one-group",
                "warning" if None in read else "error",
                f"No rollback alarm reads {unread[0].title}. The groups swap roles, so every second release is judged "
                "on the old version.",
                "Watch both target groups.",
            )


def quiet_between_deploys(context: Context, service: Resource) -> Faults:
    """If one alarm is firing when a deployment starts, ECS ignores them all."""
    for alarm in _alarms(context, service):
        if alarm.resource["AlarmActions"] or (not alarm.is_composite and alarm.missing == "breaching"):
            yield Fault(
                "rollback-alarm-fires-at-start",
                "warning",
                f"{alarm.resource.title} can be firing between deploys, and ECS then ignores every alarm for the "
                "whole deployment.",
                "Give deployments an alarm of their own, with missing data not breaching, that compares new tasks "
                "with old ones.",
            )
