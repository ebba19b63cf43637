"""Work through a batch of SQS messages: expire, move, handle or hand back each one, and lose none.

A message is deleted only by leaving it out of the response, so a move always sends before it deletes.
"""

from __future__ import annotations

import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import safe_deploy_runtime as kit  # kit.log loads on first use, which keeps Powertools out of a healthy cold start
from safe_deploy_runtime import batch_writes, deadlines, messages, queue_settings, sli
from safe_deploy_runtime.entrypoints import Context, lambda_deadline
from safe_deploy_runtime.errors import PartialFailureError, finished
from safe_deploy_runtime.messages import Record
from safe_deploy_runtime.queue_settings import QueueSettings
from safe_deploy_runtime.shedding import TokenBucket

Handle = Callable[[Record], object]

_FEWEST_RECEIVES_TO_ANNOTATE = 3  # with fewer, deleting the last attempt would hide a failing worker from its alarm
_counting = threading.Lock()


class BatchResponse(dict):  # type: ignore[type-arg]
    """Lambda's partial batch response. `untried` records were not started; `returned_untried` of them come back."""

    untried = 0
    returned_untried = 0


def process_batch(event: Mapping[str, Any], context: Context, handle: Handle, *, sqs: Any = None) -> BatchResponse:
    """Call `handle` on each record, and return the response that has SQS redeliver the unfinished ones.

    A record fails when `handle` raises. No record starts unless twice the time of the slowest so far is left.
    On a FIFO queue, a failure also holds back the later records of its message group. The options of the record's
    `WorkQueue` apply by themselves.
    """
    records = event["Records"]
    queue = records[0].get("eventSourceARN", "").rpartition(":")[2] if records else ""
    with deadlines.under(lambda_deadline(context)):
        return Batch(queue, queue_settings.owning(queue), sqs).run(records, handle)


