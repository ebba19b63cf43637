"""A work queue's alarms."""

from dataclasses import dataclass

from aws_cdk import aws_cloudwatch as cloudwatch, aws_sqs as sqs
from constructs import Construct

from safe_deploy.infra.oncall.alarms import OnCall
from safe_deploy.infra.parts.queue.durable import holds_messages, level
from safe_deploy.model import paging
from safe_deploy.model.metric_math import Rule
from safe_deploy.model.objective import Urgency
from safe_deploy.model.queueing import QueuePlan

_AGE = "ApproximateAgeOfOldestMessage"
_IN_FLIGHT_LIMIT = 120_000
_SIDE_QUEUE_SECONDS = 6 * 3600


@dataclass(frozen=True)
class QueueAlarms:
    """Builds them under `scope`. A message older than `age` seconds pages."""

    scope: Construct
    on_call: OnCall
    plan: QueuePlan
    age: float
    depth: int
    batch_seconds: float

    def main(self, prefix: str, queue: sqs.IQueue) -> list[cloudwatch.CfnAlarm]:
        """For a queue that producers send to."""
        name, in_flight = (
            queue.queue_name,
            level(queue, "ApproximateNumberOfMessagesNotVisible", "Maximum", 0.8 * _IN_FLIGHT_LIMIT),
        )
        failing = paging.failing_worker(name, self.batch_seconds, self.plan.max_receives)
        return [
            self._alarm(
                f"{prefix}Age",
                level(queue, _AGE, "Maximum", self.age),
                "page",
                f"a message has waited over {self.age:g} s. The worker is stalled or cannot keep up.",
            ),
            self._alarm(
                f"{prefix}Failing",
                failing,
                "page",
                "the worker fails most messages, which are heading for the dead-letter queue.",
            ),
            self._alarm(
                f"{prefix}Depth",
                holds_messages(queue, self.depth, "Minimum"),
                "ticket",
                f"over {self.depth:,} messages have been waiting for 5 min.",
            ),
            self._alarm(
                f"{prefix}Drain",
                paging.slow_drain(name),
                "ticket",
                "at this pace the backlog takes over an hour to drain. Raise max_concurrency.",
            ),
            self._alarm(
                f"{prefix}InFlight",
                in_flight,
                "ticket",
                f"it is near SQS's limit of {_IN_FLIGHT_LIMIT:,} messages in flight, past which none is delivered.",
            ),
        ]

    def side(self, prefix: str, queue: sqs.IQueue) -> cloudwatch.CfnAlarm:
        """For a queue whose messages are meant to wait."""
        age = min(_SIDE_QUEUE_SECONDS, self.plan.retention // 2)
        return self._alarm(
            f"{prefix}Age",
            level(queue, _AGE, "Maximum", age),
            "ticket",
            f"a message that was set aside has waited over {age} s, and will expire in the end.",
        )

    def dead_letters(self, queue: sqs.IQueue) -> cloudwatch.CfnAlarm:
        """For the dead-letter queue."""
        problem = (
            f"messages failed {self.plan.max_receives} times and are in the dead-letter queue. "
            "See safe-deploy dlq, before they expire."
        )
        return self._alarm("DeadLetterDepth", holds_messages(queue), "ticket", problem)

    def _alarm(self, id: str, rule: Rule, severity: Urgency, problem: str) -> cloudwatch.CfnAlarm:
        return self.on_call.alarm(self.scope, id, rule, severity, problem)
