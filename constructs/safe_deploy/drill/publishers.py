"""What AWS and the wrapper publish about some calls, under their exact names and dimensions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from safe_deploy.drill.calls import Calls
from safe_deploy.drill.series import Data, Level, Sample, Samples
from safe_deploy.drill.targets import Callee, Dimensions, Door, Target
from safe_deploy.drill.timeline import Array, Timeline
from safe_deploy.template.alarms import Metric
from safe_deploy_runtime import contract

Published = dict[Metric, Data]

_GATEWAY_SECONDS = 29


@dataclass(frozen=True)
class Publisher:
    """Publishes for one target. A healthy call takes `usual_ms`, and a slow one `slow_ms`."""

    target: Target
    timeline: Timeline
    usual_ms: float
    slow_ms: float

    def requests(
        self, newest: Calls, older: Sequence[Calls] = (), *, no_targets: bool = False, probes: Sequence[Calls] = ()
    ) -> Published:
        """Every metric on the path of these calls but a queue's.

        With `no_targets`, a balancer answers by itself. `probes` call the alias directly, the newest version's first.
        """
        target, everything = self.target, [newest, *older]
        published = self._counters(everything)
        if target.callee:
            published |= self._function(target.callee, [newest, *probes[:1]], [*everything, *probes])
        if target.door:
            published |= self._door(target.door, everything, no_targets)
            for group, calls in zip(target.door.groups, ([newest], list(older)), strict=False):
                sets = frozenset(each for each in target.door.dimension_sets if ("TargetGroup", group) in each)
                idle = [Calls({"ok": 0 * newest.requests})]
                published |= self._door(Door("alb", sets), calls or idle, no_targets)
        return published

    def outside_probe(self, fails: Array) -> Published:
        """A probe a minute, which `fails` in the bins that hold 1."""
        calls = np.broadcast_to(self.timeline.widths, (self.timeline.runs, len(self.timeline.widths)))
        prober = self.target.door.prober if self.target.door else ""
        counts = {"Invocations": calls, "Errors": calls * fails} if prober else {}
        return {
            Metric.of("AWS/Lambda", name, FunctionName=prober): Samples([Sample(1, count), Sample(0, calls - count)])
            for name, count in counts.items()
        }

    def flow(self, calls: Sequence[Calls]) -> Published:
        """The counts of a queue with no backlog, whose worker gets these calls."""
        received, failed = sum(each.requests for each in calls), np.rint(sum(each.failed for each in calls))
        deleted = np.asarray(received - failed).astype(np.int64)
        # Work that is under way when a minute ends is deleted in the next.
        batch = calls[0].batch
        carried = batch * self.timeline.random.binomial(
            deleted // batch, np.minimum(self.usual_ms / 60_000 / self.timeline.widths, 1)
        )
        queue = self.target.queue
        empty = Level(lambda: np.zeros(deleted.shape))
        levels: Published = {queue.metric("ApproximateNumberOfMessagesVisible"): empty} if queue else {}
        return levels | self.queue_counts(
            np.asarray(received),
            np.asarray(received),
            deleted - carried + np.pad(carried, ((0, 0), (1, 0)))[:, :-1],
            failed,
        )

    def queue_counts(self, sent: Array, received: Array, deleted: Array, failed: Array) -> Published:
        """What SQS and the event source mapping count."""
        queue, mapping = self.target.queue, self.target.mapping
        awake = Sample(0, np.broadcast_to(self.timeline.widths, sent.shape))  # a polled queue reports its zeros
        counts = {
            "NumberOfMessagesSent": sent,
            "NumberOfMessagesReceived": received,
            "NumberOfMessagesDeleted": deleted,
        }
        published: Published = {
            queue.metric(name): Samples([Sample(1, count), awake]) for name, count in counts.items() if queue
        }
        if mapping and mapping["MetricsConfig"]["Metrics"]:
            for name, count in {
                "Polled": received,
                "Invoked": received,
                "FailedInvoke": failed,
                "Deleted": deleted,
            }.items():
                published[Metric.of("AWS/Lambda", f"{name}EventCount", EventSourceMappingUUID=mapping.name)] = Samples(
                    [Sample(1, count), awake]
                )
        return published

    def _milliseconds(self, end: str) -> float:
        timeout = self.target.callee.timeout if self.target.callee else _GATEWAY_SECONDS
        return {"slow": self.slow_ms, "hang": timeout * 1000}.get(end, self.usual_ms)

    def _samples(self, calls: Iterable[Calls], value: Callable[[str, Calls], float | None]) -> list[Sample]:
        """A sample of `value` for each call, or none where that is None. A call is reported when it ends."""
        return [
            Sample(found, count, self._milliseconds(end) / 60_000 if end in ("slow", "hang") else 0)
            for each in calls
            for end, count in each.counts.items()
            if (found := value(end, each)) is not None
        ]

    def _function(self, callee: Callee, newest: list[Calls], everything: list[Calls]) -> Published:
        name = {"FunctionName": callee.name}
        resource = name | {"Resource": f"{callee.name}:{callee.alias}".rstrip(":")}
        version = {"ExecutedVersion": callee.version}
        by_lambda: dict[str, Callable[[str, Calls], float | None]] = {
            "Invocations": lambda end, _: end != "throttle",
            "Errors": lambda end, _: end in ("crash", "hang", "import"),
            "Duration": lambda end, _: self._milliseconds(end),
            "Throttles": lambda end, _: end == "throttle",
        }
        if self.target.door and self.target.door.kind == "url":
            by_lambda |= {
                "UrlRequestCount": lambda end, _: 1,
                "Url5xxCount": _is_5xx,
                "UrlRequestLatency": by_lambda["Duration"],
            }
        groups = [("AWS/Lambda", by_lambda, [(name, everything), (resource, everything), (resource | version, newest)])]
        if callee.slow_ms is not None:
            operation = [(name | {"Operation": callee.operation}, everything)] if callee.operation else []
            groups.append(
                (
                    contract.NAMESPACE,
                    self._wrapper(callee.slow_ms),
                    [(name, everything), (name | version, newest), *operation],
                )
            )
        published: Published = {
            Metric.of(namespace, metric, **dimensions): Samples(self._samples(calls, value))
            for namespace, values, sets in groups
            for dimensions, calls in sets
            for metric, value in values.items()
        }
        running = Level(lambda: self._running(everything))
        return published | {
            Metric.of("AWS/Lambda", "ConcurrentExecutions", **each): running for each in (name, resource)
        }

    def _wrapper(self, threshold_ms: float) -> dict[str, Callable[[str, Calls], float | None]]:
        def printed(value: Callable[[str, Calls], float]) -> Callable[[str, Calls], float | None]:
            return lambda end, calls: None if end in ("hang", "import", "throttle") else value(end, calls)

        return {
            contract.REQUESTS: printed(lambda end, calls: calls.batch),
            contract.FAILURES: printed(
                lambda end, calls: {"error": calls.errors_per_call, "crash": calls.batch}.get(end, 0)
            ),
            contract.SLOW: printed(lambda end, calls: calls.batch * (self._milliseconds(end) > threshold_ms)),
            contract.DURATION: printed(lambda end, _: self._milliseconds(end)),
        }

    def _running(self, calls: list[Calls]) -> Array:
        """The most calls at once in a minute: the mean, and two standard deviations."""
        busy = sum(count * self._milliseconds(end) for each in calls for end, count in each.counts.items())
        mean = busy / 60_000 / self.timeline.widths
        return np.asarray(np.ceil(mean + 2 * np.sqrt(mean)))

    def _door(self, door: Door, calls: list[Calls], no_targets: bool) -> Published:
        if door.peers:  # each other backend is taken to be as busy, and healthy
            calls = [*calls, Calls({"ok": door.peers * np.asarray(sum(each.requests for each in calls))})]
        if door.kind == "alb":
            namespace, values = "AWS/ApplicationELB", self._balancer(no_targets)
        else:
            namespace, suffix = "AWS/ApiGateway", "XXError" if door.kind == "rest" else "xx"
            values = {"Count": lambda end, _: 1, f"5{suffix}": _is_5xx, f"4{suffix}": lambda end, _: 0}
            values |= dict.fromkeys(("Latency", "IntegrationLatency"), lambda end, _: self._milliseconds(end))
        data = {name: Samples(self._samples(calls, value)) for name, value in values.items()}
        return {
            Metric(namespace, name, each): data[name]
            for name in data
            for each in door.dimension_sets
            if _has(name, each)
        }

    def _balancer(self, no_targets: bool) -> dict[str, Callable[[str, Calls], float | None]]:
        # With a function behind it, the balancer answers a crash itself, with a 502.
        own = ("crash", "import", "hang", "throttle") if no_targets or self.target.callee else ("hang", "import")
        return {
            "RequestCount": lambda end, _: None if no_targets and end in own else 1,
            "TargetResponseTime": lambda end, _: None if end in own else self._milliseconds(end) / 1000,
            "HTTPCode_Target_2XX_Count": lambda end, calls: None if _is_5xx(end, calls) else 1,
            "HTTPCode_Target_3XX_Count": lambda end, _: None,
            "HTTPCode_Target_4XX_Count": lambda end, _: None,
            "HTTPCode_Target_5XX_Count": lambda end, calls: 1 if _is_5xx(end, calls) and end not in own else None,
            "HTTPCode_ELB_5XX_Count": lambda end, _: 1 if end in own else None,
        }

    def _counters(self, calls: list[Calls]) -> Published:
        values: dict[str, Callable[[str, Calls], float | None]] = {
            "total": lambda end, _: 1,
            "bad": lambda end, _: end != "ok",
            "good": lambda end, _: end == "ok",
        }
        return {metric: Samples(self._samples(calls, values[role])) for metric, role in self.target.counters.items()}


def _is_5xx(end: str, _: Calls) -> float:
    return end not in ("ok", "slow")


def _has(name: str, dimensions: Dimensions) -> bool:
    return not (name.startswith("HTTPCode_ELB") and "TargetGroup" in dict(dimensions))
