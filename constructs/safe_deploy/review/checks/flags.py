"""Would a bad feature flag be rolled back, and a good one get through?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults, is_overridden
from safe_deploy.review.engine import check
from safe_deploy.template.alarms import find_alarm
from safe_deploy.template.rollouts import FlagRelease
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError


@check("AppConfig::Deployment")
def is_watched(context: Context, deployment: Resource) -> Faults:
    """Going slowly helps only if something is looking."""
    release = FlagRelease(context.graph, deployment)
    if not release.alarms and release.watched_minutes and not is_overridden(deployment):
        yield rules.NO_ROLLBACK_ALARMS.fault(
            "Its environment has no monitor, so a bad change reaches everyone.",
            severity="warning",
            fix="List alarms on the service's failures in the environment's Monitors.",
        )


@check("AppConfig::Environment")
def monitors_work(context: Context, environment: Resource) -> Faults:
    """AppConfig reads an alarm unlike anything else does."""
    for monitor in environment["Monitors"]:
        alarm = find_alarm(context.graph, monitor["AlarmArn"].symbol, environment)
        if alarm is None:
            raise UnresolvedError(f"its monitor {monitor['AlarmArn'].symbol} is not in the templates")
        if not alarm.resource["ActionsEnabled"].flag(True):
            yield rules.FLAG_MONITOR_IGNORED.fault(
                f"{alarm.resource.title} has its actions off, so AppConfig never rolls back on it."
            )
        elif not alarm.is_composite and alarm.missing == "missing":
            yield rules.FLAG_MONITOR_LACKS_DATA.fault(
                f"{alarm.resource.title} has INSUFFICIENT_DATA when traffic is idle, on which AppConfig rolls back."
            )
