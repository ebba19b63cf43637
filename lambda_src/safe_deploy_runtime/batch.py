"""Work through an SQS batch so that a failed or slow record never repeats its finished batch-mates."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

_RESERVE_MS = 500  # to return the response

_log = logging.getLogger(__name__)


class Context(Protocol):
    """The part of Lambda's context that a batch needs."""

    def get_remaining_time_in_millis(self) -> int: ...


class BatchResponse(dict):  # type: ignore[type-arg]
    """Lambda's partial batch response. `untried` of its records were handed back without being started."""

    untried = 0


def process_batch(
    event: Mapping[str, Any],
    context: Context,
    handle: Callable[[dict[str, Any]], object],
    *,
    clock: Callable[[], float] = time.monotonic,
) -> BatchResponse:
    """Call `handle` on each record, and return the response that has SQS redeliver the unfinished ones.

    A record fails when `handle` raises. No record starts unless twice the time of the slowest so far is left.
    On a FIFO queue, a failure also holds back the later records of its message group.
    """
    unfinished: list[str] = []
    blocked_groups: set[str] = set()
    response = BatchResponse()
    slowest_ms = 0.0
    for position, record in enumerate(event["Records"]):
        out_of_time = position > 0 and context.get_remaining_time_in_millis() < 2 * slowest_ms + _RESERVE_MS
        group = _ordered_group(record)
        if out_of_time or group in blocked_groups:
            unfinished.append(record["messageId"])
            response.untried += 1
            continue
        started = clock()
        try:
            handle(record)
        except Exception:
            _log.exception("message %s failed", record["messageId"])
            unfinished.append(record["messageId"])
            if group is not None:
                blocked_groups.add(group)
        slowest_ms = max(slowest_ms, (clock() - started) * 1000)
    response["batchItemFailures"] = [{"itemIdentifier": message_id} for message_id in unfinished]
    return response


def _ordered_group(record: Mapping[str, Any]) -> str | None:
    # Standard queues have message groups too, for fairness, but keep no order in them.
    return str(record["attributes"]["MessageGroupId"]) if record.get("eventSourceARN", "").endswith(".fifo") else None
