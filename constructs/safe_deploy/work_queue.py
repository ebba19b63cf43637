"""A queue with its worker, dead-letter queue and alarms."""

import math
from typing import Unpack, cast

import aws_cdk as cdk
from aws_cdk import (
    aws_cloudwatch as cloudwatch,
    aws_iam as iam,
    aws_lambda as lambda_,
    aws_lambda_event_sources as event_sources,
    aws_sqs as sqs,
)
from constructs import Construct

from safe_deploy import options
from safe_deploy._alarms import OnCall
from safe_deploy._cdk import acknowledge, declare_traffic, resource_of, seconds, warn
from safe_deploy._existing_queues import ExistingQueues, is_fifo
from safe_deploy._queues import LONGEST_RETENTION_SECONDS, durable_queue, holds_messages, last_stop, level
from safe_deploy.budget import objective as objectives, paging
from safe_deploy.budget.objective import Objective
from safe_deploy.budget.queueing import QueuePlan
from safe_deploy.pager import Pager
from safe_deploy.release.canary import CanaryRelease, ReleaseOptions, check_release_options, release_of, timeout_of


class WorkQueue(Construct):
    """An SQS queue that feeds a worker's canary release. Both it and its dead-letter queue are kept on removal.

    Old messages and a failing worker page. A deep queue and a dead letter open a ticket.

    Args:
        worker: The handler. It reports failed records as `batchItemFailures`; if it raises, the whole batch is retried.
        fifo: Keep order within each message group. Senders then give a group id and a deduplication id.
        batch_size: The most records in one call. Over 10 needs a `batch_window`, and a standard queue.
        batch_window: How long to wait for a fuller batch. By default not at all.
        max_concurrency: The most calls at once, from 2 to 1,000, so that a backlog cannot starve other functions.
        max_receives: The attempts before a message goes to the dead-letter queue.
        retention: How long a message may wait. By default 7 days, which leaves a dead letter at least 7 more.
        max_age: The wait that pages. By default 10 minutes, or longer if one message's retries would take that long.
        max_depth: The backlog that opens a ticket. By default five minutes of `expected_rpm`, and at least 1,000.
        queue: Your own queue. Settings that it leaves out are derived; unsafe ones are refused.
        dead_letter_queue: Your own dead-letter queue.
        release: Options of `CanaryRelease`. The others are those of `Slo`.
    """

    queue: sqs.IQueue
    dead_letter_queue: sqs.IQueue
    mapping: lambda_.EventSourceMapping
    release: CanaryRelease
    alias: lambda_.Alias
    alarms: list[cloudwatch.CfnAlarm]

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        worker: lambda_.Function,
        pager: Pager,
        owner: str,
        runbook: str,
        objective: float = objectives.DEFAULT_PERCENT,
        period_days: int = objectives.DEFAULT_PERIOD_DAYS,
        expected_rpm: float | None = None,
        fifo: bool | None = None,
        batch_size: int = 10,
        batch_window: cdk.Duration | None = None,
        max_concurrency: int | None = None,
        max_receives: int | None = None,
        retention: cdk.Duration | None = None,
        max_age: cdk.Duration | None = None,
        max_depth: int | None = None,
        queue: sqs.IQueue | None = None,
        dead_letter_queue: sqs.IQueue | None = None,
        **release: Unpack[ReleaseOptions],
    ) -> None:
        check_release_options(release, WorkQueue.__init__)
        timeout = timeout_of("worker", worker, scope)
        on_call = OnCall(pager, owner, runbook)
        availability = Objective.checked(objective, period_days)
        expected_rpm = objectives.checked_rpm(expected_rpm)
        fifo = is_fifo(fifo, queue, dead_letter_queue)
        window = _batch_window(batch_size, batch_window, fifo)
        concurrency = _concurrency(max_concurrency, worker, expected_rpm)
        own = ExistingQueues(queue, dead_letter_queue)
        plan = own.plan(QueuePlan.least_visibility(timeout, window), retention, max_receives, fifo)
        age = plan.max_age(None if max_age is None else seconds("max_age", max_age, 1, LONGEST_RETENTION_SECONDS))
        depth = (
            max(1000, round(5 * (expected_rpm or 0)))
            if max_depth is None
            else options.whole("max_depth", max_depth, 1, 10**9)
        )
        super().__init__(scope, id)

        self.release = release_of(self, worker, availability, expected_rpm, release)
        self.alias = self.release.alias
        self.dead_letter_queue = last_stop(self, "DeadLetters", own.dead_letters, fifo=fifo)
        self.queue = queue or durable_queue(self, "Queue", fifo=fifo)
        self._configure(plan)

        source = event_sources.SqsEventSource(
            self.queue,
            batch_size=batch_size,
            max_batching_window=cdk.Duration.seconds(window) if window else None,
            max_concurrency=concurrency,
            report_batch_item_failures=True,
        )
        self.mapping = self._connect(source)
        mapping = resource_of(self.mapping, lambda_.CfnEventSourceMapping)
        declare_traffic(mapping, expected_rpm)
        acknowledge(
            mapping,
            {
                "Serverless-LambdaEventSourceMappingDestination": (
                    "An SQS mapping takes no destination; the queue has a dead-letter queue."
                )
            },
        )
        self.release.watch_queue(self.queue, batch_size=batch_size, batch_window=batch_window)
        self.alarms = self._add_alarms(on_call, plan, age, depth, timeout + window)

    def grant_send(self, grantee: iam.IGrantable) -> iam.Grant:
        """Let `grantee` send messages to the queue."""
        return self.queue.grant_send_messages(grantee)

    def _connect(self, source: event_sources.SqsEventSource) -> lambda_.EventSourceMapping:
        # Lambda refuses a second mapping of one queue to one alias. Under CDK's own id, ours takes the place of one
        # that the user had, and stays in place when this construct is renamed.
        id = f"SqsEventSource:{cdk.Names.node_unique_id(self.queue.node)}"
        if self.alias.node.try_find_child(id):
            raise options.OptionError(
                "queue",
                self.queue,
                "it feeds the worker's alias already. Remove your event source; this one keeps its logical id.",
            )
        self.alias.add_event_source(source)
        return cast(lambda_.EventSourceMapping, self.alias.node.find_child(id))

    def _configure(self, plan: QueuePlan) -> None:
        if not isinstance(self.queue, sqs.Queue):
            warn(
                self,
                "imported-queue",
                "The queue is imported, so it cannot be configured. It needs a visibility timeout of "
                f"{plan.visibility} s or "
                "more, a redrive policy to the dead-letter queue, and a shorter retention than that one's.",
            )
            return
        self.queue.apply_removal_policy(cdk.RemovalPolicy.RETAIN)
        resource = resource_of(self.queue, sqs.CfnQueue)
        resource.visibility_timeout = plan.visibility
        resource.message_retention_period = plan.retention
        resource.redrive_policy = {
            "deadLetterTargetArn": self.dead_letter_queue.queue_arn,
            "maxReceiveCount": plan.max_receives,
        }

    def _add_alarms(
        self, on_call: OnCall, plan: QueuePlan, age: float, depth: int, batch_seconds: float
    ) -> list[cloudwatch.CfnAlarm]:
        name = self.queue.queue_name
        too_old = level(self.queue, "ApproximateAgeOfOldestMessage", "Maximum", age)
        failing = paging.failing_worker(name, batch_seconds, plan.max_receives)
        return [
            on_call.alarm(
                self,
                "Age",
                too_old,
                "page",
                f"a message has waited over {age:g} s. The worker is stalled or cannot keep up.",
            ),
            on_call.alarm(
                self,
                "Failing",
                failing,
                "page",
                "the worker fails most messages, which are heading for the dead-letter queue.",
            ),
            on_call.alarm(
                self,
                "Depth",
                holds_messages(self.queue, depth, "Minimum"),
                "ticket",
                f"over {depth:,} messages have been waiting for 5 min.",
            ),
            on_call.alarm(
                self,
                "DeadLetterDepth",
                holds_messages(self.dead_letter_queue),
                "ticket",
                f"messages failed {plan.max_receives} times and are in the dead-letter queue. "
                "Redrive them before they expire.",
            ),
        ]


