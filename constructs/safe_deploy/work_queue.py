"""A queue with its worker, dead-letter queue and alarms."""

import math
from typing import Any, Unpack

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch, aws_iam as iam, aws_lambda as lambda_, aws_sqs as sqs
from constructs import Construct

from safe_deploy import options
from safe_deploy._alarms import OnCall
from safe_deploy._cdk import acknowledge, declare_traffic, resource_of, seconds, warn
from safe_deploy._queues import LONGEST_RETENTION_SECONDS, durable_queue, holds_messages, last_stop
from safe_deploy.budget import objective as objectives, paging
from safe_deploy.budget.metric_math import Rule
from safe_deploy.budget.objective import Objective
from safe_deploy.budget.queueing import DEFAULT_RETENTION_SECONDS, QueuePlan
from safe_deploy.budget.sources import queue_metric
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
        fifo = _is_fifo(fifo, queue, dead_letter_queue)
        window = _batch_window(batch_size, batch_window, fifo)
        concurrency = _concurrency(max_concurrency, worker, expected_rpm)
        own = _Existing(queue, dead_letter_queue)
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
        self.dead_letter_queue = own.dead_letters or last_stop(self, "DeadLetters", fifo=fifo)
        self.queue = queue or durable_queue(self, "Queue", fifo=fifo)
        self._configure(plan)

        self.queue.grant_consume_messages(worker)
        self.mapping = lambda_.EventSourceMapping(
            self,
            "Mapping",
            target=self.alias,
            event_source_arn=self.queue.queue_arn,
            batch_size=batch_size,
            max_batching_window=cdk.Duration.seconds(window) if window else None,
            max_concurrency=concurrency,
            report_batch_item_failures=True,
        )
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

    def _configure(self, plan: QueuePlan) -> None:
        if isinstance(self.dead_letter_queue, sqs.Queue):
            self.dead_letter_queue.apply_removal_policy(cdk.RemovalPolicy.RETAIN)
            dead_letters = resource_of(self.dead_letter_queue, sqs.CfnQueue)
            dead_letters.message_retention_period = dead_letters.message_retention_period or LONGEST_RETENTION_SECONDS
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
        too_old = Rule({"value": queue_metric(name, "ApproximateAgeOfOldestMessage", "Maximum")}, 60, age, periods=2)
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
                holds_messages(self.queue, depth, minutes=5),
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


class _Existing:
    """What the user's own queues have set already."""

    def __init__(self, queue: sqs.IQueue | None, dead_letter_queue: sqs.IQueue | None) -> None:
        self._resource = resource_of(queue, sqs.CfnQueue) if isinstance(queue, sqs.Queue) else None
        self._redrive = queue.dead_letter_queue if isinstance(queue, sqs.Queue) else None
        if self._redrive:
            options.refuse_together(
                "a queue that has a dead-letter queue", "that one is used.", dead_letter_queue=dead_letter_queue
            )
        self.dead_letters = self._redrive.queue if self._redrive else dead_letter_queue
        if queue is not None and self._resource is None and self.dead_letters is None:
            raise options.OptionError(
                "queue",
                queue,
                "it is imported, so it cannot be given a dead-letter queue. Pass its own as dead_letter_queue.",
            )

    def plan(
        self, least_visibility: int, retention: cdk.Duration | None, max_receives: int | None, fifo: bool
    ) -> QueuePlan:
        """Their settings where they have any, the options' otherwise."""
        visibility = _setting(self._resource, "visibility_timeout") or least_visibility
        if visibility < least_visibility:
            raise options.OptionError(
                "queue.visibility_timeout",
                visibility,
                f"messages would be worked on twice. Leave it out, or set {least_visibility} s or more.",
            )
        kept = _setting(self._resource, "message_retention_period")
        if kept:
            options.refuse_together("a queue that has a retention period", "set it there.", retention=retention)
        elif retention is not None:
            kept = math.ceil(seconds("retention", retention, 60, LONGEST_RETENTION_SECONDS))
        kept = kept or DEFAULT_RETENTION_SECONDS
        dead = resource_of(self.dead_letters, sqs.CfnQueue) if isinstance(self.dead_letters, sqs.Queue) else None
        dead_kept = _setting(dead, "message_retention_period") or LONGEST_RETENTION_SECONDS
        if kept >= dead_kept:
            raise options.OptionError(
                "retention",
                f"{kept} s",
                f"the dead-letter queue keeps messages for {dead_kept} s, so they could expire on arrival. "
                "Make the source's shorter.",
            )
        if self._redrive:
            options.refuse_together("a queue that has a dead-letter queue", "set it there.", max_receives=max_receives)
            max_receives = int(self._redrive.max_receive_count)
        return QueuePlan(
            visibility, kept, options.whole("max_receives", 5 if max_receives is None else max_receives, 1, 1000), fifo
        )


def _setting(queue: sqs.CfnQueue | None, name: str) -> int | None:
    value: Any = getattr(queue, name, None)
    return None if value is None else options.whole(f"queue.{name}", value, 0, LONGEST_RETENTION_SECONDS)


def _is_fifo(fifo: bool | None, queue: sqs.IQueue | None, dead_letter_queue: sqs.IQueue | None) -> bool:
    kinds = [] if fifo is None else [options.flag("fifo", fifo)]
    for option, given in (("queue", queue), ("dead_letter_queue", dead_letter_queue)):
        if given is not None:
            if not hasattr(given, "queue_url"):
                raise options.OptionError(option, given, "pass an aws_sqs.IQueue.")
            if kinds and kinds[0] != given.fifo:
                raise options.OptionError(
                    option, given, "fifo, queue and dead_letter_queue must be all FIFO or all standard."
                )
            kinds.append(given.fifo)
    return any(kinds)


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
