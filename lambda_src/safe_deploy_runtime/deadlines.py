"""The time that a request has left, which everything in the kit respects."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from typing import NamedTuple, TypeVar

from safe_deploy_runtime.errors import DeadlineError, TransientError

T = TypeVar("T")

HEADER = "X-Request-Timeout-Ms"

_SHORTEST_CALL = 0.01

# Threads are made only as they are needed. One that is abandoned ends with its socket's own timeout.
_callers = ThreadPoolExecutor(max_workers=512, thread_name_prefix="safe-deploy")


class Clock:
    """Time and chance. `safe_deploy_runtime.testing.FakeClock` replaces both."""

    def now(self) -> float:
        """Seconds that never go back."""
        return time.monotonic()

    def epoch(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def sleep(self, seconds: float) -> None:
        """Wait."""
        time.sleep(seconds)

    def jitter(self, longest: float) -> float:
        """Any wait up to `longest`."""
        return random.uniform(0, longest)


class Deadline(NamedTuple):
    """When the answer is due, on `clock`. Lambda ends it all at `killed_at`. The request `waited` before it began."""

    at: float = math.inf
    by_caller: bool = False
    clock: Clock = Clock()
    killed_at: float = math.inf
    waited: float = 0

    def remaining(self) -> float:
        """Seconds left."""
        return max(self.at - self.clock.now(), 0)

    def within(self, seconds: float, *, by_caller: bool = False) -> Deadline:
        """This deadline or one `seconds` from now, whichever comes first."""
        at = self.clock.now() + seconds
        return self._replace(at=at, by_caller=by_caller) if at < self.at else self

    def within_header(self, value: object) -> Deadline:
        """The same for a caller's header. Anything but a number of milliseconds is ignored."""
        text = str(value).strip()
        return (
            self.within(int(text) / 1000, by_caller=True)
            if text.isascii() and text.isdecimal() and len(text) < 10
            else self
        )

    def check(self, what: str) -> float:
        """The seconds left, or `DeadlineError` if they are too few to start `what`."""
        left = self.remaining()
        if left < _SHORTEST_CALL:
            raise DeadlineError(f"no time is left for {what}", by_caller=self.by_caller, started=False)
        return left


_current: ContextVar[Deadline] = ContextVar("deadline", default=Deadline())  # noqa: B039 (it is immutable)

current = _current.get


@contextmanager
def under(chosen: Deadline) -> Iterator[None]:
    """Run a block under exactly this deadline."""
    token = _current.set(chosen)
    try:
        yield
    finally:
        _current.reset(token)


def deadline(seconds: float, *, clock: Clock | None = None) -> AbstractContextManager[None]:
    """Give a block at most `seconds`. It can shorten the current deadline, never extend it.

    With `clock`, everything in the block takes its time and jitter from that.
    """
    if not seconds >= 0:
        raise ValueError(f"seconds={seconds!r}: pass a number from 0.")
    outer = current() if clock is None else Deadline(clock=clock).within(current().remaining())
    return under(outer.within(seconds))


def remaining() -> float:
    """The seconds that the current request has left; infinity outside one."""
    return current().remaining()


def bounded(what: str, timeout: float, call: Callable[[float], T]) -> T:
    """Run `call`, given the seconds that it has, and wait no longer than `timeout` or the deadline.

    A socket's timeout restarts with every byte and does not cover DNS, so the call runs in a thread that can be left.
    """
    due = current()
    seconds = min(timeout, due.check(what))
    started = time.monotonic()
    future = _callers.submit(copy_context().run, call, seconds)
    if wait([future], seconds).done and not (future.exception() and time.monotonic() - started >= seconds):
        return future.result()
    future.cancel()
    if seconds < timeout:
        # A callee that had most of its usual time is at fault, whoever set the deadline.
        by_caller = due.by_caller and seconds < timeout / 2
        raise DeadlineError(f"{what} did not answer before the deadline", by_caller=by_caller, started=True)
    raise TransientError(f"{what} did not answer in {timeout:g} s")
