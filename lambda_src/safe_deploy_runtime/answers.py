"""The HTTP answer to a `RequestError`."""

from __future__ import annotations

import json
import math
from typing import NamedTuple

from safe_deploy_runtime import sli
from safe_deploy_runtime.errors import OverloadedError, RequestError


class Answer(NamedTuple):
    """A status, headers and a JSON body."""

    status: int
    headers: dict[str, str]
    body: str


def answer(status: int, content: object, **headers: str) -> Answer:
    """An answer in JSON that is not to be cached."""
    return Answer(
        status, {"Content-Type": "application/json", "Cache-Control": "no-store", **headers}, json.dumps(content)
    )


def answer_to(error: RequestError) -> Answer:
    """Tell the caller when to come back, and nothing about the inside."""
    sli.note("Reason", error)
    if error.status >= 500 and not isinstance(error, OverloadedError):  # shedding must stay cheap
        from safe_deploy_runtime.logs import log

        log.warning("answering %s: %s", error.status, error)
    wait = {"Retry-After": str(max(1, math.ceil(error.retry_after or 0)))} if error.status in (409, 429, 503) else {}
    return answer(error.status, {"error": error.public}, **wait)
