"""How a deployed stack is doing, as plain data."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from safe_deploy.ops import flags, rollouts, versions
from safe_deploy.ops.alarms import notifying
from safe_deploy.ops.dead_letters import dead_letter_queues, depth
from safe_deploy.ops.session import Session
from safe_deploy.ops.stacks import in_chunks
from safe_deploy.template.functions import releases
from safe_deploy.template.graph import Graph
from safe_deploy.template.slos import slos

Row = dict[str, Any]


def status(session: Session, graph: Graph, now: datetime) -> dict[str, Any]:
    """A figure that is not known is None."""
    return {
        "time": now.isoformat(timespec="seconds"),
        "stack_status": graph.stacks[0].status,
        "killed_flags": [name for each in flags.kill_lists(graph).values() for name in flags.killed(session, each)],
        "slos": list(objectives(session, graph, now)),
        "alarms": list(firing(session, graph)),
        "releases": [
            {"name": rollouts.title(each), "weights": versions.weights(session, each)}
            for each in releases(graph).values()
        ],
        "rollouts": [
            {
                "name": each.name,
                "minutes": each.started and (now - each.started).total_seconds() // 60,
                "planned_minutes": each.planned_minutes,
                "is_return": each.is_return,
            }
            for each in rollouts.under_way(session, graph)
        ],
        "queues": list(queues(session, graph, now)),
    }


def needs_attention(found: dict[str, Any]) -> bool:
    """Whether the last deploy failed, an alarm fires, a budget is spent or unreadable, or there are dead letters."""
    if "ROLLBACK" in found["stack_status"] or "FAILED" in found["stack_status"]:
        return True
    spent = any(each["problem"] or (each["budget_left"] or 0) < 0 for each in found["slos"])
    return bool(found["alarms"]) or spent or any(each["holds_failures"] and each["waiting"] for each in found["queues"])


def objectives(session: Session, graph: Graph, now: datetime) -> Iterator[Row]:
    """Each SLO's budget, and its burn over the last hour."""
    for some in in_chunks(list(slos(graph).values()), 50):
        reply = session.client("application-signals").batch_get_service_level_objective_budget_report(
            Timestamp=now, SloIds=[slo.resource.name for slo in some]
        )
        reports = {each["Name"]: each for each in reply["Reports"]}
        problems = {each["Name"]: each["ErrorCode"] for each in reply["Errors"]}
        for slo in some:
            report = reports.get(slo.resource.name, {})
            unit = "Requests" if "TotalBudgetRequests" in report else "Seconds"
            whole, left = report.get(f"TotalBudget{unit}"), report.get(f"Budget{unit}Remaining")
            bad, total = _last_hour(session, report, now)
            yield {
                "name": slo.resource.title,
                "goal": slo.goal,
                "attainment": report.get("Attainment"),
                "budget_left": left / whole if whole and left is not None else None,
                "burn_rate": bad / total / slo.budget if total else None,
                "hours_left": max(left, 0) / bad if left is not None and total and bad / total > slo.budget else None,
                "problem": None if report else problems.get(slo.resource.name, "no report"),
            }


def _last_hour(session: Session, report: Row, now: datetime) -> tuple[float, float]:
    """A request-based SLO's bad and total requests."""
    sli = report.get("RequestBasedSli", {}).get("RequestBasedSliMetric", {})
    if "TotalRequestCountMetric" not in sli:
        return 0, 0
    ((kind, counted),) = sli["MonitoredRequestCountMetric"].items()
    total, some = (sum(_values(session, each, now, 60)) for each in (sli["TotalRequestCountMetric"], counted))
    return some if kind == "BadCountMetric" else total - some, total


def _values(session: Session, queries: list[Row], now: datetime, minutes: int) -> list[float]:
    """Newest first."""
    window = {"StartTime": now - timedelta(minutes=minutes), "EndTime": now}
    results = session.every("cloudwatch", "get_metric_data", "MetricDataResults", MetricDataQueries=queries, **window)
    return [value for each in results for value in each.get("Values", [])]


def firing(session: Session, graph: Graph) -> Iterator[Row]:
    """The alarms in ALARM, of those that tell a person."""
    for name, severity, alarm in notifying(session, graph):
        if alarm["StateValue"] == "ALARM":
            since = alarm.get("StateUpdatedTimestamp")
            yield {"name": name, "severity": severity, "since": since and since.isoformat(timespec="minutes")}


def queues(session: Session, graph: Graph, now: datetime) -> Iterator[Row]:
    """Each queue's depth, and the age of its oldest message."""
    last_stops = {each.resource for each in dead_letter_queues(graph)}
    for queue in graph.of_type("SQS::Queue"):
        waiting, in_flight = depth(session, queue.ref())
        dimensions = [{"Name": "QueueName", "Value": queue.name}]
        metric = {"Namespace": "AWS/SQS", "MetricName": "ApproximateAgeOfOldestMessage", "Dimensions": dimensions}
        query = {"Id": "age", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Maximum"}}
        yield {
            "name": queue.title,
            "waiting": waiting,
            "in_flight": in_flight,
            "oldest_seconds": next(iter(_values(session, [query], now, 10)), None),
            "holds_failures": queue in last_stops,
        }
