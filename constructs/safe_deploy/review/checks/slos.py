"""Does each SLO mean what it says, and does its pager match it?"""

import math
import re

from safe_deploy.review import rules
from safe_deploy.review.checks import _probes
from safe_deploy.review.checks.alarms import mean_of_ratios
from safe_deploy.review.context import Context, Faults, notifiers, span
from safe_deploy.review.engine import check
from safe_deploy.template.alarms import Alarm, Metric, by_dimension
from safe_deploy.template.slos import TemplateSlo, declared_rpm, slos, slos_by_metric
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

_MONTH_MINUTES = 43_200
# The SRE Workbook's factors, by the minutes of the windows that they go with. They hold for 30 days only.
_WORKBOOK = {60: 14.4, 5: 14.4, 360: 6, 30: 6}


@check("ApplicationSignals::ServiceLevelObjective")
def goal(context: Context, resource: Resource) -> Faults:
    """The goal is a percentage, and leaves a budget."""
    percent = slos(context.graph)[resource].goal
    if percent >= 100:
        yield rules.SLO_GOAL_INVALID.fault(f"A goal of {percent:g}% leaves no error budget, so no burn rate exists.")
    elif percent <= 1:
        meant = min(percent * 100, 99.99)
        yield rules.SLO_GOAL_INVALID.fault(
            f"The goal is a percentage, so {percent:g} lets almost every request fail.",
            fix=f"You probably meant {meant:g}.",
        )


@check("ApplicationSignals::ServiceLevelObjective")
def counts(context: Context, resource: Resource) -> Faults:
    """A request-based SLO divides counts."""
    slo = slos(context.graph)[resource]
    for name, queries in slo.counts.items():
        yield from mean_of_ratios(queries)
        wrong = [each for each in queries.statistics if not re.fullmatch(r"Sum|SampleCount|TC\(.*", each.stat)]
        if wrong and name != "level":
            # An expression may well turn a rate back into a count.
            yield rules.NOT_A_COUNT.fault(
                f"It takes the {wrong[0].stat} of {wrong[0].metric.name} for a number of requests, so its attainment "
                "will be wrong.",
                severity="error" if len(queries.by_id) == 1 else "warning",
            )
    good = slo.counts.get("good")
    if (
        good
        and len(good.by_id) == 1
        and any(each.metric.name in _probes.FAILURES and each.stat == "Sum" for each in good.statistics)
    ):
        yield rules.NOT_A_COUNT.fault(
            "It counts failures as its good requests, so its attainment will be upside down.", fix="Use BadCountMetric."
        )
    totals = {each.metric.name for each in slo.counts["total"].statistics} if "total" in slo.counts else set()
    if totals == {"RequestCount"} and any("_5XX_" in metric.name for metric in slo.metrics):
        yield rules.BLIND_WITHOUT_TARGETS.fault(
            "With no target registered, RequestCount stops, so a total outage spends none of the budget."
        )


@check("ApplicationSignals::ServiceLevelObjective")
def has_a_pager(context: Context, resource: Resource) -> Faults:
    """Someone is told when it burns, and is told whose it is and what to do."""
    slo = slos(context.graph)[resource]
    watching = [alarm for alarm in context.heard(slo.metrics, resource) if _is_about(alarm, slo)]
    watching += context.heard(
        [
            *map(slo.burn_rate, slo.burn_windows),
            Metric.of("AWS/ApplicationSignals", "AttainmentRate", SloName=resource.name),
        ],
        resource,
    )
    if not watching:
        yield rules.SLO_HAS_NO_PAGER.fault(
            "No alarm that notifies anyone reads its metrics or burn rate, so its budget will go unnoticed."
        )
    texts = [
        resource["Description"],
        resource["Tags"],
        *(each.resource["AlarmDescription"] for alarm in watching for each in notifiers(alarm)),
    ]
    said = " ".join(each.symbol for each in texts).lower()
    if missing := [
        what
        for what, pattern in (("an owner", "owner|team"), ("a runbook", "runbook|playbook|https?://"))
        if not re.search(pattern, said)
    ]:
        yield rules.SLO_LACKS_OWNER_OR_RUNBOOK.fault(
            f"Neither it nor its alarms name {' or '.join(missing)}, so whoever is paged starts from nothing."
        )


