"""POST /orders takes an order and answers 202 with its id. GET /orders/{id} reports on it."""

import json
import os
import re
import uuid
from typing import Any

from checkout import aws

_MOST_UNITS = 100


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    """Route a REST API proxy event."""
    method, path = event["httpMethod"], event["path"].rstrip("/")
    if (method, path) == ("POST", "/orders"):
        return _place(event.get("body"))
    if method == "GET" and (found := re.fullmatch(r"/orders/([0-9a-f-]{36})", path)):
        return _report(found[1])
    return _respond(404, {"error": "Use POST /orders or GET /orders/{id}."})


def _place(body: str | None) -> dict[str, Any]:
    try:
        order = json.loads(body or "")
        item, quantity = order["item"], order["quantity"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return _respond(400, {"error": 'Send JSON like {"item": "book", "quantity": 1}.'})
    if not isinstance(item, str) or not item.isprintable() or not 0 < len(item) <= 200:
        return _respond(400, {"error": "item must be 1 to 200 characters of text."})
    if type(quantity) is not int or not 0 < quantity <= _MOST_UNITS:
        return _respond(400, {"error": f"quantity must be a whole number from 1 to {_MOST_UNITS}."})
    order_id = str(uuid.uuid4())
    # Stored before it is queued, so that the worker always finds it. If either step fails, the caller gets no 202.
    aws.table().put_item(Item={"id": order_id, "item": item, "quantity": quantity, "status": "accepted"})
    aws.sqs().send_message(QueueUrl=os.environ["QUEUE_URL"], MessageBody=json.dumps({"id": order_id}))
    return _respond(202, {"id": order_id, "status": "accepted"})


def _report(order_id: str) -> dict[str, Any]:
    order = aws.table().get_item(Key={"id": order_id}, ConsistentRead=True).get("Item")
    if order is None:
        return _respond(404, {"error": "There is no such order."})
    return _respond(200, {**order, "quantity": int(order["quantity"])})


def _respond(status: int, body: dict[str, Any]) -> dict[str, Any]:
    return {"statusCode": status, "headers": {"Content-Type": "application/json"}, "body": json.dumps(body)}
