"""The X-Ray trace that calls and messages carry on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_trace: ContextVar[str | None] = ContextVar("trace", default=None)


@contextmanager
def tracing(header: str | None) -> Iterator[None]:
    """Within this block, calls and messages carry a record's trace header instead of the invocation's."""
    token = _trace.set(header)
    try:
        yield
    finally:
        _trace.reset(token)


def trace_header() -> str:
    """The X-Ray header of the current record or invocation.

    Its `Lineage` is always the invocation's, since Lambda stops a loop by the calls that it counts there.
    """
    own, records = os.environ.get("_X_AMZN_TRACE_ID", ""), _trace.get()
    if not (own and records):
        return records or own
    lineage = [part for part in own.split(";") if part.startswith("Lineage=")]
    return ";".join([*(part for part in records.split(";") if not part.startswith("Lineage=")), *lineage])


def trace_id() -> str:
    """The id in it."""
    return trace_header().partition("Root=")[2].partition(";")[0]
