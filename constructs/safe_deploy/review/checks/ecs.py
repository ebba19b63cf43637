"""Would a bad container release be rolled back?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults, is_overridden
from safe_deploy.review.engine import check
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


@check("ECS::Service")
def can_release(context: Context, service: Resource) -> Faults:
    """Under CodeDeploy, a stack update cannot change what runs."""
    if service["DeploymentController"]["Type"].text() == "CODE_DEPLOY" and "AWS::CodeDeploy::BlueGreen" not in str(
        service.stack.template.get("Hooks")
    ):
        yield rules.ECS_UPDATE_CANNOT_RELEASE.fault(
            "Under the CODE_DEPLOY controller, a stack update with a new image releases nothing."
        )


@check("ECS::Service")
def rolls_back(context: Context, service: Resource) -> Faults:
    """ECS rolls back only where it is told to."""
    if service["DeploymentController"]["Type"].text("ECS") != "ECS" or is_overridden(service):
        return
    settings = service["DeploymentConfiguration"]
    alarms, canary = settings["Alarms"], settings["Strategy"].text() in ("CANARY", "LINEAR")
    if alarms["AlarmNames"] and alarms["Enable"].flag() and not alarms["Rollback"].flag():
        yield rules.NO_AUTOMATIC_ROLLBACK.fault(
            "An alarm fails the deployment, but does not roll it back.", fix="Set Alarms.Rollback to true."
        )
    elif not (alarms["AlarmNames"] and alarms["Enable"].flag()) and not settings["LifecycleHooks"]:
        yield rules.NO_ROLLBACK_ALARMS.fault(
            "Its deployments read no alarm, so a version that starts but fails requests gets all traffic.",
            severity="error" if canary else "warning",
            fix="List alarms on its failures in DeploymentConfiguration.Alarms.",
        )


@check("ECS::Service")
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
            yield rules.ECS_ALARM_ON_ONE_GROUP.fault(
                f"No rollback alarm reads {unread[0].title}. The groups swap roles, so every second release is judged "
                "on the old version.",
                severity="warning" if None in read else "error",
            )


@check("ECS::Service")
def quiet_between_deploys(context: Context, service: Resource) -> Faults:
    """If one alarm is firing when a deployment starts, ECS ignores them all."""
    for alarm in _alarms(context, service):
        if alarm.resource["AlarmActions"] or (not alarm.is_composite and alarm.missing == "breaching"):
            yield rules.ROLLBACK_ALARM_FIRES_AT_START.fault(
                f"{alarm.resource.title} can be firing between deploys, and ECS then ignores every alarm for the "
                "whole deployment.",
                fix="Give deployments an alarm of their own, with missing data not breaching, that compares new tasks "
                "with old ones.",
            )
