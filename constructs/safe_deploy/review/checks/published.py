"""Does anything publish the metrics that an alarm or SLO reads?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.review.findings import unchecked
from safe_deploy.template import ours
from safe_deploy.template.catalog import why_empty
from safe_deploy.template.slos import slos
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError


@check("CloudWatch::Alarm", "ApplicationSignals::ServiceLevelObjective", at_synth=True)
def metrics_exist(context: Context, resource: Resource) -> Faults:
    """Follow each metric to something that publishes it."""
    reader = slos(context.graph).get(resource) or context.alarm(resource)
    for statistic in reader.statistics:
        metric = statistic.metric
        try:
            reason = why_empty(context.graph, statistic, resource)
        except UnresolvedError as error:
            yield unchecked(str(error), "Confirm that it is published under exactly this name and these dimensions.")
            continue
        if reason:
            rule = rules.BURN_WINDOW_NOT_PUBLISHED if metric.name == "BurnRate" else rules.METRIC_NEVER_PUBLISHED
            is_added = metric.namespace == "AWS/Lambda" and resource in ours.guarded(context.graph)
            yield rule.fault(
                f"It reads {metric}, which will never have data: {reason}.",
                fix=f"{rule.fix} For the new version's own metrics, use release.metric()." if is_added else None,
            )
