"""Does a topic pass an alarm's message on?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.template import delivery, ours
from safe_deploy.template.alarms import Alarm, alarms
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.stack import Resource

_RULES = {
    "key": rules.TOPIC_KEY_BLOCKS_ALARMS,
    "policy": rules.TOPIC_POLICY_BLOCKS_ALARMS,
    "fifo": rules.TOPIC_IS_FIFO,
    "subscriber": rules.TOPIC_HAS_NO_SUBSCRIBER,
}


@check("SNS::Topic", at_synth=True)
def topic_delivers(context: Context, topic: Resource) -> Faults:
    """A `Pager`'s topic must, and so must any other that alarms notify."""
    graph, is_ours = context.graph, ours.part(topic) == "pager"
    for obstacle in delivery.obstacles(graph, topic) if is_ours or topic in _senders(graph) else ():
        yield _RULES[obstacle.kind].fault(
            f"Nobody will hear {_unheard(graph, topic)}: {obstacle.reason}.",
            fix=_fix_for_a_pager(topic, obstacle) if is_ours else None,
        )


def _unheard(graph: Graph, topic: Resource) -> str:
    senders = _senders(graph).get(topic)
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


@once_per_graph
def _senders(graph: Graph) -> dict[Resource | None, list[Alarm]]:
    return index(alarms(graph).values(), lambda alarm: [action.topic for action in delivery.actions(alarm)])
