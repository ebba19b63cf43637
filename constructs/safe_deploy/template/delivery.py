"""Follow an alarm's action through a topic's policy and key to a subscriber."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from safe_deploy.template import ours
from safe_deploy.template.alarms import Alarm
from safe_deploy.template.graph import Graph
from safe_deploy.template.identity import name_in
from safe_deploy.template.stack import ANY_ACCOUNT, Resource
from safe_deploy.template.values import UnresolvedError, Value, is_unknown

_CLOUDWATCH = "cloudwatch.amazonaws.com"
_SOUNDS_LIKE_A_TICKET = re.compile(r"[Tt]icket|TICKET|[Ww]arn|(?<![a-z])(low|info)(?![a-z])|(Low|Info)(?![a-z])")
_CHAT = ("Chatbot::SlackChannelConfiguration", "Chatbot::MicrosoftTeamsChannelConfiguration")


@dataclass(frozen=True)
class Obstacle:
    """Why a notification does not arrive."""

    kind: Literal["key", "policy", "fifo", "subscriber"]
    reason: str
    policy: Resource | None = None
    """The topic policy that is at fault."""


@dataclass(frozen=True)
class Action:
    """Where an alarm sends word. `topic` is None if the target is not a topic in the templates."""

    title: str
    severity: Literal["page", "ticket"]
    topic: Resource | None
    is_topic: bool


def actions(alarm: Alarm) -> list[Action]:
    """The actions that tell a person about ALARM. Scaling and instance actions are not among them."""
    resource = alarm.resource
    if not resource["ActionsEnabled"].flag(True):
        return []
    declared = resource.attribute("Metadata")["SafeDeploy"]["Severity"].symbol
    found = []
    for action in resource["AlarmActions"]:
        reference = action.symbol
        if is_unknown(reference) or re.match(r"arn:[^:]*:(sns|ssm|ssm-incidents|lambda):", reference):
            topic = alarm.graph.find("SNS::Topic", reference, resource)
            title = topic.title if topic else name_in("AWS::SNS::Topic", reference).strip("⟪⟫")
            guess = (
                "ticket"
                if _SOUNDS_LIKE_A_TICKET.search(f"{title.rpartition('/')[2]} {topic and topic['TopicName'].symbol}")
                or ":opsitem:" in reference
                else "page"
            )
            found.append(
                Action(
                    title,
                    "ticket" if (declared or guess) == "ticket" else "page",
                    topic,
                    is_unknown(reference) or ":sns:" in reference,
                )
            )
    return found


def obstacles(graph: Graph, topic: Resource) -> list[Obstacle]:
    """Whatever keeps CloudWatch's messages to `topic` from reaching someone."""
    found, doubt = [], None
    if topic["FifoTopic"].flag():
        found.append(Obstacle("fifo", "CloudWatch cannot publish to a FIFO topic"))
    try:
        if reason := _key_obstacle(graph, topic):
            found.append(Obstacle("key", reason))
    except UnresolvedError as error:
        doubt = error  # it matters only if nothing else is in the way
    if policy := _blocking_policy(graph, topic):
        found.append(
            Obstacle("policy", "its policy replaces the default one and does not let CloudWatch publish", policy)
        )
    chats = [chat for kind in _CHAT for chat in graph.referrers(kind, "SnsTopicArns", topic)]
    subscriptions = graph.referrers("SNS::Subscription", "TopicArn", topic)
    if not (topic["Subscription"] or chats or subscriptions):
        found.append(Obstacle("subscriber", "nobody subscribes to it in these templates"))
    if doubt and not found:
        raise doubt
    if not (found or topic["Subscription"] or chats) and all(each["FilterPolicy"] for each in subscriptions):
        raise UnresolvedError("every subscription has a filter policy, which an alarm's message may not pass")
    return found


def _blocking_policy(graph: Graph, topic: Resource) -> Resource | None:
    """A topic keeps only the policy that is deployed last. So on a `Pager`'s, each must let CloudWatch publish."""
    policies = [
        *graph.referrers("SNS::TopicPolicy", "Topics", topic),
        *graph.referrers("SNS::TopicInlinePolicy", "TopicArn", topic),
    ]
    blocking = [each for each in policies if not _allows(each["PolicyDocument"], "sns:Publish", topic)]
    return blocking[0] if blocking and (blocking == policies or ours.part(topic) == "pager") else None


def _key_obstacle(graph: Graph, topic: Resource) -> str | None:
    reference = topic["KmsMasterKeyId"].symbol
    if not reference:
        return None
    if "alias/aws/" in reference:
        return "it is encrypted with an AWS-managed key, which CloudWatch may not use"
    alias = graph.find("KMS::Alias", reference, topic)
    key = graph.find("KMS::Key", alias["TargetKeyId"].symbol if alias else reference, topic)
    if key is None:
        raise UnresolvedError("its key is not in the templates, so the key's policy cannot be read")
    if all(_allows(key["KeyPolicy"], action, key) for action in ("kms:Decrypt", "kms:GenerateDataKey")):
        return None
    return f"the policy of its key {key.title} does not let CloudWatch use it"


def _allows(policy: Value, action: str, on: Resource) -> bool:
    """Whether a statement allows CloudWatch `action`. A grant to the account's root does not cover a service."""
    for statement in policy["Statement"]:
        principal = statement["Principal"]
        names = [principal] if isinstance(principal.raw, str) else [*principal["Service"], *principal["AWS"]]
        if (
            statement["Effect"].text() == "Allow"
            and _matches(action, statement["Action"])
            and any(is_unknown(name.raw) or name.symbol in ("*", _CLOUDWATCH, f"{_CLOUDWATCH}.cn") for name in names)
            and _conditions_admit_alarms(statement["Condition"], on)
        ):
            return True
    return False


def _conditions_admit_alarms(conditions: Value, on: Resource) -> bool:
    """False only for a condition that is plainly about another source."""
    for operator, tests in conditions.pairs():
        for key, wanted in [] if "Not" in operator else tests.pairs():
            values = [each.symbol for each in ([wanted] if is_unknown(wanted.raw) else wanted)]
            if any(map(is_unknown, values)):
                continue
            if key.lower() == "aws:sourcearn" and not any(
                re.match(r"\*|arn:[^:]*:(cloudwatch|\*)", each) for each in values
            ):
                return False
            if key.lower() == "aws:sourceaccount" and on.stack.account not in (ANY_ACCOUNT, *values):
                return False
    return True


def _matches(action: str, patterns: Iterable[Value]) -> bool:
    return any(fnmatchcase(action.lower(), pattern.text().lower()) for pattern in patterns)
