"""A queue with its worker, dead-letter queue and alarms."""

import json
from dataclasses import asdict, replace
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

from safe_deploy.infra.adapters import acknowledge, declare_traffic, resource_of, seconds, stack_of, warn
from safe_deploy.infra.inventory import check_at_synth
from safe_deploy.infra.kit import add_kit, can_take_kit, once_it_has_kit, tell
from safe_deploy.infra.oncall.alarms import OnCall
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.oncall.sli import Sli
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.parts.queue._alarms import QueueAlarms
from safe_deploy.infra.parts.queue._existing import ExistingQueues, is_fifo
from safe_deploy.infra.parts.queue._mappings import checked_concurrency, checked_window, shared_receives
from safe_deploy.infra.parts.queue._recovery import Recovery, RecoveryOptions
from safe_deploy.infra.parts.queue.durable import LONGEST_RETENTION_SECONDS, durable_queue, last_stop
from safe_deploy.infra.release.canary import CanaryRelease, timeout_of
from safe_deploy.infra.release.sharing import ReleaseOptions, check_release_options, release_of
from safe_deploy.model import objective as objectives, options, sources
from safe_deploy.model.objective import Objective
from safe_deploy.model.queueing import QueuePlan
from safe_deploy_runtime.queue_settings import variable_for

_SPILLOVER_DELAY_SECONDS = 30


class _MoreOptions(ReleaseOptions, RecoveryOptions, total=False):
    pass


