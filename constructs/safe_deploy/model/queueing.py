"""A work queue's settings, derived from its worker's timeout so that they fit each other."""

import math
from dataclasses import dataclass

from safe_deploy.model.options import OptionError

DEFAULT_RETENTION_SECONDS = 7 * 86_400


@dataclass(frozen=True)
class QueuePlan:
    """Timings in seconds. Constructing one refuses settings under which messages would vanish or repeat."""

    visibility: int
    retention: int
    max_receives: int
    fifo: bool
    delay: int = 0
    backoff: float | None = None

    def __post_init__(self) -> None:
        if self.waiting(self.max_receives) >= self.retention:
            raise OptionError(
                "max_receives",
                self.max_receives,
                f"at {self.visibility} s apart or more, the attempts outlast the retention of {self.retention} s, so "
                "a failing "
                "message would expire instead of reaching the dead-letter queue. Lower it, or raise retention.",
            )

    @staticmethod
    def least_visibility(timeout: float, batch_window: float) -> int:
        """Lambda's advice, which leaves a throttled batch the time to be retried."""
        return math.ceil(6 * timeout + batch_window)

    def waiting(self, attempts: int) -> float:
        """The longest that so many failed attempts keep a message."""
        doubling = (min(self.backoff or 0, self.visibility * 2 ** min(attempt, 20)) for attempt in range(attempts))
        return sum(max(wait, self.visibility) for wait in doubling)

    def max_age(self, chosen: float | None, freshness: float | None = None) -> float:
        """The age that pages. By default it is one that a single failing message cannot reach."""
        if chosen is not None and chosen >= self.retention:
            raise OptionError(
                "max_age", f"{chosen:g} s", f"messages expire after {self.retention} s, before it could page. Lower it."
            )
        # On a standard queue the age metric skips a message after its third receive.
        attempts = self.max_receives if self.fifo else min(self.max_receives, 3)
        return chosen or min(
            self.delay + max(min(600, 2 * (freshness or 600)), self.waiting(attempts) + 60), self.retention // 2
        )
