"""Test code that uses the kit, without waiting."""

from __future__ import annotations

import random

from safe_deploy_runtime import deadlines


class FakeClock(deadlines.Clock):
    """A clock that moves only when something sleeps. Pass it as `deadline(seconds, clock=...)`."""

    def __init__(self, seed: int = 0) -> None:
        self.seconds = 0.0
        self.sleeps: list[float] = []
        self._random = random.Random(seed)

    def now(self) -> float:
        return self.seconds

    def epoch(self) -> float:
        return 1_800_000_000 + self.seconds

    def sleep(self, seconds: float) -> None:
        self.sleeps.append(seconds)
        self.seconds += seconds

    def jitter(self, longest: float) -> float:
        return self._random.uniform(0, longest)


class FakeContext:
    """Lambda's context, for a function that has `seconds` from now on the current clock."""

    def __init__(self, seconds: float = 10) -> None:
        self._clock = deadlines.current().clock
        self._ends = self._clock.now() + seconds

    def get_remaining_time_in_millis(self) -> int:
        return int(1000 * (self._ends - self._clock.now()))
