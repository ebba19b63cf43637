"""An objective, its error budget and the burn tiers that follow from it."""

from dataclasses import dataclass
from typing import Literal, Self

from safe_deploy.model import options
from safe_deploy.model.metric_math import literal

Urgency = Literal["page", "ticket"]

DEFAULT_PERCENT = 99.9
DEFAULT_LATENCY_PERCENT = 99.0
DEFAULT_PERIOD_DAYS = 30

# A loose objective times a burn factor can exceed 100%, which no outage could reach.
_HIGHEST_RATIO = 0.5


@dataclass(frozen=True)
class Tier:
    """Notify when `share` of the budget goes in `long_minutes` and the last `short_minutes` burn as fast."""

    name: str
    severity: Urgency
    share: float
    long_minutes: int
    short_minutes: int
    calm_windows: int
    """The calm short windows that it takes to recover, so that a marginal incident does not page at every dip."""


FAST = Tier("Fast", "page", 0.02, 60, 5, calm_windows=3)
SLOW = Tier("Slow", "page", 0.05, 360, 30, calm_windows=2)
LEAK = Tier("Leak", "ticket", 0.10, 4320, 360, calm_windows=1)
TIERS = (FAST, SLOW, LEAK)


@dataclass(frozen=True)
class Objective:
    """`percent` of requests are good over a rolling `period_days`."""

    percent: float
    period_days: int

    @classmethod
    def checked(cls, percent: float, period_days: int, option: str = "objective") -> Self:
        """Build one from a user's options. `option` is the name under which they gave `percent`."""
        if isinstance(percent, float) and 0.5 <= percent < 1:
            raise options.OptionError(option, percent, f"it is a percentage. Did you mean {literal(percent * 100)}?")
        if percent in (1, 100) and not isinstance(percent, bool):
            raise options.OptionError(
                option, percent, "it is a percentage, and 100% leaves no error budget. Did you mean 99.99?"
            )
        # Application Signals wants every look-back window shorter than the period, and the longest is 3 days.
        return cls(options.number(option, percent, 50, 99.9999), options.whole("period_days", period_days, 7, 365))

    @property
    def budget(self) -> float:
        """The share of requests that may be bad."""
        return round(1 - self.percent / 100, 10)

    def burn_factor(self, tier: Tier) -> float:
        """How many times faster than sustainable the budget must burn. Below 1 nothing is wrong."""
        return max(1.0, round(tier.share * self.period_days * 1440 / tier.long_minutes, 6))

    def error_ratio(self, tier: Tier) -> float:
        """The share of bad requests at which `tier` fires."""
        return min(round(self.burn_factor(tier) * self.budget, 10), _HIGHEST_RATIO)


def checked_rpm(expected_rpm: float | None) -> float | None:
    """Check the `expected_rpm` option: None is unknown, and 0 is no steady traffic."""
    return None if expected_rpm is None else options.number("expected_rpm", expected_rpm, 0, 100_000_000)
