"""boto3 clients with short timeouts, bound by the deadline, that retry only what is safe."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.response import StreamingBody

from safe_deploy_runtime import deadlines
from safe_deploy_runtime.errors import ThrottledError, TransientError, UnavailableError, check_positive
from safe_deploy_runtime.http_client import TRANSIENT_STATUSES, retry_after
from safe_deploy_runtime.retries import retry

_READS = ("Get", "List", "Describe", "Query", "Scan", "BatchGet", "TransactGet", "Head")
# The receipt handle is the key of these. PutItem is not here: an attempt that lands late can undo a later write.
_KEYED = (
    "DeleteMessage",
    "DeleteMessageBatch",
    "ChangeMessageVisibility",
    "ChangeMessageVisibilityBatch",
)
_THROTTLED = ("Throttl", "ProvisionedThroughputExceeded", "RequestLimitExceeded", "TooManyRequests", "SlowDown")

_creating = threading.Lock()  # a boto3 session is not safe under threads


def client(
    service: str, *, timeout: float = 2, attempts: int = 3, repeatable: Collection[str] = (), **options: Any
) -> Any:
    """A boto3 client. Make it once, outside the handler.

    AWS's refusals are raised as usual. Its failures become `UnavailableError` or `DeadlineError`.

    Args:
        service: As for boto3.
        timeout: The seconds for one whole attempt.
        attempts: The most attempts for a read, or for a write with an idempotency token or key.
        repeatable: Further operations, such as "UpdateItem", that your use of makes safe to repeat.
        options: Other arguments of `boto3.client`.
    """
    with _creating:
        return guarded(_session().client(service, **_configured(timeout, options)), timeout, attempts, repeatable)


def resource(
    service: str, *, timeout: float = 2, attempts: int = 3, repeatable: Collection[str] = (), **options: Any
) -> Any:
    """The same as a boto3 resource."""
    with _creating:
        made = _session().resource(service, **_configured(timeout, options))
    guarded(made.meta.client, timeout, attempts, repeatable)
    return made


@cache
def _session() -> Any:
    return boto3.Session()


def _configured(timeout: float, options: dict[str, Any]) -> dict[str, Any]:
    check_positive(timeout=timeout)
    ours = Config(connect_timeout=timeout, read_timeout=timeout, retries={"mode": "standard", "total_max_attempts": 1})
    return options | {"config": options["config"].merge(ours) if options.get("config") else ours}


def guarded(made: Any, timeout: float, attempts: int, repeatable: Collection[str]) -> Any:
    """Route the client's calls through the deadline and the retry, at the one method that all of them go through."""
    send, model = made._make_api_call, made.meta.service_model

    def call(operation: str, params: dict[str, Any]) -> Any:
        if params.get("WaitTimeSeconds", 0) >= timeout:
            raise ValueError(f"WaitTimeSeconds={params['WaitTimeSeconds']}: make the client with a longer timeout.")
        tokens = model.operation_model(operation).idempotent_members
        params = {name: str(uuid.uuid4()) for name in tokens} | params  # botocore would make a new one for each attempt
        is_keyed = bool(tokens) or "MessageDeduplicationId" in params or operation in _KEYED
        what = f"{model.service_name} {operation}"
        result = retry(
            lambda: _bounded(what, timeout, send, operation, dict(params)),
            attempts=attempts,
            repeatable=operation.startswith(_READS) or is_keyed or operation in repeatable,
        )
        for body in (each for each in result.values() if isinstance(each, StreamingBody)):
            body.read = partial(_bounded, what, timeout, body.read)  # type: ignore[method-assign]
        return result

    made._make_api_call = call
    return made


def _bounded(what: str, timeout: float, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        return deadlines.bounded(what, timeout, lambda _: call(*arguments, **keywords))
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        raise TransientError(f"{what} failed: {type(error).__name__}") from error
    except exceptions.ClientError as error:
        details: Any = error.response.get("ResponseMetadata", {})
        status, code = details.get("HTTPStatusCode", 0), error.response.get("Error", {}).get("Code") or ""
        is_throttled = any(each in code for each in _THROTTLED)
        if is_throttled or status in TRANSIENT_STATUSES:
            raise (ThrottledError if is_throttled else TransientError)(
                f"{what} failed: {code}", retry_after=retry_after(details.get("HTTPHeaders", {}).get("retry-after"))
            ) from error
        if status >= 500:
            raise UnavailableError(f"{what} failed: {code}") from error
        raise
