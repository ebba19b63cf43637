"""The table and the queue, through clients that give up well inside the function's timeout."""

import os
from functools import cache
from typing import Any

import boto3
from botocore.config import Config

_CONFIG = Config(connect_timeout=1, read_timeout=1.5, retries={"mode": "standard", "total_max_attempts": 2})


@cache
def table() -> Any:
    """The orders, by id."""
    return boto3.resource("dynamodb", config=_CONFIG).Table(os.environ["TABLE_NAME"])


@cache
def sqs() -> Any:
    """The client for the queue of orders to fulfil."""
    return boto3.client("sqs", config=_CONFIG)