def _batch_window(batch_size: int, batch_window: cdk.Duration | None, fifo: bool) -> int:
    window = 0 if batch_window is None else math.ceil(seconds("batch_window", batch_window, 0, 300))
    if fifo and window:
        raise options.OptionError("batch_window", f"{window} s", "a FIFO queue takes none. Leave it out.")
    if options.whole("batch_size", batch_size, 1, 10 if fifo else 10_000) > 10 and not window:
        raise options.OptionError("batch_size", batch_size, "over 10, Lambda needs a batch_window of 1 s or more.")
    return window


def _concurrency(chosen: int | None, worker: lambda_.Function, expected_rpm: float | None) -> int:
    reserved = resource_of(worker, lambda_.CfnFunction).reserved_concurrent_executions
    # Room for twice the expected traffic at a second a message.
    usual = min(max(10, math.ceil((expected_rpm or 0) / 30)), 1000)
    cap = usual if chosen is None else options.whole("max_concurrency", chosen, 2, 1000)
    if reserved is None or options.is_token(reserved) or cap <= reserved:
        return cap
    if chosen is None and reserved >= 2:
        return int(reserved)
    raise options.OptionError(
        "max_concurrency",
        cap,
        f"the worker reserves only {reserved}, and throttled messages use up their attempts. "
        "Reserve at least as many, and at least 2.",
    )
