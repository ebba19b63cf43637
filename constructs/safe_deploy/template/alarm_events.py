"""The EventBridge rules that an alarm sets off when it fires."""

import re
from typing import Any

from safe_deploy.template import event_patterns
from safe_deploy.template.graph import Graph, once_per_graph
from safe_deploy.template.stack import Resource

_ABOUT_ALARMS = re.compile(r"aws\.cloudwatch|CloudWatch Alarm State Change|:alarm:")


def is_about_alarms(rule: Resource) -> bool:
    """Whether a rule's pattern names CloudWatch's events or an alarm."""
    return bool(_ABOUT_ALARMS.search(rule["EventPattern"].symbol))


@once_per_graph
def rules(graph: Graph) -> list[Resource]:
    """The enabled rules on the default bus whose patterns are about alarms."""
    return [
        rule
        for rule in graph.of_type("Events::Rule")
        if is_about_alarms(rule)
        and rule["State"].symbol != "DISABLED"
        and rule["EventBusName"].symbol.rpartition("/")[2] in ("", "default")
    ]


def sets_off(alarm: Resource, rule: Resource) -> bool:
    """Whether the rule's pattern passes the event of the alarm's change to ALARM."""
    stack = alarm.stack
    event: dict[str, Any] = {
        "source": ["aws.cloudwatch"],
        "detail-type": ["CloudWatch Alarm State Change"],
        "account": [stack.account],
        "region": [stack.region],
        "resources": [alarm.arn()],
        "detail": {
            "alarmName": [alarm.name],
            "state": {"value": ["ALARM"]},
            "previousState": {"value": ["OK", "INSUFFICIENT_DATA"]},
        },
    }
    is_beside = (rule.stack.region, rule.stack.account) == (stack.region, stack.account)
    return is_beside and event_patterns.passes(event, rule["EventPattern"], stack)
