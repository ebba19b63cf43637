"""Send a test page along a real page's path, from an alarm of its own, so that no real alarm is touched."""

import time
import uuid
from collections.abc import Callable
from typing import Any

from safe_deploy.ops.alarms import notifying
from safe_deploy.ops.session import Session
from safe_deploy.template.graph import Graph

_POLLS = 30
_WORDS = "TEST from safe-deploy test-page. Nothing is wrong."


def topics(session: Session, graph: Graph, severity: str) -> list[str]:
    """The ARNs of the topics that the stack's alarms send pages, or tickets, to. They may be another stack's."""
    found = (alarm["AlarmActions"] for _, each, alarm in notifying(session, graph) if each == severity)
    return sorted({arn for actions in found for arn in actions if ":sns:" in arn})


def send_test(session: Session, topic: str, sleep: Callable[[float], None] = time.sleep) -> dict[str, Any]:
    """Whether CloudWatch delivered it to `topic`, and who can get it from there."""
    subscriptions = list(session.every("sns", "list_subscriptions_by_topic", "Subscriptions", TopicArn=topic))
    # A webhook's URL is often its secret.
    pending = [
        each["Endpoint"] if each["Protocol"].startswith("email") else f"an {each['Protocol']} endpoint"
        for each in subscriptions
        if not each["SubscriptionArn"].startswith("arn:")
    ]
    cloudwatch, name = session.client("cloudwatch"), f"TEST-safe-deploy-{uuid.uuid4().hex[:8]}"
    cloudwatch.put_metric_alarm(
        AlarmName=name,
        AlarmDescription=_WORDS,
        AlarmActions=[topic],
        OKActions=[topic],
        Namespace="SafeDeploy",
        MetricName="TestPage",
        Statistic="Sum",
        Period=60,
        EvaluationPeriods=1,
        Threshold=0,
        ComparisonOperator="GreaterThanThreshold",
        TreatMissingData="ignore",
    )
    try:
        cloudwatch.set_alarm_state(AlarmName=name, StateValue="ALARM", StateReason=_WORDS)
        outcome = _outcome(session, name, sleep)
        cloudwatch.set_alarm_state(AlarmName=name, StateValue="OK", StateReason=_WORDS)  # closes a pager's incident
        sleep(3)
    finally:
        cloudwatch.delete_alarms(AlarmNames=[name])
    return {
        "topic": topic,
        "delivered": outcome.startswith("Successfully"),
        "history": outcome,
        "confirmed": len(subscriptions) - len(pending),
        "unconfirmed": pending,
    }


def _outcome(session: Session, name: str, sleep: Callable[[float], None]) -> str:
    for _ in range(_POLLS):
        sleep(2)
        history = session.every(
            "cloudwatch", "describe_alarm_history", "AlarmHistoryItems", AlarmName=name, HistoryItemType="Action"
        )
        if item := next(history, None):
            return str(item["HistorySummary"])
    return "The alarm's history showed no action within a minute."
