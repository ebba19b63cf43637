"""The deployed state of the alarms that tell a person."""

from collections.abc import Iterator
from typing import Any

from safe_deploy.ops.session import Session
from safe_deploy.ops.stacks import in_chunks
from safe_deploy.template import delivery
from safe_deploy.template.alarms import alarms
from safe_deploy.template.graph import Graph


def notifying(session: Session, graph: Graph) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each one's title, its severity, and what CloudWatch says of it."""
    heard = {alarm.resource.name: alarm for alarm in alarms(graph).values() if delivery.actions(alarm)}
    for names in in_chunks(list(heard), 100):
        pages = session.client("cloudwatch").get_paginator("describe_alarms")
        for page in pages.paginate(AlarmNames=names, AlarmTypes=["MetricAlarm", "CompositeAlarm"]):
            for each in [*page.get("MetricAlarms", []), *page.get("CompositeAlarms", [])]:
                alarm = heard[each["AlarmName"]]
                yield alarm.resource.title, delivery.actions(alarm)[0].severity, each
