"""What becomes of healthy messages when a full batch takes longer than the worker's timeout."""

import math
from dataclasses import dataclass

from safe_deploy.template import functions
from safe_deploy.template.assets import handler_source
from safe_deploy.template.queues import Queue
from safe_deploy.template.roles import role_allows
from safe_deploy.template.stack import Resource
from safe_deploy.template.work_queues import told_to
from safe_deploy_runtime.entrypoints import RESERVE_SECONDS


@dataclass(frozen=True)
class Batches:
    """How a worker takes a backlog. One that `resends` puts what it has no time for back without spending a receive."""

    size: float
    timeout: float
    uses_process_batch: bool
    resends: bool

    @classmethod
    def read(cls, queue: Queue, mapping: Resource, worker: Resource) -> "Batches":
        """The batches that `mapping` gives `worker`."""
        is_ours = _uses_process_batch(worker, queue)
        resends = (
            is_ours
            and not queue.is_fifo
            and role_allows(queue.graph, worker["Role"].symbol, "sqs:SendMessage", worker, on=queue.resource.arn())
        )
        return cls(mapping["BatchSize"].number(10), functions.timeout(worker), is_ours, resends)

    def untried_share(self, seconds: float, max_receives: int) -> float:
        """The share of a backlog that is dead-lettered without being handled, since each return spends a receive."""
        if not self.uses_process_batch:
            return float(self.size * seconds > self.timeout)
        if seconds > self.timeout:
            return 1
        # It starts no record unless twice the time of the slowest is left.
        handled = max(1, math.ceil((self.timeout - RESERVE_SECONDS) / seconds - 2))
        return 0 if handled >= self.size or self.resends else float((1 - handled / self.size) ** max_receives)


def _uses_process_batch(worker: Resource, queue: Queue) -> bool:
    """Whether the worker has the queue's settings, and its handler's file does not loop over the records itself."""
    if not any(queue.resource.name in (*each.queues, each.backlog, each.spillover) for each in told_to(worker)):
        return False
    source = handler_source(worker)
    return "process_batch" in source or "Records" not in source
