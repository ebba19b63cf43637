"""Do a request's work once, however often it arrives. Powertools keeps the records."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

from safe_deploy_runtime import aws, deadlines
from safe_deploy_runtime.errors import (
    InProgressError,
    KeyReusedError,
    RequestError,
    UnavailableError,
    check_positive,
    finished,
)
from safe_deploy_runtime.retries import apart

TABLE_VARIABLE = "SAFE_DEPLOY_IDEMPOTENCY_TABLE"

_LOCK_SECONDS = 60  # outside Lambda, where nothing says when the work must have ended
_LONGEST_RESULT = 400_000  # of an item's 409,600 bytes
_LONGEST_WAIT = 10
_POLL_SECONDS = 0.2


class Idempotency:
    """Remembers results by key. Make it once, outside the handler; it is safe under threads.

    Args:
        name: Keeps these keys apart from others in the table. It is stored, so changing it forgets them all.
        table_name: By default the one that `safe_deploy.IdempotencyTable` granted.
        hours: How long a result is remembered.
        client: A DynamoDB client from `aws.client`.
    """

    def __init__(self, name: str, *, table_name: str | None = None, hours: float = 24, client: Any = None) -> None:
        check_positive(hours=hours)
        self._name, self._table_name, self._hours, self._client = name, table_name, hours, client

    def once(self, key: str, body: object, work: Callable[[], Any]) -> Any:
        """Return `work()`, or what it returned for this `key` before. Both `body` and the result must fit JSON.

        The same key with another `body` raises `KeyReusedError`. While the first call runs, a second waits for its
        result, and raises `InProgressError` if time runs out. If `work` raises, the key is free to be tried again.
        """
        from aws_lambda_powertools.utilities.idempotency import exceptions

        if not isinstance(key, str) or not key:
            raise ValueError(
                f"key={key!r}: pass a string that is the same on each attempt, and includes who is calling."
            )
        due = deadlines.current().within(_LONGEST_WAIT)
        due.check("the request")
        while True:
            try:
                stored = self._run(request={"key": key, "body": [body]}, work=work)
                if "unstored" in stored:
                    raise ValueError(f"the work is done and will not be repeated, but its result {stored['unstored']}")
                return stored["result"]
            except exceptions.IdempotencyValidationError:
                raise KeyReusedError(f"a key of {self._name} came with another body") from None
            except (exceptions.IdempotencyAlreadyInProgressError, exceptions.IdempotencyInconsistentStateError):
                if due.remaining() < 2 * _POLL_SECONDS:
                    raise InProgressError(f"a key of {self._name} is still in progress") from None
                due.clock.sleep(_POLL_SECONDS / 2 + due.clock.jitter(_POLL_SECONDS))
            except exceptions.IdempotencyPersistenceLayerError as error:
                if isinstance(error.__cause__, RequestError):
                    raise UnavailableError(f"the idempotency table failed: {error.__cause__}") from error
                raise

    @cached_property
    def _run(self) -> Callable[..., Any]:
        # On first use, so that a cold start that needs no record does not load it.
        from aws_lambda_powertools.utilities.idempotency import (
            DynamoDBPersistenceLayer,
            IdempotencyConfig,
            idempotent_function,
        )

        table_name = self._table_name or os.environ.get(TABLE_VARIABLE)
        if not table_name:
            raise ValueError(
                "there is no idempotency table: grant a safe_deploy.IdempotencyTable to this function, or pass "
                "table_name."
            )
        lock: Any = _Lock()
        config = IdempotencyConfig(
            event_key_jmespath="key",
            payload_validation_jmespath="body",
            raise_on_no_idempotency_key=True,
            expires_after_seconds=math.ceil(self._hours * 3600),
            hash_function="sha256",
            lambda_context=lock,
        )
        client: Any = _Bookkeeper(self._client or aws.client("dynamodb", timeout=1, repeatable=["UpdateItem"]))
        store = DynamoDBPersistenceLayer(table_name, boto3_client=client)

        def run(request: object, work: Callable[[], Any]) -> Any:
            return _storable(finished(work()))

        once: Callable[..., Any] = idempotent_function(
            run, data_keyword_argument="request", persistence_store=store, config=config, key_prefix=self._name
        )
        return once


def _storable(result: object) -> Any:
    """The record of finished work, which must be written even if the result cannot be."""
    try:
        text = json.dumps({"result": result})
    except (TypeError, ValueError) as error:
        return {"unstored": f"does not fit JSON: {error}. Return plain values."}
    if len(text) > _LONGEST_RESULT:
        return {"unstored": f"is over {_LONGEST_RESULT:,} bytes. Return a reference to it."}
    return json.loads(text)  # so that the first result and a repeat are alike


class _Lock:
    """Tells Powertools how long a key stays locked: until the work cannot be running any more."""

    def get_remaining_time_in_millis(self) -> int:
        due = deadlines.current()
        seconds = due.killed_at - due.clock.now()
        return math.ceil(1000 * (seconds if math.isfinite(seconds) else max(_LOCK_SECONDS, min(due.remaining(), 900))))


class _Bookkeeper:
    """A client that records the outcome even after the request's deadline, or finished work would be done again."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._client, name)
        if name not in ("put_item", "update_item", "delete_item", "get_item"):
            return method

        def call(**params: Any) -> Any:
            due = deadlines.current()
            with deadlines.under(due._replace(at=due.killed_at, by_caller=False)):
                return apart(lambda: method(**params))

        return call
