"""Retries, in one layer only."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

import tenacity

from safe_deploy_runtime import deadlines
from safe_deploy_runtime.errors import ThrottledError, TransientError, check_positive, finished

T = TypeVar("T")

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 2.0
_SHORTEST_RETRY = 0.05


class LeftoversError(TransientError):
    """Some entries of a write are known not to have been written, so sending those again is safe without a key."""


class _Layer:
    """The outermost retry. Any inside it makes one attempt, and tells it of a write that must not be repeated."""

    writes = 0

    def attempt(self, call: Callable[[], T], repeatable: bool) -> T:
        self.writes += not repeatable
        try:
            return finished(call())
        except ThrottledError:
            self.writes -= not repeatable
            raise


_layer: ContextVar[_Layer | None] = ContextVar("retry_layer", default=None)


def retry(
    call: Callable[[], T],
    *,
    on: tuple[type[Exception], ...] = (),
    attempts: int = 3,
    seconds: float = 5,
    repeatable: bool = True,
) -> T:
    """Call `call` until it works, with full jitter, and then let the last error through.

    Args:
        call: A read, or a write with an idempotency key.
        on: Errors that are transient, besides `TransientError`, `TimeoutError` and `ConnectionError`.
        attempts: The most calls, the first included.
        seconds: No retry starts later than this after the first call.
        repeatable: False for a write with no key, which neither this retry nor one around it will repeat.
    """
    if outer := _layer.get():
        return outer.attempt(call, repeatable)
    check_positive(attempts=attempts, seconds=seconds)
    layer, due = _Layer(), deadlines.current()
    call = partial(layer.attempt, call, repeatable)
    transient: tuple[type[Exception], ...] = (TransientError, TimeoutError, ConnectionError, *on)
    token, started = _layer.set(layer), due.clock.now()
    try:
        return call()
    except transient as first:
        # Only a failure pays for setting up the retries.
        return _again(call, first, _Policy(layer, due, started, transient, attempts, seconds))
    finally:
        _layer.reset(token)


def once(call: Callable[[], T]) -> T:
    """Call `call` with every retry inside it switched off."""
    return retry(call, attempts=1)


def apart(call: Callable[[], T]) -> T:
    """Call `call` out of sight of any retry around it, for the kit's own steps that such a retry cannot redo."""
    token = _layer.set(None)
    try:
        return call()
    finally:
        _layer.reset(token)


class _Policy:
    def __init__(
        self,
        layer: _Layer,
        due: deadlines.Deadline,
        started: float,
        on: tuple[type[Exception], ...],
        attempts: int,
        seconds: float,
    ) -> None:
        self._layer, self._due, self._on, self._attempts = layer, due, on, attempts
        self._last_start, self._attempt_started = started + seconds, started

    def is_transient(self, error: BaseException) -> bool:
        is_safe = not self._layer.writes or isinstance(error, LeftoversError)
        return is_safe and isinstance(error, self._on)

    def wait(self, state: tenacity.RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None) or 0
        return asked + self._due.clock.jitter(min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** (state.attempt_number - 1)))

    def stop(self, state: tenacity.RetryCallState) -> bool:
        now = self._due.clock.now()
        start = now + state.upcoming_sleep
        # The next attempt may need as long as the last one took.
        cannot_finish = start + max(now - self._attempt_started, _SHORTEST_RETRY) > self._due.at
        return state.attempt_number >= self._attempts or start > self._last_start or cannot_finish

    def sleep(self, seconds: float) -> None:
        self._due.clock.sleep(seconds)
        self._attempt_started = self._due.clock.now()


def _again(call: Callable[[], T], first: Exception, policy: _Policy) -> T:
    failed = [first]

    def attempt() -> T:
        if failed:
            raise failed.pop()
        return call()

    retrying = tenacity.Retrying(
        sleep=policy.sleep,
        stop=policy.stop,
        wait=policy.wait,
        retry=tenacity.retry_if_exception(policy.is_transient),
        reraise=True,
    )
    return retrying(attempt)
