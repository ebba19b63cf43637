"""A circuit breaker that lives in the process.

It has no store to lose, and each version runs in processes of its own, so a bad canary cannot open the old version's.
"""

from __future__ import annotations

import threading
from typing import Literal, NamedTuple

State = Literal["closed", "open", "half-open"]


class Ticket(NamedTuple):
    """Leave to make one call. `era` tells a result from before the last change of state, which must not count."""

    era: int
    is_probe: bool


class Breaker:
    """Opens after `threshold` failures in a row. After `cooldown` seconds, one call at a time may try to close it."""

    def __init__(self, threshold: int, cooldown: float) -> None:
        self._threshold, self._cooldown = threshold, cooldown
        self._lock = threading.Lock()  # never held during a call
        self._failures = self._era = 0
        self._retry_at: float | None = None
        self._probing = False

    def state(self, now: float) -> State:
        """Its state at `now`."""
        retry_at = self._retry_at
        return "closed" if retry_at is None else "open" if now < retry_at else "half-open"

    def seconds_to_probe(self, now: float) -> float:
        """How long it stays open."""
        return max((self._retry_at or now) - now, 0)

    def admit(self, now: float) -> Ticket | None:
        """A ticket, to be handed back to `record`, or None if the call must not be made."""
        with self._lock:
            if self._retry_at is None:
                return Ticket(self._era, is_probe=False)
            if now < self._retry_at or self._probing:
                return None
            self._probing = True
            return Ticket(self._era, is_probe=True)

    def record(self, ticket: Ticket, healthy: bool | None, now: float) -> State | None:
        """Record how a call went; None says nothing about the dependency. Returns the new state, if it changed."""
        with self._lock:
            self._probing &= not ticket.is_probe
            if healthy is None or ticket.era != self._era:
                return None
            self._failures = 0 if healthy else self._failures + 1
            if not ticket.is_probe and self._failures < self._threshold:
                return None
            self._era += 1
            self._retry_at = None if healthy else now + self._cooldown
            return "closed" if healthy else "open"
