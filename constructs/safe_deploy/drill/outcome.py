"""What came of an incident, run by run."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from safe_deploy.drill.timeline import Array


@dataclass(frozen=True)
class Notification:
    """An alarm's action. `minute` is when it first fired in each run, and `count` how often. An `obstacle` stops it."""

    alarm: str
    topic: str
    severity: Literal["page", "ticket"]
    minute: Array
    count: Array
    obstacle: str | None = None
    doubt: str | None = None
    """Why it cannot be followed to a person. It then does not count as delivered."""


@dataclass
class Outcome:
    """Each array has one entry for each run. A minute of infinity is never."""

    rollback_minute: Array
    failed: Array
    """The requests that failed, background failures included."""
    budget_spent: Array | None = None
    """The share of the period's error budget, for the SLO that suffered most."""
    notifications: list[Notification] = field(default_factory=list)
    unmodelled: dict[str, str] = field(default_factory=dict)
    """Alarms that could have changed the outcome, and why each could not be evaluated."""
    stop_minute: Array | None = None
    """When a release was stopped, whether or not it was rolled back."""
    already_firing: list[str] = field(default_factory=list)
    """Alarms with actions that were in ALARM before the incident, and so could not announce it."""
    notes: list[str] = field(default_factory=list)
    figures: dict[str, Array] = field(default_factory=dict)
    """For a queue: `dead_letters`, those among them that were `untried`, `expired` and `drain_minutes`."""
    minutes: Array = field(default_factory=lambda: np.zeros(0))
    curves: dict[str, Array] = field(default_factory=dict)
    """Levels to plot, from each of `minutes` to the next."""

    def rolled_back(self, within_minutes: float = np.inf) -> float:
        """The chance that the release is rolled back."""
        return chance(self.rollback_minute, within_minutes)

    def paged(self, within_minutes: float = np.inf) -> float:
        """The chance that someone is paged."""
        return chance(self.first("page"), within_minutes)

    def ticketed(self, within_minutes: float = np.inf) -> float:
        """The chance that a ticket is opened."""
        return chance(self.first("ticket"), within_minutes)

    @property
    def requests_failed(self) -> float:
        """The mean number of requests that failed."""
        return float(self.failed.mean())

    def first(self, *severities: str, or_in_doubt: bool = False) -> Array:
        """The minute at which a notification of these severities first arrives, or with `or_in_doubt` might."""
        minutes = [
            each.minute
            for each in self.notifications
            if each.severity in severities and not each.obstacle and (or_in_doubt or not each.doubt)
        ]
        return np.asarray(np.min([np.full(len(self.failed), np.inf), *minutes], axis=0))

    @property
    def median_run(self) -> int:
        """The run in the middle, by when it was first dealt with."""
        order = np.lexsort([self.first("ticket"), self.first("page"), self.rollback_minute])
        return int(order[len(order) // 2])


def chance(minutes: Array, within: float = np.inf) -> float:
    """The share of runs in which it happened in time."""
    return float((np.isfinite(minutes) & (minutes <= within)).mean())


def typical(minutes: Array) -> float | None:
    """The median among the runs in which it happened."""
    return float(np.median(minutes[np.isfinite(minutes)])) if np.isfinite(minutes).any() else None
