"""Follow each alarm to a person."""

import re

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults, pages
from safe_deploy.review.engine import check
from safe_deploy.template import delivery, references
from safe_deploy.template.alarms import Alarm, find_alarm
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, is_unknown

_CAUSES = re.compile(
    r"(?i)cpu|memory|disk|swap|freestorage|network(in|out)|concurrentexecutions|connections|consumed\w+capacity"
)


@check("CloudWatch::Alarm", "CloudWatch::CompositeAlarm")
def reaches_someone(context: Context, resource: Resource) -> Faults:
    """An alarm needs an action, or something that reads it."""
    alarm, graph = context.alarm(resource), context.graph
    has_actions = any(resource[key] for key in ("AlarmActions", "OKActions", "InsufficientDataActions"))
    if has_actions and not resource["ActionsEnabled"].flag(True):
        yield rules.ALARM_NOTIFIES_NOBODY.fault(
            "Its actions are switched off, so it will fire unheard.", fix="Set ActionsEnabled to true."
        )
    for action in resource["AlarmActions"]:
        if (
            not action.symbol.startswith("arn:")
            and not is_unknown(action.raw)
            and graph.find("SNS::Topic", action.symbol, resource)
        ):
            yield rules.ALARM_NOTIFIES_NOBODY.fault(
                "Its action is a topic's name, and CloudWatch takes only an ARN.",
                severity="error",
                fix="Use the topic's Ref.",
            )
    readers = [each for each in references.users(graph).get(resource, []) if not each.type.endswith("::Dashboard")]
    if not (
        resource["AlarmActions"]
        or alarm.parents
        or readers
        or alarm in _named_by_deployments(graph)
        or resource in references.exported(graph)
    ):
        yield rules.ALARM_NOTIFIES_NOBODY.fault(
            "It has no alarm action, and no composite or deployment reads it, so it will fire unheard."
        )
    if any(each.topic is None and each.is_topic for each in delivery.actions(alarm)):
        raise UnresolvedError("its topic is not in the templates, so delivery cannot be followed")


@check("CloudWatch::CompositeAlarm")
def children_exist(context: Context, resource: Resource) -> Faults:
    """A composite's children must be read to be checked."""
    if missing := [name for name, child in context.alarm(resource).children.items() if child is None]:
        raise UnresolvedError(f"its rule names {missing[0]}, which is not in the templates")
    yield from ()


@check("CloudWatch::Alarm")
def pages_on_a_symptom(context: Context, resource: Resource) -> Faults:
    """Wake people for what users feel."""
    alarm = context.alarm(resource)
    if alarm.metrics and all(_CAUSES.search(metric.name) for metric in alarm.metrics) and pages(alarm):
        yield rules.PAGES_ON_A_CAUSE.fault(
            f"It pages on {alarm.metrics[0].name}, which will wake someone while users are fine."
        )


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
