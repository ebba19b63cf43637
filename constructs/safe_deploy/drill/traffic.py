"""How many requests arrive: at a steady rate, or as in a recording."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from safe_deploy.drill.timeline import Array, Timeline
from safe_deploy.model import options


@dataclass(frozen=True)
class Traffic:
    """A running total of requests at some minutes from 0. It repeats, and each run starts at its own point in it."""

    minutes: Array
    totals: Array
    is_assumed: bool = False
    """Whether nobody said what the traffic is."""

    @classmethod
    def steady(cls, rpm: float) -> Self:
        """The same mean rate at all times."""
        return cls(np.array([0.0, 1.0]), np.array([0.0, options.number("rpm", rpm, 0.0001, 100_000_000)]))

    @property
    def rpm(self) -> float:
        """The mean requests a minute."""
        return float(self.totals[-1] / self.minutes[-1])

    def rates(self) -> Array:
        """The requests a minute at a hundred evenly spread moments."""
        starts = np.linspace(0, self.minutes[-1], 100, endpoint=False)
        width = min(1, self.minutes[-1] / 100)
        return np.asarray(
            (np.interp(starts + width, self.minutes, self.totals) - np.interp(starts, self.minutes, self.totals))
            / width
        )

    def times(self, factor: float) -> "Traffic":
        """The same shape, with `factor` times the requests."""
        return Traffic(self.minutes, self.totals * factor, self.is_assumed)

    def expected(self, timeline: Timeline) -> Array:
        """The mean requests in each bin of each run."""
        length = self.minutes[-1]
        # Evenly spread starts cover a recording better than random ones.
        laps, within = np.divmod(timeline.edges + length * np.arange(timeline.runs)[:, None] / timeline.runs, length)
        return np.asarray(np.maximum(np.diff(laps * self.totals[-1] + np.interp(within, self.minutes, self.totals)), 0))
