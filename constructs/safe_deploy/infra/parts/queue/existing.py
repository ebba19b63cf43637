"""What the user's own queues have set already, and whether it is safe."""

import math
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_sqs as sqs

from safe_deploy.infra.base.adapters import resource_of, same, seconds
from safe_deploy.infra.parts.queue.durable import LONGEST_RETENTION_SECONDS
from safe_deploy.model import options
from safe_deploy.model.queueing import DEFAULT_RETENTION_SECONDS, QueuePlan


class ExistingQueues:
    """The `queue` and `dead_letter_queue` options."""

    def __init__(self, queue: sqs.IQueue | None, dead_letter_queue: sqs.IQueue | None) -> None:
        self._resource = resource_of(queue, sqs.CfnQueue) if isinstance(queue, sqs.Queue) else None
        self._redrive = queue.dead_letter_queue if isinstance(queue, sqs.Queue) else None
        if self._resource and self._resource.redrive_policy and not self._redrive:
            raise options.OptionError(
                "queue",
                queue,
                "a WorkQueue or an override has set its redrive policy already. "
                "Use one WorkQueue, and the queue's dead_letter_queue option.",
            )
        if queue and dead_letter_queue and same(queue, dead_letter_queue):
            raise options.OptionError("dead_letter_queue", dead_letter_queue, "pass a queue other than the source.")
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
                "queue.retention_period" if _setting(self._resource, "message_retention_period") else "retention",
                f"{kept} s",
                f"the dead-letter queue keeps messages for {dead_kept} s, so they could expire on arrival. "
                "Make the source's shorter, once it holds no older message.",
            )
        if self._redrive:
            options.refuse_together("a queue that has a dead-letter queue", "set it there.", max_receives=max_receives)
            max_receives = int(self._redrive.max_receive_count)
        return QueuePlan(
            visibility,
            kept,
            options.whole("max_receives", 5 if max_receives is None else max_receives, 1, 1000),
            fifo,
            _setting(self._resource, "delay_seconds") or 0,
        )


def _setting(queue: sqs.CfnQueue | None, name: str) -> int | None:
    value: Any = getattr(queue, name, None)
    return None if value is None else options.whole(f"queue.{name}", value, 0, LONGEST_RETENTION_SECONDS)


def is_fifo(fifo: bool | None, queue: sqs.IQueue | None, dead_letter_queue: sqs.IQueue | None) -> bool:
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
