"""SQS queues and their dead-letter queues."""

import json
from dataclasses import dataclass

from safe_deploy.template.alarms import Metric
from safe_deploy.template.graph import Graph
from safe_deploy.template.slos import declared_rpm
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, Value


@dataclass(frozen=True)
class Queue:
    """A queue, with SQS's defaults. A property raises `UnresolvedError` if the template does not settle it."""

    graph: Graph
    resource: Resource

    @property
    def visibility(self) -> float:
        """Seconds between attempts."""
        return self.resource["VisibilityTimeout"].number(30)

    @property
    def retention(self) -> float:
        """Seconds for which a message is kept."""
        return self.resource["MessageRetentionPeriod"].number(345_600)

    @property
    def is_fifo(self) -> bool:
        """Whether it keeps order."""
        return self.resource["FifoQueue"].flag()

    @property
    def is_side(self) -> bool:
        """Whether it is declared to have no traffic of its own, as one that messages are moved to."""
        return declared_rpm(self.resource) == 0

    @property
    def redrive(self) -> Value:
        """Its redrive policy, which may also be written as JSON text."""
        policy = self.resource["RedrivePolicy"]
        if isinstance(policy.raw, str) and policy.raw.lstrip().startswith("{"):
            try:
                return Value(json.loads(policy.raw), policy.name)
            except (ValueError, RecursionError):
                raise UnresolvedError("RedrivePolicy is not JSON") from None
        return policy

    @property
    def max_receives(self) -> int | None:
        """The attempts before the dead-letter queue, if there is one."""
        return int(self.redrive["maxReceiveCount"].number(10)) if self.redrive else None

    @property
    def dead_letters(self) -> "Queue | None":
        """Its dead-letter queue, if that was read."""
        found = self.graph.find("SQS::Queue", self.redrive["deadLetterTargetArn"].symbol, self.resource)
        return Queue(self.graph, found) if found else None

    def metric(self, name: str) -> Metric:
        """One of its metrics."""
        return Metric.of("AWS/SQS", name, QueueName=self.resource.name)