@check("ApplicationSignals::ServiceLevelObjective")
def notices_silence(context: Context, resource: Resource) -> Faults:
    """No requests means no bad requests."""
    slo = slos(context.graph)[resource]
    if declared_rpm(resource) == 0 or not slo.metrics:
        return
    # A sibling metric will do: an API's request count covers its latency SLO too.
    streams = [each._replace(name=name) for each in slo.metrics for name in (each.name, *_probes.TOTALS)]
    # So will the requests of a target group behind its balancer.
    balancers = {pair for each in slo.metrics for pair in each.dimensions if pair[0] == "LoadBalancer"}
    behind = [alarm for pair in balancers for alarm in by_dimension(context.graph).get(pair, [])]
    streams += [metric for alarm in behind for metric in alarm.metrics if metric.name == "RequestCount"]
    if not any(_probes.fires_with(alarm, lambda _: math.nan) for alarm in context.heard(streams, resource)):
        yield rules.NO_TRAFFIC_UNWATCHED.fault(
            "If requests stop arriving, there is no data, which reads as healthy, and nobody is told."
        )


@check("CloudWatch::Alarm")
def burn_threshold(context: Context, resource: Resource) -> Faults:
    """Follow a burn threshold to its SLO's goal and period."""
    found = _burn(context, context.alarm(resource))
    if found is None:
        return
    slo, factor, minutes = found
    share, usual = factor * minutes / slo.minutes, _WORKBOOK.get(int(minutes), math.nan)
    about = f"{slo.resource.title} ({slo.goal:g}% over {span(slo.minutes * 60)})"
    if factor * slo.budget > 1:
        yield rules.ALARM_CANNOT_FIRE.fault(
            f"A burn rate of {factor:.3g} on {about} needs {factor * slo.budget:.0%} of requests to fail, so a total "
            "outage will not fire it.",
            fix=f"Use at most {0.5 / slo.budget:.3g}, which is half the requests failing.",
        )
    elif math.isclose(factor, usual, rel_tol=0.011) and not math.isclose(slo.minutes, _MONTH_MINUTES, rel_tol=0.04):
        yield rules.BURN_THRESHOLD_MISMATCH.fault(
            f"A burn rate of {usual:g} is meant for 30 days, so on {about} it fires at the wrong share of the budget.",
            fix=f"Use a burn rate of {usual * slo.minutes / _MONTH_MINUTES:.4g}.",
        )
    elif (
        factor < 0.98
        or share > (0.1 if minutes <= 60 else 0.2 if minutes <= 360 else 0.5)
        or (minutes == 60 and share < 0.005 and factor * slo.budget < 0.49)
    ):
        yield rules.BURN_THRESHOLD_MISMATCH.fault(
            f"Its threshold is a burn rate of {factor:.3g} on {about}, so it fires at {share:.2%} of the budget in "
            f"{span(minutes * 60)}. It may be meant for another goal."
        )


def _burn(context: Context, alarm: Alarm) -> tuple[TemplateSlo, float, float] | None:
    """The SLO that an alarm guards, the burn rate at which it fires, and its window in minutes."""
    if [metric.name for metric in alarm.metrics] == ["BurnRate"] and len(alarm.queries.by_id) == 1:
        dimensions = dict(alarm.metrics[0].dimensions)
        slo = context.graph.find(
            "ApplicationSignals::ServiceLevelObjective", dimensions.get("SloName", ""), alarm.resource
        )
        window = dimensions.get("BurnRateWindowMinutes", "")
        if slo and window.isdecimal() and 1 < slos(context.graph)[slo].goal < 100:
            return slos(context.graph)[slo], alarm.resource["Threshold"].number(), float(window)
        return None
    guarded = {
        slo
        for metric in alarm.metrics
        for slo in slos_by_metric(context.graph).get(metric, [])
        if _is_about(alarm, slo)
    }
    if len(guarded) != 1 or not _probes.judges_failures(alarm) or not notifiers(alarm):
        return None
    only, (share, again) = guarded.pop(), (_probes.firing_share(alarm, requests) for requests in (1e8, 1e9))
    is_ratio = share and again and share > 1e-6 and math.isclose(share, again, rel_tol=0.01)
    return (only, share / only.budget, alarm.period / 60) if share and is_ratio and 1 < only.goal < 100 else None


def _is_about(alarm: Alarm, slo: TemplateSlo) -> bool:
    """Whether the alarm reads what the SLO counts as bad, and not merely the same total."""
    try:
        theirs = {each.metric for name, queries in slo.counts.items() if name != "total" for each in queries.statistics}
        return any(each.metric in theirs and _probes.role(alarm, each) != "total" for each in alarm.queries.statistics)
    except UnresolvedError:
        return False
