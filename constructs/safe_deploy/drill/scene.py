"""What every simulation shares: its settings, its arrivals, and reading the alarms and SLOs afterwards."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from safe_deploy.drill.calls import Calls, Rates, draw
from safe_deploy.drill.cloudwatch import ALARM, CloudWatch
from safe_deploy.drill.outcome import Notification, Outcome
from safe_deploy.drill.publishers import Published, Publisher
from safe_deploy.drill.series import Level, Windows
from safe_deploy.drill.targets import Target
from safe_deploy.drill.timeline import LONGEST_DELAY, SOURCES, Array, Delay, Timeline
from safe_deploy.drill.traffic import Traffic
from safe_deploy.model import options
from safe_deploy.template import delivery
from safe_deploy.template.alarms import Alarm, Metric, find_alarm, readers, with_ancestors
from safe_deploy.template.graph import Graph
from safe_deploy.template.slos import TemplateSlo, slos_by_metric
from safe_deploy.template.values import UnresolvedError

ASSUMED_HANDLER_MS = 100

_BACKGROUND_WITHOUT_AN_SLO = 0.0001
_POLL_SECONDS = 0.2  # what a poller gathers into one batch when there is no batch window


@dataclass(frozen=True)
class Settings:
    """What a template cannot say. docs/drill.md gives the meaning of each."""

    runs: int = 200
    seed: int = 0
    delay: Delay = None
    handler_ms: float = ASSUMED_HANDLER_MS
    background: float | None = None
    cluster: float = 1
    every_minute: bool = False

    def __post_init__(self) -> None:
        options.whole("runs", self.runs, 1, 20_000)
        options.whole("seed", self.seed, 0, 2**32)
        options.number("handler_ms", self.handler_ms, 0.1, 900_000)
        options.number("background", self.background or 0, 0, 1)
        options.number("cluster", self.cluster, 1, 1000)
        delays = self.delay if isinstance(self.delay, dict) else {} if self.delay is None else {"other": self.delay}
        options.refuse_unknown(dict(delays), SOURCES)
        for minutes in delays.values():
            options.whole("delay", minutes, 0, LONGEST_DELAY)


@dataclass
class Scene:
    """One incident on one target."""

    graph: Graph
    target: Target
    traffic: Traffic
    settings: Settings
    horizon: float
    unmodelled: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        settings, callee = self.settings, self.target.callee
        self.timeline = Timeline(
            self.horizon, settings.runs, settings.seed, settings.delay, every_minute=settings.every_minute
        )
        self.batch = self._batch()
        timeout_ms = 1000 * (callee.timeout if callee else 29)
        self.publisher = Publisher(
            self.target,
            self.timeline,
            min(settings.handler_ms, timeout_ms),
            max(0.95 * timeout_ms, _threshold_ms(self.target)),
        )
        self.slos = related_slos(self.graph, self.target)
        # A tenth of the strictest budget: healthy, but not so perfect that an alarm on any one error looks wise.
        usual = min((slo.budget / 10 for slo in self.slos), default=_BACKGROUND_WITHOUT_AN_SLO)
        self.background = usual if settings.background is None else settings.background

    def _batch(self) -> int:
        mapping = self.target.mapping
        if mapping is None or self.target.kind == "queue":
            return 1
        gathered = self.traffic.rpm / 60 * (mapping["MaximumBatchingWindowInSeconds"].number(0) + _POLL_SECONDS)
        return int(max(1, min(round(gathered), mapping["BatchSize"].number(10))))

    def arrivals(self, share: Array | float = 1) -> Array:
        """Calls in each bin, at `share` of the traffic."""
        return np.asarray(self.timeline.random.poisson(self.traffic.expected(self.timeline) * share / self.batch))

    def draw(self, calls: Array, rates: Rates) -> Calls:
        """How these calls end."""
        return draw(
            self.timeline, calls, rates, batch=self.batch, background=self.background, cluster=self.settings.cluster
        )

    def cloudwatch(self, published: Published) -> CloudWatch:
        """CloudWatch with these metrics, and the burn rates that Application Signals derives from them."""
        counts = CloudWatch(self.graph, self.timeline, published)
        burn_rates: Published = {
            slo.burn_rate(window): Level(partial(self._burn_rate, counts, slo, window))
            for slo in self.slos
            for window in slo.burn_windows
        }
        return CloudWatch(self.graph, self.timeline, published | burn_rates)

    def _slo_counts(self, cloudwatch: CloudWatch, slo: TemplateSlo, ends: Array, minutes: float) -> tuple[Array, Array]:
        """The SLO's bad and total requests, over windows of `minutes`."""
        if "total" not in slo.counts:
            raise UnresolvedError("a period-based SLO's own figures are not modelled")
        windows = Windows(self.timeline, ends, ends, minutes, 1, on_time=True)
        read = {
            name: np.nan_to_num(cloudwatch.read(queries, windows, slo.resource)[..., 0])
            for name, queries in slo.counts.items()
        }
        return read["bad"] if "bad" in read else read["total"] - read.get("good", 0), read["total"]

    def _burn_rate(self, cloudwatch: CloudWatch, slo: TemplateSlo, window: float) -> Array:
        bad, total = self._slo_counts(cloudwatch, slo, self.timeline.edges[1:], window)
        return np.asarray(bad / np.maximum(total, 1) / slo.budget)

    def modelled(self, alarm: Alarm | str, read: Callable[[], Array]) -> Array | None:
        """`read()`, or None after recording why the alarm cannot be modelled."""
        try:
            return read()
        except UnresolvedError as error:
            self.unmodelled[alarm if isinstance(alarm, str) else alarm.resource.title] = str(error)
            return None

    def conclude(
        self, published: Published, calls: Iterable[Calls], curves: dict[str, Array], rollback: Array | None = None
    ) -> Outcome:
        """Read every alarm and SLO that these metrics reach."""
        timeline, cloudwatch = self.timeline, self.cloudwatch(published)
        outcome = Outcome(
            np.full(timeline.runs, np.inf) if rollback is None else rollback,
            np.asarray(sum(each.failed for each in calls))[:, timeline.zero :].sum(axis=1),
            unmodelled=self.unmodelled,
            minutes=timeline.now,
            curves={name: curve[:, timeline.zero :] for name, curve in curves.items()},
        )
        for alarm in with_ancestors(readers(self.graph, cloudwatch.published, self.target.resource)):
            self.modelled(alarm, partial(self._notify, cloudwatch, alarm, outcome))
        spent = [self._spent(cloudwatch, slo) for slo in self.slos if "total" in slo.counts]
        outcome.budget_spent = max((each for each in spent if each is not None), key=np.mean, default=None)
        return outcome

    def _spent(self, cloudwatch: CloudWatch, slo: TemplateSlo) -> Array | None:
        try:
            bad, _ = self._slo_counts(cloudwatch, slo, self.timeline.now[-1:], self.timeline.now[-1])
            _, usual = self._slo_counts(cloudwatch, slo, self.timeline.now[:1], 10_080)
        except UnresolvedError:
            return None  # it also reads something outside this incident
        return np.asarray(bad[:, 0] / (slo.budget * max(usual.mean(), 1) * slo.minutes / 10_080))

    def _notify(self, cloudwatch: CloudWatch, alarm: Alarm, outcome: Outcome) -> Array:
        actions = delivery.actions(alarm)
        if not actions:
            return np.zeros(0)
        acting = cloudwatch.states(alarm) == ALARM
        if name := alarm.resource["ActionsSuppressor"].symbol:
            acting &= cloudwatch.state_or_calm(find_alarm(self.graph, name, alarm.resource), name) != ALARM
        outcome.already_firing += [alarm.resource.title] * bool(acting[:, 0].mean() > 0.5)
        starts = np.pad(acting[:, 1:] & ~acting[:, :-1], ((0, 0), (1, 0)))
        minute = self.timeline.first(starts) + np.ceil(alarm.resource["ActionsSuppressorWaitPeriod"].number(0) / 60)
        for action in actions if starts.any() else ():
            obstacle = None
            try:
                if action.topic is None:
                    raise UnresolvedError("it is not a topic in the templates")
                obstacle = next((each.reason for each in delivery.obstacles(self.graph, action.topic)), None)
            except UnresolvedError as error:
                outcome.notes.append(f"Delivery through {action.title} is not checked: {error}.")
            outcome.notifications.append(
                Notification(alarm.resource.title, action.title, action.severity, minute, starts.sum(axis=1), obstacle)
            )
        return np.asarray(minute)


def related_slos(graph: Graph, target: Target) -> list[TemplateSlo]:
    """The SLOs that read any metric on the path of the target's requests."""
    metrics: Iterable[Metric] = Publisher(target, Timeline(0, 1, 0), 1, 1).requests(Calls({"ok": np.zeros((1, 1))}))
    found = [
        slo
        for metric in metrics
        for slo in slos_by_metric(graph).get(metric, [])
        if slo.resource.stack.region == target.resource.stack.region
    ]
    return list(dict.fromkeys([*filter(None, [target.slo]), *found]))


def _threshold_ms(target: Target) -> float:
    """Past the bound of the target's own latency SLO, where no function's timeout limits a request."""
    if target.slo is None or target.callee:
        return 0
    stats = [each for queries in target.slo.counts.values() for each in queries.statistics]
    scale = 1000 if target.door and target.door.kind == "alb" else 1
    return max(
        (1.5 * scale * float(bound) for each in stats for bound in re.findall(r"\d+\.?\d*", each.stat)), default=0
    )


def share(part: Array, whole: Array) -> Array:
    """`part` as a percentage of `whole`."""
    return np.asarray(100 * part / np.maximum(whole, 1))
