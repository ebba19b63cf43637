"""Would a bad feature flag be rolled back, and a good one get through?"""

from safe_deploy.review.checks._context import Context, Faults
from safe_deploy.review.findings import Fault
from safe_deploy.template.alarms import find_alarm
from safe_deploy.template.rollouts import FlagRelease
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError


def is_watched(context: Context, deployment: Resource) -> Faults:
    """Going slowly helps only if something is looking."""
    release = FlagRelease(context.graph, deployment)
    if not release.alarms and release.watched_minutes:
        yield Fault(
            "no-rollback-alarms",
            "warning",
            "Its environment has no monitor, so a bad change reaches everyone.",
            "List alarms on the service's failures in the environment's Monitors.",
        )


def monitors_work(context: Context, environment: Resource) -> Faults:
    """AppConfig reads an alarm unlike anything else does."""
    for monitor in environment["Monitors"]:
        alarm = find_alarm(context.graph, monitor["AlarmArn"].symbol, environment)
        if alarm is None:
            raise UnresolvedError(f"its monitor {monitor['AlarmArn'].symbol} is not in the templates")
        if not alarm.resource["ActionsEnabled"].flag(True):
            yield Fault(
                "flag-monitor-ignored",
                "error",
                f"{alarm.resource.title} has its actions off, so AppConfig never rolls back on it.",
                "Set ActionsEnabled to true. It needs no actions.",
            )
        elif not alarm.is_composite and alarm.missing == "missing":
            yield Fault(
                "flag-monitor-lacks-data",
                "warning",
                f"{alarm.resource.title} has INSUFFICIENT_DATA when traffic is idle, on which AppConfig rolls back.",
                "Treat missing data as notBreaching.",
            )
