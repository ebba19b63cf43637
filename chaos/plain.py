"""The checkout handlers as they are usually written, without the kit."""

import json
import os
import uuid
from functools import cache
from typing import Any

import boto3
import tenacity
import urllib3

# Three attempts here, three around the call, and three by the caller.
_http = urllib3.PoolManager(maxsize=10, retries=urllib3.Retry(2, status_forcelist=[502, 503], allowed_methods=None))


@cache
def table() -> Any:
    """The orders, with boto3's default timeouts and retries."""
    return boto3.resource("dynamodb").Table(os.environ["TABLE_NAME"])


@cache
def sqs() -> Any:
    """The queue's client."""
    return boto3.client("sqs")


@tenacity.retry(stop=tenacity.stop_after_attempt(3), reraise=True)
def _charge(order_id: str) -> None:
    _http.request("POST", f"{os.environ['PAYMENTS_URL']}/charges", json={"order": order_id})


def api(event: dict[str, Any], context: object) -> dict[str, Any]:
    """Place an order."""
    order = json.loads(event["body"])
    order_id = str(uuid.uuid5(uuid.NAMESPACE_URL, event["headers"]["Idempotency-Key"]))
    table().put_item(Item={"id": order_id, "status": "pending", **order})
    _charge(order_id)
    sqs().send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=json.dumps({"id": order_id}))
    also = _http.request("GET", f"{os.environ['RECOMMENDATIONS_URL']}/similar").json()
    return {"statusCode": 202, "body": json.dumps({"id": order_id, "also": also})}


def worker(event: dict[str, Any], context: object) -> None:
    """Fulfil a batch. One bad record fails it all."""
    for record in event["Records"]:
        table().update_item(
            Key={"id": json.loads(record["body"])["id"]},
            UpdateExpression="SET #status = :fulfilled",
            ExpressionAttributeNames={"#status": "status"},
            ExpressionAttributeValues={":fulfilled": "fulfilled"},
        )
