"""Work through an SQS batch so that a failed or slow record never repeats its finished batch-mates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from safe_deploy_runtime import deadlines
from safe_deploy_runtime.entrypoints import Context, lambda_deadline


class BatchResponse(dict):  # type: ignore[type-arg]
    """Lambda's partial batch response. `untried` of its records were handed back without being started."""

    untried = 0


def process_batch(
    event: Mapping[str, Any], context: Context, handle: Callable[[dict[str, Any]], object]
) -> BatchResponse:
    """Call `handle` on each record, and return the response that has SQS redeliver the unfinished ones.

    A record fails when `handle` raises. No record starts unless twice the time of the slowest so far is left.
    On a FIFO queue, a failure also holds back the later records of its message group.
    """
    unfinished: list[str] = []
    blocked_groups: set[str] = set()
    response, due = BatchResponse(), lambda_deadline(context)
    slowest = 0.0
    for position, record in enumerate(event["Records"]):
        group = _ordered_group(record)
        if (position > 0 and due.remaining() <= 2 * slowest) or group in blocked_groups:
            unfinished.append(record["messageId"])
            response.untried += 1
            continue
        started = due.clock.now()
        try:
            with deadlines.under(due):
                handle(record)
        except Exception:
            from safe_deploy_runtime.logs import log

            log.exception("message %s failed", record["messageId"])
            unfinished.append(record["messageId"])
            if group is not None:
                blocked_groups.add(group)
        slowest = max(slowest, due.clock.now() - started)
    response["batchItemFailures"] = [{"itemIdentifier": message_id} for message_id in unfinished]
    return response


def _ordered_group(record: Mapping[str, Any]) -> str | None:
    # Standard queues have message groups too, for fairness, but keep no order in them.
    return str(record["attributes"]["MessageGroupId"]) if record.get("eventSourceARN", "").endswith(".fifo") else None
