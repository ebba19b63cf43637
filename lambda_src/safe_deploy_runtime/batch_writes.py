"""AWS's batch calls answer 200 when some entries fail. These resend only those, and never drop one silently.

Each takes a client from `aws.client` and any number of entries in AWS's own form, and raises `PartialFailureError`
unless all were written.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from safe_deploy_runtime.errors import PartialFailureError
from safe_deploy_runtime.retries import LeftoversError, apart, retry

Entry = dict[str, Any]
Failure = tuple[Entry, str, bool]
"""An entry, AWS's code for why it failed, and whether sending it again may work."""

_PASSING_CODES = ("Throttl", "Internal", "ServiceUnavailable")


def send_messages(sqs: Any, queue_url: str, entries: Iterable[Entry]) -> None:
    """SQS's SendMessageBatch. Entries need no `Id`. On a FIFO queue, each call has at most one of a group."""

    def send(batch: list[Entry]) -> list[Failure]:
        return _by_id(batch, lambda numbered: sqs.send_message_batch(QueueUrl=queue_url, Entries=numbered))

    _write(entries, send, most=10, most_bytes=1_048_576, ordered=queue_url.endswith(".fifo"))


def publish_messages(sns: Any, topic_arn: str, entries: Iterable[Entry]) -> None:
    """The same for SNS's PublishBatch."""

    def send(batch: list[Entry]) -> list[Failure]:
        return _by_id(
            batch, lambda numbered: sns.publish_batch(TopicArn=topic_arn, PublishBatchRequestEntries=numbered)
        )

    _write(entries, send, most=10, most_bytes=262_144, ordered=topic_arn.endswith(".fifo"))


def put_events(events: Any, entries: Iterable[Entry]) -> None:
    """EventBridge's PutEvents."""

    def send(batch: list[Entry]) -> list[Failure]:
        codes = [result.get("ErrorCode") for result in events.put_events(Entries=batch)["Entries"]]
        return [
            (entry, code, code.startswith(_PASSING_CODES)) for entry, code in zip(batch, codes, strict=True) if code
        ]

    _write(entries, send, most=10, most_bytes=256_000)


def write_items(dynamodb: Any, table_name: str, requests: Iterable[Entry]) -> None:
    """DynamoDB's BatchWriteItem. Each request is a `PutRequest` or a `DeleteRequest`."""

    def send(batch: list[Entry]) -> list[Failure]:
        left = dynamodb.batch_write_item(RequestItems={table_name: batch}).get("UnprocessedItems", {})
        return [(request, "Unprocessed", True) for requests in left.values() for request in requests]

    _write(requests, send, most=25, most_bytes=16_000_000)


def _by_id(batch: list[Entry], send: Callable[[list[Entry]], Any]) -> list[Failure]:
    failed = send([entry | {"Id": str(position)} for position, entry in enumerate(batch)]).get("Failed", [])
    return [(batch[int(each["Id"])], each["Code"], not each["SenderFault"]) for each in failed]


def _write(
    entries: Iterable[Entry],
    send: Callable[[list[Entry]], list[Failure]],
    most: int,
    most_bytes: int,
    ordered: bool = False,
) -> None:
    batches = list(_batches(entries, most, most_bytes, ordered))
    refused: list[Failure] = []
    for position, pending in enumerate(batches):

        def attempt(pending: list[Entry] = pending) -> None:
            failures = send(list(pending))
            refused.extend(each for each in failures if not each[2])
            pending[:] = [entry for entry, _, may_work in failures if may_work]
            if pending:
                raise LeftoversError(failures[0][1])

        try:
            # A retry around this would resend every entry, so it may not, and the leftovers are retried here.
            retry(partial(apart, partial(retry, attempt)), attempts=1, repeatable=False)
            if refused and ordered:
                raise ValueError(refused[0][1])  # what follows it must not overtake it
        except Exception as error:
            unsent = [*(each[0] for each in refused), *(entry for batch in batches[position:] for entry in batch)]
            raise PartialFailureError(f"{len(unsent)} of the entries may not be written: {error}", unsent) from error
    if refused:
        raise PartialFailureError(
            f"AWS refused {len(refused)} of the entries: {refused[0][1]}", [each[0] for each in refused]
        )


def _batches(entries: Iterable[Entry], most: int, most_bytes: int, ordered: bool) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        # As JSON an entry is never smaller than AWS counts it.
        entry_size = len(json.dumps(entry, default=repr))
        repeats_group = ordered and any(each.get("MessageGroupId") == entry.get("MessageGroupId") for each in batch)
        if batch and (len(batch) == most or size + entry_size > most_bytes or repeats_group):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry_size
    if batch:
        yield batch
