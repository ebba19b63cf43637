"""Does a topic pass an alarm's message on?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.template import delivery, ours
from safe_deploy.template.alarms import Alarm
from safe_deploy.template.graph import Graph, index
from safe_deploy.template.stack import Resource

_RULES = {
    "key": rules.TOPIC_KEY_BLOCKS_ALARMS,
    "policy": rules.TOPIC_POLICY_BLOCKS_ALARMS,
    "fifo": rules.TOPIC_IS_FIFO,
    "subscriber": rules.TOPIC_HAS_NO_SUBSCRIBER,
    "filter": rules.SUBSCRIPTION_DROPS_ALARMS,
}


@check("SNS::Topic", at_synth=True)
def topic_delivers(context: Context, topic: Resource) -> Faults:
    """A `Pager`'s topic must, and so must any other that alarms notify."""
    graph, is_ours = context.graph, ours.part(topic) == "pager"
    if not (is_ours or delivery.senders(graph, topic)):
        return
    for obstacle, unheard in _obstacles(graph, topic).items():
        if obstacle.kind != "permission":  # that is found on the rule or subscription which lacks it
            yield _RULES[obstacle.kind].fault(
                f"Nobody will hear {_names(topic, unheard)}: {obstacle.reason}.",
                fix=_fix_for_a_pager(topic, obstacle) if is_ours else None,
            )


def _obstacles(graph: Graph, topic: Resource) -> dict[delivery.Obstacle, list[Alarm]]:
    """Each with the alarms that it stops."""
    found = {each: delivery.senders(graph, topic) for each in delivery.obstacles(graph, topic)}
    if not found and delivery.tells_alarms_apart(graph, topic):
        return index(delivery.senders(graph, topic), lambda alarm: delivery.obstacles(graph, topic, alarm))
    return found


def _names(topic: Resource, senders: list[Alarm]) -> str:
    if not senders:
        return f"a {ours.mark(topic, 'Severity').symbol}"
    return senders[0].resource.title + (f" and {len(senders) - 1} more" if len(senders) > 1 else "")


def _fix_for_a_pager(topic: Resource, obstacle: delivery.Obstacle) -> str | None:
    if obstacle.policy:
        return f"Allow cloudwatch.amazonaws.com sns:Publish in {obstacle.policy.title}."
    prefix = "ticket_" if ours.mark(topic, "Severity").symbol == "ticket" else ""
    return {
        "key": "Pass an aws_kms.Key as the topic's master_key, which the Pager opens to CloudWatch.",
        "subscriber": f"Pass {prefix}emails or {prefix}webhooks to the Pager.",
    }.get(obstacle.kind)