class WorkQueue(Construct):
    """An SQS queue that feeds a worker's canary release. Both it and its dead-letter queue are kept on removal.

    Old messages and a failing worker page. A deep queue and a dead letter open a ticket.

    Args:
        worker: The handler. It reports failed records as `batchItemFailures`; if it raises, the whole batch is retried.
        fifo: Keep order within each message group. Senders then give a group id and a deduplication id.
        batch_size: The most records in one call: by default 10, or 1 on a FIFO queue. Over 10 needs a `batch_window`.
        batch_window: How long to wait for a fuller batch. By default not at all.
        max_concurrency: The most calls at once, from 2 to 1,000, so that a backlog cannot starve other functions.
        max_receives: The attempts before a message goes to the dead-letter queue.
        retention: How long a message may wait. By default 7 days, which leaves a dead letter at least 7 more.
        max_age: The wait that pages. By default 10 minutes, or longer if one message's retries would take that long.
        max_depth: The backlog that opens a ticket. By default five minutes of `expected_rpm`, and at least 1,000.
        queue: Your own queue. Settings that it leaves out are derived; unsafe ones are refused.
        dead_letter_queue: Your own dead-letter queue.
        more: Options of `CanaryRelease`, and those of docs/queues.md: `freshness`, `freshness_objective`,
            `sideline_after`, `expire_after`, `backoff`, `tenant_rate`, `shards` and `max_backlog`.
            The others are those of `Slo`.
    """

    queue: sqs.IQueue
    dead_letter_queue: sqs.IQueue
    shards: list[sqs.IQueue]
    """The queues that producers send to, starting with `queue`."""
    backlog_queue: sqs.IQueue | None
    spillover_queue: sqs.IQueue | None
    freshness_slo: Slo | None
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
        batch_size: int | None = None,
        batch_window: cdk.Duration | None = None,
        max_concurrency: int | None = None,
        max_receives: int | None = None,
        retention: cdk.Duration | None = None,
        max_age: cdk.Duration | None = None,
        max_depth: int | None = None,
        queue: sqs.IQueue | None = None,
        dead_letter_queue: sqs.IQueue | None = None,
        **more: Unpack[_MoreOptions],
    ) -> None:
        recovering = cast(
            RecoveryOptions, {name: each for name, each in more.items() if name in RecoveryOptions.__optional_keys__}
        )
        release = cast(ReleaseOptions, {name: each for name, each in more.items() if name not in recovering})
        check_release_options(release, WorkQueue.__init__, also=RecoveryOptions.__optional_keys__)
        timeout = timeout_of("worker", worker, scope)
        on_call = OnCall(pager, owner, runbook)
        availability = Objective.checked(objective, period_days)
        expected_rpm = objectives.checked_rpm(expected_rpm)
        fifo = is_fifo(fifo, queue, dead_letter_queue)
        recovery = Recovery.checked(recovering, fifo)
        freshness_objective = recovering.get("freshness_objective", objectives.DEFAULT_LATENCY_PERCENT)
        Objective.checked(freshness_objective, period_days, "freshness_objective")
        if recovery.for_the_worker and not can_take_kit(worker.runtime):
            name = recovery.for_the_worker[0]
            raise options.OptionError(
                name,
                getattr(recovery, name),
                "the kit's process_batch carries it out, so the worker must be Python 3.11 or later.",
            )
        batch_size = (1 if fifo else 10) if batch_size is None else batch_size
        window = checked_window(batch_size, batch_window, fifo)
        shards, sides = recovery.shards or 1, bool(recovery.sideline_after) + bool(recovery.tenant_rate)
        concurrency, side_concurrency = checked_concurrency(max_concurrency, worker, expected_rpm, shards, sides)
        own = ExistingQueues(queue, dead_letter_queue)
        plan = replace(
            own.plan(QueuePlan.least_visibility(timeout, window), retention, max_receives, fifo),
            backoff=recovery.backoff,
        )
        recovery.check_times(plan.visibility, plan.retention)
        age = plan.max_age(
            None if max_age is None else seconds("max_age", max_age, 1, LONGEST_RETENTION_SECONDS), recovery.freshness
        )
        depth = (
            max(1000, round(5 * (expected_rpm or 0)))
            if max_depth is None
            else options.whole("max_depth", max_depth, 1, 10**9)
        )
        super().__init__(scope, id)

        if recovery.for_the_worker:
            add_kit(worker)
        self.release = release_of(self, worker, availability, expected_rpm, release)
        self.release.notify(pager)
        self.alias = self.release.alias
        self.dead_letter_queue = last_stop(self, "DeadLetters", own.dead_letters, fifo=fifo)
        self.queue = queue or durable_queue(self, "Queue", fifo=fifo)
        self.shards = [self.queue, *(durable_queue(self, f"Shard{number}") for number in range(2, shards + 1))]
        self.backlog_queue = durable_queue(self, "Backlog") if recovery.sideline_after else None
        self.spillover_queue = durable_queue(self, "Spillover") if recovery.tenant_rate else None

        def connect(source: sqs.IQueue, cap: int) -> lambda_.EventSourceMapping:
            self._configure(source, plan)
            batching = cdk.Duration.seconds(window) if window else None
            settings = event_sources.SqsEventSource(
                source,
                batch_size=batch_size,
                max_batching_window=batching,
                max_concurrency=cap,
                report_batch_item_failures=True,
            )
            return self._connect(source, settings)

        watch = QueueAlarms(self, on_call, plan, age, depth, timeout + window)
        mappings = [connect(shard, concurrency) for shard in self.shards]
        self.mapping, self.alarms = mappings[0], [watch.dead_letters(self.dead_letter_queue)]
        for number, (shard, mapping) in enumerate(zip(self.shards, mappings, strict=True), 1):
            declare_traffic(resource_of(mapping, lambda_.CfnEventSourceMapping), expected_rpm and expected_rpm / shards)
            self.release.watch_queue(shard, batch_size=batch_size, batch_window=batch_window)
            self.alarms += watch.main(f"Shard{number}" if number > 1 else "", shard)
        for name, side in (("Backlog", self.backlog_queue), ("Spillover", self.spillover_queue)):
            if side:
                connect(side, side_concurrency)
                side.grant_send_messages(worker)
                resource = resource_of(side, sqs.CfnQueue)
                resource.delay_seconds = _SPILLOVER_DELAY_SECONDS if name == "Spillover" else None
                declare_traffic(resource, 0)
                self.alarms.append(watch.side(name, side))

        self._needs_producer = bool(recovery.shards or recovery.max_backlog)
        self._variable = variable_for(id), self._settings(plan, recovery)
        once_it_has_kit(worker, lambda: self._equip(worker, fifo))
        if fifo and batch_size > 1:
            check_at_synth(self, lambda _: shared_receives(self, self.queue, batch_size))
        self.freshness_slo = None
        if recovery.freshness:
            sli = Sli(
                sources.freshness(self.queue.queue_name), f"wait over {recovery.freshness:g} s for a first attempt"
            )
            # A stalled worker publishes nothing to this; the alarm on age pages for that.
            self.freshness_slo = Slo(
                self,
                "Freshness",
                sli=sli,
                pager=pager,
                owner=owner,
                runbook=runbook,
                objective=freshness_objective,
                period_days=period_days,
                expected_rpm=0,
            )

    def grant_send(self, grantee: iam.IGrantable) -> None:
        """Let `grantee` send messages. A function is also told what the kit's `Producer` needs to know."""
        for shard in self.shards:
            shard.grant_send_messages(grantee)
        tell(grantee, self, self.environment, with_kit=self._needs_producer)

    @property
    def environment(self) -> dict[str, str]:
        """What a container needs in its environment to use the kit's `Producer` with this queue."""
        return dict([self._variable])

    def _equip(self, worker: lambda_.Function, fifo: bool) -> None:
        """Give `process_batch` the settings, and let it resend what it has no time for and bury a last attempt."""
        tell(worker, self, self.environment)
        for queue in [] if fifo else [*self.shards, self.dead_letter_queue]:
            queue.grant_send_messages(worker)

    def _settings(self, plan: QueuePlan, recovery: Recovery) -> str:
        stack = stack_of(self)
        others = {
            "dead_letters": self.dead_letter_queue,
            "backlog": self.backlog_queue,
            "spillover": self.spillover_queue,
        }
        fields = {
            "base_url": f"https://sqs.{stack.region}.{stack.url_suffix}/{stack.account}/",
            "queues": [shard.queue_name for shard in self.shards],
            **{name: each.queue_name for name, each in others.items() if each},
            "visibility": plan.visibility,
            # An imported queue's own limit is not known, so its dead letters are left to SQS.
            "max_receives": plan.max_receives if isinstance(self.queue, sqs.Queue) else 0,
            **{name: value for name, value in asdict(recovery).items() if value and name != "shards"},
        }
        return json.dumps(fields, separators=(",", ":"))

    def _connect(self, queue: sqs.IQueue, source: event_sources.SqsEventSource) -> lambda_.EventSourceMapping:
        # Lambda refuses a second mapping of one queue to one alias. Under CDK's own id, ours takes the place of one
        # that the user had, and stays in place when this construct is renamed.
        id = f"SqsEventSource:{cdk.Names.node_unique_id(queue.node)}"
        if self.alias.node.try_find_child(id):
            raise options.OptionError(
                "queue",
                queue,
                "it feeds the worker's alias already. Remove your event source; this one keeps its logical id.",
            )
        self.alias.add_event_source(source)
        mapping = cast(lambda_.EventSourceMapping, self.alias.node.find_child(id))
        reason = "An SQS mapping takes no destination; the queue has a dead-letter queue."
        acknowledge(
            resource_of(mapping, lambda_.CfnEventSourceMapping),
            {"Serverless-LambdaEventSourceMappingDestination": reason},
        )
        return mapping

    def _configure(self, queue: sqs.IQueue, plan: QueuePlan) -> None:
        if not isinstance(queue, sqs.Queue):
            warn(
                self,
                "imported-queue",
                "The queue is imported, so it cannot be configured. It needs a visibility timeout of "
                f"{plan.visibility} s or "
                "more, a redrive policy to the dead-letter queue, and a shorter retention than that one's.",
            )
            return
        queue.apply_removal_policy(cdk.RemovalPolicy.RETAIN)
        resource = resource_of(queue, sqs.CfnQueue)
        resource.visibility_timeout = plan.visibility
        resource.message_retention_period = plan.retention
        resource.redrive_policy = {
            "deadLetterTargetArn": self.dead_letter_queue.queue_arn,
            "maxReceiveCount": plan.max_receives,
        }
