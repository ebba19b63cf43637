"""A work queue's alarms."""

from collections.abc import Iterator

from aws_cdk import aws_sqs as sqs

from safe_deploy.infra.parts.queue.durable import holds_messages, level, name_of
from safe_deploy.infra.parts.queue.setup import QueueSetup
from safe_deploy.model import paging
from safe_deploy.model.metric_math import Rule
from safe_deploy.model.objective import Urgency

_AGE = "ApproximateAgeOfOldestMessage"
_IN_FLIGHT_LIMIT = 120_000
_SIDE_QUEUE_SECONDS = 6 * 3600

QueueAlarm = tuple[str, Rule, Urgency, str]
"""Its id, its rule, who is told, and the problem."""


def main(setup: QueueSetup, prefix: str, queue: sqs.IQueue) -> Iterator[QueueAlarm]:
    """For a queue that producers send to."""
    problem = f"a message has waited over {setup.max_age:g} s. The worker is stalled or cannot keep up."
    yield f"{prefix}Age", level(queue, _AGE, "Maximum", setup.max_age), "page", problem

    failing = paging.failing_worker(name_of(queue), setup.batch_seconds, setup.plan.max_receives)
    problem = "the worker fails most messages, which are heading for the dead-letter queue."
    yield f"{prefix}Failing", failing, "page", problem

    problem = f"over {setup.max_depth:,} messages have been waiting for 5 min."
    yield f"{prefix}Depth", holds_messages(queue, setup.max_depth, "Minimum"), "ticket", problem

    problem = "at this pace the backlog takes over an hour to drain. Raise max_concurrency."
    yield f"{prefix}Drain", paging.slow_drain(name_of(queue)), "ticket", problem

    in_flight = level(queue, "ApproximateNumberOfMessagesNotVisible", "Maximum", 0.8 * _IN_FLIGHT_LIMIT)
    problem = f"it is near SQS's limit of {_IN_FLIGHT_LIMIT:,} messages in flight, past which none is delivered."
    yield f"{prefix}InFlight", in_flight, "ticket", problem


def side(setup: QueueSetup, prefix: str, queue: sqs.IQueue) -> QueueAlarm:
    """For a queue whose messages are meant to wait."""
    age = min(_SIDE_QUEUE_SECONDS, setup.plan.retention // 2)
    problem = f"a message that was set aside has waited over {age} s, and will expire in the end."
    return f"{prefix}Age", level(queue, _AGE, "Maximum", age), "ticket", problem


def dead_letters(setup: QueueSetup, queue: sqs.IQueue) -> QueueAlarm:
    """For the dead-letter queue."""
    problem = (
        f"messages failed {setup.plan.max_receives} times and are in the dead-letter queue. "
        "See safe-deploy dlq, before they expire."
    )
    return "DeadLetterDepth", holds_messages(queue), "ticket", problem
