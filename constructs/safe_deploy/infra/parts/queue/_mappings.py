"""Check the settings of a queue's event source mappings."""

import math
from collections.abc import Iterator

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambda_, aws_sqs as sqs
from constructs import Construct

from safe_deploy.infra.adapters import is_acknowledged, resource_of, seconds
from safe_deploy.model import options

_FIFO_BATCH_RULE = "SafeDeploy::fifo-batch-spends-receives"


def checked_window(batch_size: int, batch_window: cdk.Duration | None, fifo: bool) -> int:
    """The batch window in seconds, if it goes with the size and the kind of queue."""
    window = 0 if batch_window is None else math.ceil(seconds("batch_window", batch_window, 0, 300))
    if fifo and window:
        raise options.OptionError("batch_window", f"{window} s", "a FIFO queue takes none. Leave it out.")
    if options.whole("batch_size", batch_size, 1, 10 if fifo else 10_000) > 10 and not window:
        raise options.OptionError("batch_size", batch_size, "over 10, Lambda needs a batch_window of 1 s or more.")
    return window


def shared_receives(work_queue: Construct, queue: sqs.IQueue, batch_size: int) -> Iterator[str]:
    """A FIFO batch goes back together, and its messages cannot be sent again without losing their order."""
    if not any(is_acknowledged(each, _FIFO_BATCH_RULE) for each in (work_queue, queue)):
        yield (
            f"{work_queue.node.path} has batch_size={batch_size} on a FIFO queue. Messages behind a slow or failing "
            "one would use up their receives, and be dead-lettered without an attempt. Leave batch_size out, or "
            f"acknowledge {_FIFO_BATCH_RULE} on it if throughput matters more."
        )


def checked_concurrency(
    chosen: int | None, worker: lambda_.Function, expected_rpm: float | None, shards: int, sides: int
) -> tuple[int, int]:
    """The cap of each shard's mapping, and of each side queue's, which gets a quarter so that fresh work goes first."""

    def caps(total: int) -> tuple[int, int]:
        return max(2, total // shards), max(2, total // 4)

    def needed(total: int) -> int:
        return shards * caps(total)[0] + sides * caps(total)[1]

    reserved = resource_of(worker, lambda_.CfnFunction).reserved_concurrent_executions
    # Room for twice the expected traffic at a second a message.
    usual = min(max(10, math.ceil((expected_rpm or 0) / 30)), 1000)
    total = usual if chosen is None else options.whole("max_concurrency", chosen, 2, 1000)
    if reserved is None or options.is_token(reserved):
        return caps(total)
    for smaller in range(total, 1 if chosen is None else total - 1, -1):
        if needed(smaller) <= reserved:
            return caps(smaller)
    raise options.OptionError(
        "max_concurrency",
        total,
        f"the worker reserves only {reserved}, and throttled messages use up their attempts. "
        f"Reserve at least {needed(total)}.",
    )
