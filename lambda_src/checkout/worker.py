"""Fulfil the orders on the queue."""

import json
from datetime import UTC, datetime
from typing import Any

from checkout import resources
from safe_deploy_runtime import process_batch
from safe_deploy_runtime.entrypoints import Context


def handler(event: dict[str, Any], context: Context) -> dict[str, Any]:
    """Handle an SQS batch."""
    return process_batch(event, context, _fulfil)


def _fulfil(record: dict[str, Any]) -> None:
    # SQS can deliver a message twice, so a repeat changes nothing. An unknown order raises, and is dead-lettered.
    resources.database.call(
        resources.table().update_item,
        Key={"id": json.loads(record["body"])["id"]},
        ConditionExpression="attribute_exists(id)",
        UpdateExpression="SET #status = :fulfilled, fulfilled_at = if_not_exists(fulfilled_at, :now)",
        ExpressionAttributeNames={"#status": "status"},
        ExpressionAttributeValues={":fulfilled": "fulfilled", ":now": datetime.now(UTC).isoformat()},
    )