class Batch:
    """One batch from `queue`, under the current deadline."""

    def __init__(self, queue: str, settings: QueueSettings, sqs: Any = None) -> None:
        self._queue, self._settings, self._given_sqs = queue, settings, sqs
        self._due = deadlines.current()
        self._is_side_queue = queue in (settings.backlog, settings.spillover)
        self._counts: Counter[str] = Counter()

    @property
    def _sqs(self) -> Any:
        return self._given_sqs or queue_settings.sqs_client()

    def run(self, records: list[Record], handle: Handle) -> BatchResponse:
        """Deal with every record."""
        failed, skipped = self._attempt(staying := self._triage(records), handle)
        unfinished = {record["messageId"] for record in [*self._after_failure(failed), *skipped]}
        response = BatchResponse(
            batchItemFailures=[
                {"itemIdentifier": each["messageId"]} for each in records if each["messageId"] in unfinished
            ]
        )
        response.untried, response.returned_untried = len(records) - len(staying) + len(skipped), len(skipped)
        self._publish()
        return response

    def _age(self, record: Record) -> float:
        sent, _ = messages.history(record, was_moved=self._is_side_queue)
        return 0 if sent is None else self._due.clock.epoch() - sent

    def _triage(self, records: list[Record]) -> list[Record]:
        """The records to handle here, once the others have expired or been moved."""
        settings, gone = self._settings, set()
        leaving: dict[str | None, list[Record]] = {}
        for record in records:
            if settings.expire_after and self._age(record) > settings.expire_after:
                gone.add(record["messageId"])
                self._counts["Expired"] += 1
                self._count_first_attempt(record, is_late=True)
            elif not self._is_side_queue:
                leaving.setdefault(self._side_queue_for(record), []).append(record)
        for queue, movers in leaving.items():
            moved = (
                self._move(queue, [(each, {messages.MOVED: self._note(each)}) for each in movers]) if queue else set()
            )
            self._counts["Moved"] += len(moved)
            gone |= moved
        return [record for record in records if record["messageId"] not in gone]

    def _side_queue_for(self, record: Record) -> str | None:
        settings, tenant = self._settings, record.get("attributes", {}).get("MessageGroupId")
        if settings.sideline_after and self._age(record) > settings.sideline_after:
            return settings.backlog
        if settings.tenant_rate and tenant:
            with _counting:
                return (
                    settings.spillover
                    if _bucket(settings.spillover, tenant, settings.tenant_rate).take(self._due.clock.now())
                    else None
                )
        return None

    def _note(self, record: Record) -> str:
        sent, attempted = messages.history(record, was_moved=False)
        return f"{round(1000 * (sent or self._due.clock.epoch()))},{attempted:d}"

    def _move(self, queue: str, movers: list[tuple[Record, dict[str, str]]]) -> set[str]:
        """Send copies with these attributes added. Returns the ids of those that are known to have arrived."""
        entries = {
            record["messageId"]: entry for record, added in movers if (entry := messages.as_entry(record, added))
        }
        try:
            batch_writes.send_messages(self._sqs, self._settings.url(queue), entries.values())
        except PartialFailureError as error:
            kit.log.warning("%s; those stay in their queue", error)
            unsent = {id(entry) for entry in error.unsent}
            return {message_id for message_id, entry in entries.items() if id(entry) not in unsent}
        return set(entries)

    def _attempt(self, records: list[Record], handle: Handle) -> tuple[list[tuple[Record, Exception]], list[Record]]:
        """The records that failed, and those that were not started."""
        failed, skipped = [], []
        blocked_groups: set[str] = set()
        clock, slowest = self._due.clock, 0.0
        for position, record in enumerate(records):
            # Standard queues have message groups too, for fairness, but keep no order in them.
            group = record["attributes"]["MessageGroupId"] if self._queue.endswith(".fifo") else None
            if (position > 0 and self._due.remaining() <= 2 * slowest) or group in blocked_groups:
                skipped.append(record)
                continue
            self._count_first_attempt(record, is_late=self._age(record) > (self._settings.freshness or 0))
            started = clock.now()
            try:
                with sli.tracing(record.get("attributes", {}).get("AWSTraceHeader")):
                    finished(handle(record))
            except Exception as error:
                kit.log.exception("message %s failed", record["messageId"])
                failed.append((record, error))
                blocked_groups.update(filter(None, [group]))
            slowest = max(slowest, clock.now() - started)
        return failed, skipped

    def _count_first_attempt(self, record: Record, is_late: bool) -> None:
        # A tenant's excess waits by design, and must not spend everyone's budget.
        counts = self._settings.freshness and self._queue != self._settings.spillover
        if counts and not messages.history(record, was_moved=self._is_side_queue)[1]:
            self._counts["FirstAttempts"] += 1
            self._counts["Late"] += is_late

    def _after_failure(self, failed: list[tuple[Record, Exception]]) -> list[Record]:
        """Dead-letter last attempts with their error, and delay the rest. SQS does both by itself if this cannot."""
        settings, buried = self._settings, set()
        if (
            settings.dead_letters
            and settings.max_receives >= _FEWEST_RECEIVES_TO_ANNOTATE
            and not self._queue.endswith(".fifo")
        ):
            last = [
                (record, {messages.ERROR: _describe(error)})
                for record, error in failed
                if messages.receives(record) >= settings.max_receives
            ]
            buried = self._move(settings.dead_letters, last) if last else set()
            for _ in buried:
                sli.fail("dead-lettered")
        returning = [record for record, _ in failed if record["messageId"] not in buried]
        if settings.backoff:
            longest = [
                min(settings.backoff, settings.visibility * 2 ** min(messages.receives(each) - 1, 20))
                for each in returning
            ]
            waits = [most / 2 + self._due.clock.jitter(most / 2) for most in longest]
            if returning:
                hide(self._sqs, settings.url(self._queue), list(zip(returning, waits, strict=True)))
        return returning

    def _publish(self) -> None:
        if not any(self._counts.values()):
            return
        names = ["Expired", "Moved", *(["FirstAttempts", "Late"] if self._settings.freshness else [])]
        directive = {
            "Namespace": "SafeDeploy",
            "Dimensions": [["QueueName"]],
            "Metrics": [{"Name": name, "Unit": "Count"} for name in names],
        }
        line = {
            "_aws": {"Timestamp": int(self._due.clock.epoch() * 1000), "CloudWatchMetrics": [directive]},
            "QueueName": self._settings.queues[0],
        }
        sys.stdout.write(f"\n{json.dumps(line | {name: self._counts[name] for name in names})}\n")


def hide(sqs: Any, queue_url: str, waits: list[tuple[Record, float]]) -> None:
    """Keep each record from other consumers for so many seconds. If that fails it only comes back sooner."""
    entries = [
        {"Id": str(n), "ReceiptHandle": record["receiptHandle"], "VisibilityTimeout": round(seconds)}
        for n, (record, seconds) in enumerate(waits)
    ]
    for start in range(0, len(entries), 10):
        try:
            problems = sqs.change_message_visibility_batch(QueueUrl=queue_url, Entries=entries[start : start + 10]).get(
                "Failed"
            )
        except Exception as error:
            problems = error
        if problems:
            kit.log.warning("could not change a visibility timeout: %s", problems)


@lru_cache(maxsize=10_000)
def _bucket(queue: str | None, tenant: str, rate: float) -> TokenBucket:
    return TokenBucket(rate, max(rate, 1))


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".encode("unicode_escape").decode()[:300]
