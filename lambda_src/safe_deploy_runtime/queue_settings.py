"""What a `WorkQueue` tells its worker and its producers, through one environment variable."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from safe_deploy_runtime import contract


class QueueSettings(NamedTuple):
    """Queues are names under `base_url`, and times are seconds. docs/queues.md explains each."""

    base_url: str = ""
    queues: Sequence[str] = ()
    """The main queue, and any further shards."""
    dead_letters: str | None = None
    backlog: str | None = None
    spillover: str | None = None
    visibility: float = 30
    max_receives: int = 0
    backoff: float | None = None
    freshness: float | None = None
    sideline_after: float | None = None
    expire_after: float | None = None
    tenant_rate: float | None = None
    max_backlog: int | None = None

    def url(self, queue: str) -> str:
        """The URL of one of its queues."""
        return self.base_url + queue


def named(name: str) -> QueueSettings:
    """The settings of the queue that was added as `name`."""
    variable = contract.variable_name(contract.QUEUE_PREFIX, name)
    if variable not in os.environ:
        raise ValueError(f"this function has not been given the queue {name!r}. Call grant_send(function) on it.")
    return _parsed(os.environ[variable])


def owning(queue: str) -> QueueSettings:
    """The settings that cover the queue with this physical name, or the defaults."""
    found = (_parsed(os.environ[name]) for name in os.environ if name.startswith(contract.QUEUE_PREFIX))
    return next((each for each in found if queue in (*each.queues, each.backlog, each.spillover)), QueueSettings())


@cache
def _parsed(text: str) -> QueueSettings:
    fields: dict[str, Any] = json.loads(text)
    # A worker in a container may run an older kit than the stack was made with.
    return QueueSettings(**{name: value for name, value in fields.items() if name in QueueSettings._fields})


@cache
def sqs_client(timeout: float = 2) -> Any:
    """The client that queues share, made when one is first needed."""
    from safe_deploy_runtime import aws

    # Only copies are sent in batches, and one that arrives twice does less harm than one that does not arrive.
    return aws.client("sqs", timeout=timeout, repeatable=["SendMessageBatch"])
