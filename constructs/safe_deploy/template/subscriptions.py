"""Who subscribes to a topic, and whether SNS can reach them."""

from safe_deploy.template import access, event_patterns
from safe_deploy.template.graph import Graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, Value

Subscription = Resource | Value
"""A resource of its own, or an item of the topic's `Subscription`."""

_CHATS = ("Chatbot::SlackChannelConfiguration", "Chatbot::MicrosoftTeamsChannelConfiguration")


def subscriptions(graph: Graph, topic: Resource) -> list[Subscription]:
    """Those in the templates. A chat channel subscribes by itself, with no filter, and counts as one."""
    chats = [chat for kind in _CHATS for chat in graph.referrers(kind, "SnsTopicArns", topic)]
    return [*topic["Subscription"], *graph.referrers("SNS::Subscription", "TopicArn", topic), *chats]


def needs_permission(subscription: Subscription) -> bool:
    """Whether its endpoint is a queue or a function, which must admit SNS."""
    return subscription["Protocol"].symbol.lower() in ("sqs", "lambda")


def why_unreachable(graph: Graph, subscription: Subscription, topic_arn: str, near: Resource) -> str | None:
    """Why SNS may not hand a message to the endpoint."""
    if not needs_permission(subscription):
        return None
    return access.why_service_may_not_send(graph, "sns", (topic_arn,), subscription["Endpoint"].symbol, near)


def lets_through(subscription: Subscription, body: dict[str, list[str]], near: Resource) -> bool:
    """Whether its filter passes a message with this body and no attributes, as an alarm's is."""
    policy = subscription["FilterPolicy"]
    if not policy:
        return True
    if subscription["FilterPolicyScope"].text() == "MessageBody":
        return event_patterns.passes(body, policy, near.stack)
    if "exists" in policy.symbol or policy.symbol.startswith("⟪"):
        raise UnresolvedError("a subscription has a filter policy, which an alarm's message may not pass")
    return False
