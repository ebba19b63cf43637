"""SQS messages in Lambda's form, and what a move adds to them. The attributes here are a stored format."""

from __future__ import annotations

import base64
from typing import Any

Record = dict[str, Any]

MOVED = "SafeDeploy.Moved"
"""The milliseconds at which it was first sent, a comma, and 1 if it had been attempted before it was moved, else 0."""
ERROR = "SafeDeploy.Error"
"""Why its last attempt failed."""

_MOST_ATTRIBUTES = 10


def from_sqs(message: dict[str, Any], queue_arn: str) -> Record:
    """What ReceiveMessage returns, as Lambda would hand it over."""
    attributes = {
        name: {"dataType": each["DataType"]}
        | (
            {"binaryValue": base64.b64encode(each["BinaryValue"]).decode()}
            if "BinaryValue" in each
            else {"stringValue": each["StringValue"]}
        )
        for name, each in message.get("MessageAttributes", {}).items()
    }
    return {
        "messageId": message["MessageId"],
        "receiptHandle": message["ReceiptHandle"],
        "body": message["Body"],
        "attributes": message.get("Attributes", {}),
        "messageAttributes": attributes,
        "eventSourceARN": queue_arn,
    }


def as_entry(record: Record, added: dict[str, str] | None = None) -> dict[str, Any] | None:
    """The record as an entry to send, with its attributes, group and trace. None if `added` would not fit."""
    attributes = {
        name: {"DataType": each["dataType"]}
        | (
            {"BinaryValue": base64.b64decode(each["binaryValue"])}
            if each.get("binaryValue")
            else {"StringValue": each["stringValue"]}
        )
        for name, each in record.get("messageAttributes", {}).items()
    } | {name: {"DataType": "String", "StringValue": value} for name, value in (added or {}).items()}
    system = record.get("attributes", {})
    trace = system.get("AWSTraceHeader")
    entry = {
        "MessageBody": record["body"],
        "MessageAttributes": attributes,
        "MessageGroupId": system.get("MessageGroupId"),
        "MessageSystemAttributes": trace and {"AWSTraceHeader": {"DataType": "String", "StringValue": trace}},
    }
    return {name: value for name, value in entry.items() if value} if len(attributes) <= _MOST_ATTRIBUTES else None


def receives(record: Record) -> int:
    """How often its queue has delivered it, this time included."""
    return int(record.get("attributes", {}).get("ApproximateReceiveCount", 1))


def history(record: Record, *, was_moved: bool) -> tuple[float | None, bool]:
    """When it was first sent, in seconds since 1970, and whether it has been attempted.

    Only a queue that messages are moved to trusts the attribute, so a dead letter that is replayed starts afresh.
    """
    note = record.get("messageAttributes", {}).get(MOVED, {}).get("stringValue") or "" if was_moved else ""
    sent, _, attempted = note.partition(",")
    sent = sent if sent.isdecimal() else record.get("attributes", {}).get("SentTimestamp")
    return None if sent is None else int(sent) / 1000, attempted == "1" or receives(record) > 1
