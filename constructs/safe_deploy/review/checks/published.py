"""Does anything publish the metrics that an alarm or SLO reads?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.review.findings import unchecked
from safe_deploy.template import ours, wrapper_metrics
from safe_deploy.template.alarms import Metric
from safe_deploy.template.catalog import why_empty
from safe_deploy.template.functions import find_function
from safe_deploy.template.graph import Graph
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
        if reason and not _is_found_on_the_alias(context.graph, metric, reason, resource):
            rule = rules.BURN_WINDOW_NOT_PUBLISHED if metric.name == "BurnRate" else rules.METRIC_NEVER_PUBLISHED
            is_added = metric.namespace == "AWS/Lambda" and resource in ours.guarded(context.graph)
            yield rule.fault(
                f"It reads {metric}, which will never have data: {reason}.",
                fix=f"{rule.fix} For the new version's own metrics, use release.metric()." if is_added else None,
            )


def _is_found_on_the_alias(graph: Graph, metric: Metric, reason: str, near: Resource) -> bool:
    """What silences our wrapper is one finding on its release, not one on each of its alarms."""
    function = find_function(graph, dict(metric.dimensions).get("FunctionName", ""), near)
    if function is None or not wrapper_metrics.is_ours(graph, function):
        return False
    return reason == wrapper_metrics.why_silent(graph, function)
