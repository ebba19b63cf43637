"""What can be done with a delivered message besides handling it: copy it to a queue, delete it, or hide it.

A copy is sent before its original is deleted, so a crash can repeat a message but never lose it. A step that fails
leaves the message where it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import safe_deploy_runtime as kit  # kit.log loads on first use, which keeps Powertools out of a healthy cold start
from safe_deploy_runtime import batch_writes, deadlines, messages, traces
from safe_deploy_runtime.errors import PartialFailureError
from safe_deploy_runtime.messages import History, Record


class Delivery(NamedTuple):
    """A record, with its history."""

    record: Record
    history: History

    @property
    def id(self) -> str:
        """The id by which Lambda and SQS know this copy."""
        return str(self.record["messageId"])

    def entry(self, added: dict[str, str]) -> dict[str, Any] | None:
        """A copy to send, with these attributes added. None if they do not fit."""
        return messages.as_entry(messages.as_first_sent(self.record, self.id), added)


def move(sqs: Any, queue_url: str, movers: Sequence[Delivery]) -> set[str]:
    """Copy messages to a side queue. Returns the ids of those that are known to have arrived."""

    def entry(each: Delivery) -> dict[str, Any] | None:
        return each.entry({messages.MOVED: f"{_first_sent(each)},{each.history.was_attempted:d}"})

    return _copy(sqs, queue_url, movers, entry)


def resend(sqs: Any, queue_url: str, untried: Sequence[Delivery]) -> set[str]:
    """The same to their own queue, where the copies have all of SQS's receives again and keep their attempts."""

    def entry(each: Delivery) -> dict[str, Any] | None:
        note = f"{_first_sent(each)},{_milliseconds()},{each.history.attempts},{each.history.id}"
        found = each.entry({messages.RESENT: note}) or each.entry({})
        return found and found | {"DelaySeconds": 0}

    return _copy(sqs, queue_url, untried, entry)


def bury(sqs: Any, queue_url: str, source: str, failed: Sequence[tuple[Delivery, Exception]]) -> set[str]:
    """The same to the dead-letter queue, with each one's error."""
    errors = {each.id: _describe(error) for each, error in failed}

    def entry(each: Delivery) -> dict[str, Any] | None:
        return each.entry({messages.ERROR: errors[each.id], messages.SOURCE: source})

    return _copy(sqs, queue_url, [each for each, _ in failed], entry)


def delete(sqs: Any, queue_url: str, records: Sequence[Record]) -> None:
    """Delete records now, so that they are gone even if the function dies before it returns."""
    _in_tens(sqs.delete_message_batch, queue_url, [{"ReceiptHandle": each["receiptHandle"]} for each in records])


def hide(sqs: Any, queue_url: str, waits: Sequence[tuple[Record, float]]) -> None:
    """Keep each record from other consumers for so many seconds. If that fails it only comes back sooner."""
    entries = [{"ReceiptHandle": each["receiptHandle"], "VisibilityTimeout": round(seconds)} for each, seconds in waits]
    _in_tens(sqs.change_message_visibility_batch, queue_url, entries)


def _copy(
    sqs: Any, queue_url: str, originals: Sequence[Delivery], entry_of: Callable[[Delivery], dict[str, Any] | None]
) -> set[str]:
    # Without a trace of its own, SQS would give a copy the invocation's, and Lambda would take copies for a loop.
    trace = {"MessageSystemAttributes": messages.traced(f"Root={traces.trace_id()}")} if traces.trace_id() else {}
    entries = {each.id: trace | entry for each in originals if (entry := entry_of(each))}
    try:
        batch_writes.send_messages(sqs, queue_url, entries.values())
    except PartialFailureError as error:
        kit.log.warning("%s; those stay in their queue", error)
        unsent = {id(entry) for entry in error.unsent}
        return {message_id for message_id, entry in entries.items() if id(entry) not in unsent}
    return set(entries)


def _in_tens(call: Callable[..., Any], queue_url: str, entries: list[dict[str, Any]]) -> None:
    for start in range(0, len(entries), 10):
        numbered = [each | {"Id": str(position)} for position, each in enumerate(entries[start : start + 10])]
        try:
            problems = call(QueueUrl=queue_url, Entries=numbered).get("Failed")
        except Exception as error:
            problems = error
        if problems:
            kit.log.warning("messages will be delivered again sooner than planned: %s", problems)


def _describe(error: Exception) -> str:
    text = f"{type(error).__name__}: {error}"[:300]
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)  # SQS refuses some of those


def _first_sent(each: Delivery) -> int:
    return round(1000 * each.history.sent) if each.history.sent else _milliseconds()


def _milliseconds() -> int:
    return round(1000 * deadlines.current().clock.epoch())
