"""Who an alarm tells, and whether word reaches them."""

from dataclasses import dataclass
from typing import Literal

from safe_deploy.drill.names import Label
from safe_deploy.template import delivery, ours
from safe_deploy.template.alarms import Alarm
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError


@dataclass(frozen=True)
class Recipient:
    """An `obstacle` is sure to stop the message. With a `doubt`, it cannot be followed."""

    title: Label
    severity: Literal["page", "ticket"]
    obstacle: Label | None = None
    doubt: Label | None = None


def recipients(alarm: Alarm) -> tuple[Recipient, ...]:
    """One for each of the alarm's actions."""
    found = []
    for action in delivery.actions(alarm):
        try:
            found.append(Recipient(Label(action.title), action.severity, _obstacle(alarm, action.topic)))
        except UnresolvedError as error:
            found.append(Recipient(Label(action.title), action.severity, doubt=Label(error)))
    return tuple(found)


def _obstacle(alarm: Alarm, topic: Resource | None) -> Label | None:
    if topic is None:
        raise UnresolvedError("it is not a topic in the templates")
    graph = alarm.graph
    found = delivery.obstacles(graph, topic, alarm)
    has_subscribers = topic["Subscription"] or graph.referrers("SNS::Subscription", "TopicArn", topic)
    if (
        {each.kind for each in found} == {"subscriber"}
        and not has_subscribers
        and topic.stack not in ours.stacks(graph)
    ):
        raise UnresolvedError(found[0].reason)  # a hand-written topic often gets its subscribers elsewhere
    return Label(found[0].reason) if found else None
