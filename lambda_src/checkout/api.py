"""POST /orders charges for an order and answers 202 with its id. GET /orders/{id} reports on it."""

import json
import re
import uuid
from typing import Any

from checkout import resources
from safe_deploy_runtime import entrypoint, sli
from safe_deploy_runtime.errors import KeyReusedError, RejectedError

_MOST_UNITS = 100


@entrypoint
def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    """Route a REST API proxy event."""
    method, path = event["httpMethod"], event["path"].rstrip("/")
    if (method, path) == ("POST", "/orders"):
        sli.operation("PlaceOrder")
        return _place(event)
    if method == "GET" and (found := re.fullmatch(r"/orders/([0-9a-f-]{36})", path)):
        sli.operation("GetOrder")
        return _report(found[1])
    return _respond(404, {"error": "Use POST /orders or GET /orders/{id}."})


def _place(event: dict[str, Any]) -> dict[str, Any]:
    try:
        order = json.loads(event.get("body") or "")
        item, quantity = order["item"], order["quantity"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return _respond(400, {"error": 'Send JSON like {"item": "book", "quantity": 1}.'})
    if not isinstance(item, str) or not item.isprintable() or not 0 < len(item) <= 200:
        return _respond(400, {"error": "item must be 1 to 200 characters of text."})
    if type(quantity) is not int or not 0 < quantity <= _MOST_UNITS:
        return _respond(400, {"error": f"quantity must be a whole number from 1 to {_MOST_UNITS}."})
    key = {name.lower(): value for name, value in (event.get("headers") or {}).items()}.get("idempotency-key")
    if not key:
        return _respond(400, {"error": "Send an Idempotency-Key header, and the same one if you try again."})
    # The same key gives the same id, so that a second attempt cannot charge again, and no caller can reach another's.
    caller = event["requestContext"].get("identity", {}).get("userArn")
    order_id = str(uuid.uuid5(uuid.NAMESPACE_URL, json.dumps([caller, key])))
    sli.tenant(caller)
    status, answer = resources.placed_orders.once(
        order_id, [item, quantity], lambda: _accept(order_id, caller, item, quantity)
    )
    if status == 202:
        answer["also"] = resources.recommendations.call(_recommend, item)
    return _respond(status, answer)


def _accept(order_id: str, caller: str | None, item: str, quantity: int) -> tuple[int, dict[str, Any]]:
    """Each step can be repeated, since a caller that gets no 202 tries again."""
    # Stored first, so that no charge is ever without its order.
    fields = {"item": item, "quantity": quantity, "status": "pending"}
    stored = resources.database.call(
        resources.table().update_item,
        Key={"id": order_id},
        UpdateExpression="SET " + ", ".join(f"#{name} = if_not_exists(#{name}, :{name})" for name in fields),
        ExpressionAttributeNames={f"#{name}": name for name in fields},
        ExpressionAttributeValues={f":{name}": value for name, value in fields.items()},
        ReturnValues="ALL_NEW",
    )["Attributes"]
    if (stored["item"], stored["quantity"]) != (item, quantity):
        raise KeyReusedError("an unfinished order came again with another body")
    if payments := resources.provider("PAYMENTS"):
        try:
            resources.payments.call(
                payments.post, "/charges", json={"order": order_id, "quantity": quantity}, idempotency_key=order_id
            )
        except RejectedError as error:
            if error.response.status != 402:
                raise
            return 402, {"error": "The payment was declined."}
    resources.to_fulfil.send(json.dumps({"id": order_id}), tenant=caller)
    return 202, {"id": order_id}


def _recommend(item: str) -> list[str]:
    provider = resources.provider("RECOMMENDATIONS")
    return list(provider.get("/similar", params={"item": item}).json()) if provider else []


def _report(order_id: str) -> dict[str, Any]:
    order = resources.database.call(resources.table().get_item, Key={"id": order_id}, ConsistentRead=True).get("Item")
    if order is None:
        return _respond(404, {"error": "There is no such order."})
    return _respond(200, {**order, "quantity": int(order["quantity"])})


def _respond(status: int, body: dict[str, Any]) -> dict[str, Any]:
    return {"statusCode": status, "headers": {"Content-Type": "application/json"}, "body": json.dumps(body)}
