"""What the handlers call, each declared with how much they need it."""

import os
from functools import cache
from typing import Any

from safe_deploy_runtime import Dependency, Http, Idempotency, Producer, aws

database = Dependency.hard("database", timeout=2)
payments = Dependency.hard("payments", timeout=4)
recommendations: Dependency[list[str]] = Dependency.soft("recommendations", timeout=0.3, fallback=list)
placed_orders = Idempotency("orders")
to_fulfil = Producer("Orders")


@cache
def table() -> Any:
    """The orders, by id. Every update here sets fixed values, so it can be repeated."""
    return aws.resource("dynamodb", timeout=1, repeatable=["UpdateItem"]).Table(os.environ["TABLE_NAME"])


@cache
def provider(name: str) -> Http | None:
    """The client for PAYMENTS or RECOMMENDATIONS. Without a URL, orders are free and come with no suggestions."""
    url = os.environ.get(f"{name}_URL")
    return Http(url, timeout=1) if url else None
