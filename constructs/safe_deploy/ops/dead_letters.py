"""Find a stack's dead-letter and failure queues, and read them without losing anything."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from safe_deploy.ops.session import Session
from safe_deploy.template.functions import find_function
from safe_deploy.template.graph import Graph, index
from safe_deploy.template.queues import Queue
from safe_deploy.template.stack import Resource
from safe_deploy_runtime import messages
from safe_deploy_runtime.messages import Record

UNKNOWN_ERROR = "(not recorded)"

_LONGEST_HOLD = 43_200


@dataclass(frozen=True)
class DeadLetterQueue:
    """Where failed work ends up, and where it came from: `sources`, or else the `function` to call again."""

    resource: Resource
    sources: tuple[Resource, ...] = ()
    function: str | None = None

    @property
    def url(self) -> str:
        """Its URL."""
        return self.resource.ref()

    @property
    def names(self) -> list[str]:
        """What a user might call it."""
        return [name for each in (self.resource, *self.sources[:1]) for name in (each.title, each.id, each.name)]

    @property
    def destination(self) -> str:
        """Where a replay goes, in words."""
        return f"the queue {self.sources[0].title}" if self.sources else f"the function {self.function}"


def dead_letter_queues(graph: Graph) -> list[DeadLetterQueue]:
    """Those of queues, and those of functions and their aliases."""
    redriven = index(
        graph.of_type("SQS::Queue"), lambda each: [getattr(Queue(graph, each).dead_letters, "resource", None)]
    )
    # A queue that only takes moved messages comes last, so that a replay starts afresh in the main one.
    found = [
        DeadLetterQueue(queue, tuple(sorted(sources, key=lambda each: Queue(graph, each).is_side)))
        for queue, sources in redriven.items()
        if queue
    ]
    senders = index(
        graph.of_type("Lambda::EventInvokeConfig", "Lambda::Function"),
        lambda each: [
            graph.find(
                "SQS::Queue",
                (each["DestinationConfig"]["OnFailure"]["Destination"] or each["DeadLetterConfig"]["TargetArn"]).symbol,
                each,
            )
        ],
    )
    for queue, (sender, *others) in senders.items():
        function = find_function(graph, sender["FunctionName"].symbol, sender) or sender
        # Where several functions share a queue, nothing trustworthy says whose each event is.
        if queue and queue not in redriven:
            found.append(
                DeadLetterQueue(
                    queue, function=None if others else f"{function.name}:{sender['Qualifier'].symbol or '$LATEST'}"
                )
            )
    return found


def depth(session: Session, url: str) -> tuple[int, int]:
    """The messages that can be read, and those that some reader is holding."""
    names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
    found = session.client("sqs").get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"]
    return int(found[names[0]]), int(found[names[1]])


class Reader:
    """Goes through a queue once. It holds each message meanwhile, and remembers which on disk, to keep memory flat."""

    def __init__(self, session: Session, url: str, database: sqlite3.Connection, hold_seconds: float) -> None:
        self._sqs, self._url, self._database = session.client("sqs"), url, database
        self._hold = int(min(60 + hold_seconds, _LONGEST_HOLD))
        database.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, receipt TEXT)")

    def batches(self) -> Iterator[list[Record]]:
        """Each message once."""
        idle = 0
        while idle < 2:  # a receive can come back empty while messages remain
            received = self._sqs.receive_message(
                QueueUrl=self._url,
                MaxNumberOfMessages=10,
                WaitTimeSeconds=1,
                VisibilityTimeout=self._hold,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            ).get("Messages", [])
            fresh = [
                each
                for each in received
                if not self._database.execute("SELECT 1 FROM seen WHERE id = ?", [each["MessageId"]]).fetchone()
            ]
            self._database.executemany(
                "REPLACE INTO seen VALUES (?, ?)", [(each["MessageId"], each["ReceiptHandle"]) for each in received]
            )
            idle = 0 if received else idle + 1
            if fresh:
                yield [messages.from_sqs(each, "") for each in fresh]

    def delete(self, records: list[Record]) -> list[Record]:
        """Delete up to ten, and return those that could not be."""
        entries = [
            {"Id": str(position), "ReceiptHandle": record["receiptHandle"]} for position, record in enumerate(records)
        ]
        failed = (
            {
                int(each["Id"])
                for each in self._sqs.delete_message_batch(QueueUrl=self._url, Entries=entries).get("Failed", [])
            }
            if entries
            else set()
        )
        self._database.executemany(
            "DELETE FROM seen WHERE id = ?", [[each["messageId"]] for n, each in enumerate(records) if n not in failed]
        )
        return [records[position] for position in failed]

    def release(self) -> None:
        """Make all that is held visible again."""
        receipts = self._database.execute("SELECT receipt FROM seen")
        while rows := receipts.fetchmany(10):
            entries = [
                {"Id": str(position), "ReceiptHandle": receipt, "VisibilityTimeout": 0}
                for position, (receipt,) in enumerate(rows)
            ]
            # safe-deploy: acknowledge batch-result-ignored: one that fails comes back by itself when its hold ends
            self._sqs.change_message_visibility_batch(QueueUrl=self._url, Entries=entries)


def scratch_database() -> closing[sqlite3.Connection]:
    """A private database that spills to a temporary file, and is gone once it is closed."""
    return closing(sqlite3.connect(""))


@contextmanager
def reading(session: Session, url: str, hold_seconds: float) -> Iterator[Reader]:
    """A reader that lets go of every message at the end, however that comes."""
    with scratch_database() as database:
        reader = Reader(session, url, database, hold_seconds)
        try:
            yield reader
        finally:
            reader.release()


def failure_record(record: Record) -> dict[str, Any] | None:
    """The body, if it is Lambda's account of a failed asynchronous call."""
    try:
        body = json.loads(record["body"])
    except (ValueError, RecursionError):
        return None
    return (
        body
        if isinstance(body, dict) and "requestPayload" in body and isinstance(body.get("requestContext"), dict)
        else None
    )


def error_of(record: Record) -> str:
    """Why it failed, where the kit or Lambda recorded that."""
    for name in (messages.ERROR, "ErrorMessage"):
        if said := record["messageAttributes"].get(name, {}).get("stringValue"):
            return str(said)
    match failure_record(record):
        case {"responsePayload": {"errorMessage": said, **rest}}:
            return f"{rest.get('errorType', 'Error')}: {said}"
        case {"requestContext": {"condition": condition}}:
            return str(condition)
    return UNKNOWN_ERROR


def peek(session: Session, url: str, limit: int) -> list[dict[str, Any]]:
    """Up to `limit` messages, grouped by error, with one example of each. Nothing is deleted."""
    counts: Counter[str] = Counter()
    examples: dict[str, Record] = {}
    with reading(session, url, limit / 20) as reader:
        for record in islice((each for batch in reader.batches() for each in batch), limit):
            error = error_of(record)[:300]
            counts[error] += 1
            examples.setdefault(error, {"id": record["messageId"], "body": record["body"][:500]})
    return [{"error": error, "count": count, "example": examples[error]} for error, count in counts.most_common()]
