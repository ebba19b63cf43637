"""Send dead letters back. Each is sent before it is deleted, so an interruption can repeat one but never lose it."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from botocore.exceptions import ClientError

from safe_deploy.ops.dead_letters import DeadLetterQueue, failure_record, reading
from safe_deploy.ops.session import OpsError, Session, error_code
from safe_deploy_runtime import batch_writes, messages
from safe_deploy_runtime.errors import PartialFailureError
from safe_deploy_runtime.messages import Record

Select = Callable[[Record], Record | None]
"""Gives the message to send in a dead letter's place, or None to leave it."""

_NO_MOVE_TASKS = ("InvalidAction", "UnsupportedOperation", "AWS.SimpleQueueService.UnsupportedOperation")


@dataclass
class Replay:
    """At most `rate` messages a second. `progress` hears of each that is sent."""

    session: Session
    queue: DeadLetterQueue
    rate: int
    progress: Callable[[int], object]
    sleep: Callable[[float], None] = time.sleep
    now: Callable[[], float] = time.monotonic
    read: int = 0
    """How many `selected` has looked at."""

    def everything(self) -> int:
        """Use SQS's own move task where it applies. Returns how many were sent."""
        if len(self.queue.sources) == 1:
            try:
                return self._move_task()
            except ClientError as error:
                if error_code(error) not in _NO_MOVE_TASKS:
                    raise
        return self.selected(lambda record: record, hold_seconds=10 / self.rate)

    def _move_task(self) -> int:
        sqs, source = self.session.client("sqs"), self.queue.resource.arn()

        def latest() -> dict[str, object]:
            return dict(next(iter(sqs.list_message_move_tasks(SourceArn=source).get("Results", [])), {}))

        earlier = latest()
        if earlier.get("Status") == "RUNNING":  # one that an interrupted run started is followed to its end
            earlier = {}
        else:
            sqs.start_message_move_task(
                SourceArn=source, DestinationArn=self.queue.sources[0].arn(), MaxNumberOfMessagesPerSecond=self.rate
            )
        moved = 0
        while True:
            self.sleep(1)
            if (task := latest()) == earlier:
                continue
            total = int(str(task.get("ApproximateNumberOfMessagesMoved", 0)))
            self.progress(total - moved)
            moved = total
            if task["Status"] == "COMPLETED":
                return moved
            if task["Status"] != "RUNNING":
                raise OpsError(
                    f"SQS's move task is {task['Status']} after {moved:,} messages: "
                    f"{task.get('FailureReason', 'no reason given')}. The rest are still there."
                )

    def selected(self, select: Select, hold_seconds: float) -> int:
        """Send what `select` chooses, holding the others for `hold_seconds` so that each is read once."""
        if not self.queue.sources and not self.queue.function:
            raise OpsError(
                f"several functions share {self.queue.resource.title}, so its events cannot be told apart. "
                "Export them instead."
            )
        sent, next_at = 0, self.now()
        with reading(self.session, self.queue.url, hold_seconds) as reader:
            for batch in reader.batches():
                self.read += len(batch)
                chosen = [record for record in map(select, batch) if record]
                # A FIFO queue's go one at a time, so that a failure cannot reorder them.
                step = min(self.rate, 10) if self.queue.sources and not self.queue.url.endswith(".fifo") else 1
                for part in (chosen[start : start + step] for start in range(0, len(chosen), step)):
                    self.sleep(max(next_at - self.now(), 0))
                    next_at = max(next_at, self.now()) + len(part) / self.rate
                    arrived, problem = self._send(part)
                    if undeleted := reader.delete(arrived):
                        problem = (
                            f"{undeleted[0]['messageId']} was sent but could not be deleted, so a rerun will send it "
                            "again"
                        )
                    sent += len(arrived)
                    self.progress(len(arrived))
                    if problem:
                        raise OpsError(f"stopped after {sent:,} messages: {problem}. The rest are still there.")
        return sent

    def _send(self, records: list[Record]) -> tuple[list[Record], str | None]:
        """The records that arrived, and what kept any other from it."""
        if not self.queue.sources:
            for record in records:
                payload = json.dumps(failed["requestPayload"]) if (failed := failure_record(record)) else record["body"]
                self.session.client("lambda").invoke(
                    FunctionName=self.queue.function, InvocationType="Event", Payload=payload
                )
            return records, None
        entries = [self._entry(record) for record in records]
        try:
            batch_writes.send_messages(self.session.client("sqs"), self.queue.sources[0].ref(), entries)
        except PartialFailureError as error:
            unsent = {id(entry) for entry in error.unsent}
            return [record for record, entry in zip(records, entries, strict=True) if id(entry) not in unsent], str(
                error
            )
        return records, None

    def _entry(self, record: Record) -> dict[str, object]:
        theirs = {
            name: each
            for name, each in record["messageAttributes"].items()
            if name not in (messages.ERROR, messages.MOVED)
        }
        entry = messages.as_entry(record | {"messageAttributes": theirs}) or {}
        return entry | (
            {"MessageDeduplicationId": f"replay-{record['messageId']}"} if self.queue.url.endswith(".fifo") else {}
        )
