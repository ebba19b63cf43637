"""Simulated metric data, and the statistics that CloudWatch would return for it. NaN is a missing point."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from safe_deploy.drill.timeline import LONGEST_DELAY, Array, Timeline, running_total, total_at
from safe_deploy.template.values import UnresolvedError


@dataclass
class Windows:
    """At each of `times`, `depth` periods back from `ends`. Results are runs x times x depth, newest first."""

    timeline: Timeline
    times: Array
    ends: Array
    minutes: float
    depth: int
    on_time: bool = False
    _positions: dict[tuple[str, float], Array] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of a result."""
        return self.timeline.runs, len(self.times), self.depth

    def positions(self, namespace: str, late: float = 0) -> Array:
        """The windows' bounds, cut off where the data has not arrived yet."""
        if (namespace, late) not in self._positions:
            bounds = self.ends[:, None] - self.minutes * np.arange(self.depth + 1)
            delays = np.arange(LONGEST_DELAY + 1)[:, None, None] + late
            table = self.timeline.position(np.minimum(bounds, self.times[:, None] - delays * (not self.on_time)))
            delay = self.timeline.delay(namespace)
            self._positions[namespace, late] = table[delay[:1] if (delay == delay[0]).all() else delay]
        return self._positions[namespace, late]


class Data(Protocol):
    """What one metric published."""

    def statistic(self, stat: str, windows: Windows, namespace: str) -> Array: ...


class Sample(NamedTuple):
    """In each bin, `counts` samples had this `value`. They are stamped there, but reported `late` minutes after."""

    value: float
    counts: Array
    late: float = 0


class Samples:
    """A metric whose samples take a few values, which makes every statistic exact."""

    def __init__(self, samples: Sequence[Sample] = ()) -> None:
        self._samples = samples
        self._totals: dict[tuple[float, ...], dict[float, Array]] = {}

    def statistic(self, stat: str, windows: Windows, namespace: str) -> Array:
        """`stat` over each window."""

        def total(weight: Callable[[float], float]) -> Array:
            return self._total(tuple(float(weight(each.value)) for each in self._samples), windows, namespace)

        count = total(lambda _: 1)
        with np.errstate(all="ignore"):
            if stat in ("Sum", "SampleCount", "Average"):
                result = (
                    count if stat == "SampleCount" else total(lambda value: value) / (count if stat == "Average" else 1)
                )
            elif found := re.fullmatch(r"(TC|PR)\((\d*\.?\d*):(\d*\.?\d*)\)", stat):
                low, high = float(found[2] or "-inf"), float(found[3] or "inf")
                result = total(lambda value: low < value <= high) * (100 / count if found[1] == "PR" else 1)
            else:
                needed = np.maximum(count * _rank(stat), 0.5)
                result = np.zeros(windows.shape)
                for level in sorted({each.value for each in self._samples}, reverse=True):
                    result = np.where(total(lambda value, level=level: value <= level) >= needed, level, result)  # type: ignore[misc]
        return np.where(count > 0, result, np.nan)

    def _total(self, weights: tuple[float, ...], windows: Windows, namespace: str) -> Array:
        if weights not in self._totals:
            by_lateness: dict[float, Array] = {}
            for weight, each in zip(weights, self._samples, strict=True):
                if weight:
                    by_lateness[each.late] = by_lateness.get(each.late, 0) + weight * each.counts
            self._totals[weights] = {late: running_total(counts) for late, counts in by_lateness.items()}
        result = np.zeros(windows.shape)
        for late, totals in self._totals[weights].items():
            at_bounds = total_at(totals, windows.positions(namespace, late))
            result += at_bounds[..., :-1] - at_bounds[..., 1:]
        return result


def _rank(stat: str) -> float:
    """The share of the samples that are at or below the statistic."""
    if re.fullmatch(r"p\d{1,2}(\.\d+)?|p100", stat):
        return float(stat[1:]) / 100
    if stat not in ("Minimum", "Maximum"):
        raise UnresolvedError(f"the statistic {stat} is not modelled")
    return float(stat == "Maximum")


class Level:
    """A metric that reports one level a minute, such as a queue's depth. It is computed when first read."""

    def __init__(self, levels: Callable[[], Array]) -> None:
        self._compute = levels
        self._levels: Array | None = None

    def statistic(self, stat: str, windows: Windows, namespace: str) -> Array:
        """`stat` over each window."""
        if self._levels is None:
            self._levels = self._compute()
        positions = np.broadcast_to(windows.positions(namespace), (*windows.shape[:2], windows.depth + 1))
        minutes = -np.diff(np.interp(positions, np.arange(len(windows.timeline.edges)), windows.timeline.edges))
        first, end = positions[..., 1:].astype(np.intp), np.ceil(positions[..., :-1]).astype(np.intp)
        rows = np.arange(len(self._levels))[:, None, None]
        # A window is short beside the bins, or else far in the calm past, so a few dozen of its bins stand for it.
        spots = np.linspace(0, 1, int(np.clip((end - first).max(), 1, 32)))
        seen = np.stack(
            [
                self._levels[
                    rows,
                    np.clip(np.rint(first + (end - 1 - first) * spot).astype(np.intp), 0, self._levels.shape[1] - 1),
                ]
                for spot in spots
            ]
        )
        if stat in ("Sum", "Average"):
            result = seen.mean(axis=0) * (minutes if stat == "Sum" else 1)
        else:
            result = minutes if stat == "SampleCount" else np.sort(seen, axis=0)[round(_rank(stat) * (len(seen) - 1))]
        return np.where(minutes > 0, result, np.nan)
