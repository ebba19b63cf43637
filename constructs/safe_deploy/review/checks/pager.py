"""Follow each alarm to a person."""

import re

from safe_deploy.review.checks._context import Context, Faults, pages
from safe_deploy.review.findings import Fault, Severity
from safe_deploy.template import delivery, references
from safe_deploy.template.alarms import Alarm, alarms, find_alarm
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, is_unknown

_OBSTACLES: dict[str, tuple[str, Severity, str]] = {
    "key": (
        "topic-key-blocks-alarms",
        "error",
        "Use a customer key that allows cloudwatch.amazonaws.com kms:Decrypt and kms:GenerateDataKey*.",
    ),
    "policy": (
        "topic-policy-blocks-alarms",
        "error",
        "Allow cloudwatch.amazonaws.com sns:Publish, on the condition of aws:SourceAccount.",
    ),
    "fifo": ("topic-is-fifo", "error", "Send alarms to a standard topic."),
    "subscriber": ("topic-has-no-subscriber", "warning", "Subscribe the on-call address or paging service."),
}
_CAUSES = re.compile(
    r"(?i)cpu|memory|disk|swap|freestorage|network(in|out)|concurrentexecutions|connections|consumed\w+capacity"
)


def topic_delivers(context: Context, topic: Resource) -> Faults:
    """A topic that alarms notify must pass their messages on."""
    senders = _senders(context.graph).get(topic, [])
    for obstacle in delivery.obstacles(context.graph, topic) if senders else ():
        rule, severity, fix = _OBSTACLES[obstacle.kind]
        more = f" and {len(senders) - 1} more" if len(senders) > 1 else ""
        yield Fault(rule, severity, f"Nobody will hear {senders[0].resource.title}{more}: {obstacle.reason}.", fix)


def reaches_someone(context: Context, resource: Resource) -> Faults:
    """An alarm needs an action, or something that reads it."""
    alarm, graph = context.alarm(resource), context.graph
    has_actions = any(resource[key] for key in ("AlarmActions", "OKActions", "InsufficientDataActions"))
    if has_actions and not resource["ActionsEnabled"].flag(True):
        yield Fault(
            "alarm-notifies-nobody",
            "warning",
            "Its actions are switched off, so it will fire unheard.",
            "Set ActionsEnabled to true.",
        )
    for action in resource["AlarmActions"]:
        if (
            not action.symbol.startswith("arn:")
            and not is_unknown(action.raw)
            and graph.find("SNS::Topic", action.symbol, resource)
        ):
            yield Fault(
                "alarm-notifies-nobody",
                "error",
                "Its action is a topic's name, and CloudWatch takes only an ARN.",
                "Use the topic's Ref.",
            )
    readers = [each for each in references.users(graph).get(resource, []) if not each.type.endswith("::Dashboard")]
    if not (
        resource["AlarmActions"]
        or alarm.parents
        or readers
        or alarm in _named_by_deployments(graph)
        or resource in references.exported(graph)
    ):
        yield Fault(
            "alarm-notifies-nobody",
            "warning",
            "It has no alarm action, and no composite or deployment reads it, so it will fire unheard.",
            "Give it an action, or list it where it was meant to be read. "
            "A second enable_deployment_alarms drops its list.",
        )
    if any(each.topic is None and each.is_topic for each in delivery.actions(alarm)):
        raise UnresolvedError("its topic is not in the templates, so delivery cannot be followed")


def children_exist(context: Context, resource: Resource) -> Faults:
    """A composite's children must be read to be checked."""
    if missing := [name for name, child in context.alarm(resource).children.items() if child is None]:
        raise UnresolvedError(f"its rule names {missing[0]}, which is not in the templates")
    yield from ()


def pages_on_a_symptom(context: Context, resource: Resource) -> Faults:
    """Wake people for what users feel."""
    alarm = context.alarm(resource)
    if alarm.metrics and all(_CAUSES.search(metric.name) for metric in alarm.metrics) and pages(alarm):
        yield Fault(
            "pages-on-a-cause",
            "warning",
            f"It pages on {alarm.metrics[0].name}, which will wake someone while users are fine.",
            "Page on errors or latency, and send this one to a ticket topic.",
        )


@once_per_graph
def _senders(graph: Graph) -> dict[Resource | None, list[Alarm]]:
    return index(alarms(graph).values(), lambda alarm: [action.topic for action in delivery.actions(alarm)])


@once_per_graph
def _named_by_deployments(graph: Graph) -> dict[Alarm | None, list[Resource]]:
    def named(reader: Resource) -> list[Alarm | None]:
        names = [each["Name"] for each in reader["AlarmConfiguration"]["Alarms"]]
        names += [*reader["DeploymentConfiguration"]["Alarms"]["AlarmNames"], reader["ActionsSuppressor"]]
        names += [each["AlarmArn"] for each in reader["Monitors"]]
        return [find_alarm(graph, name.symbol, reader) for name in names]

    return index(
        graph.of_type(
            "CodeDeploy::DeploymentGroup", "ECS::Service", "AppConfig::Environment", "CloudWatch::CompositeAlarm"
        ),
        named,
    )
