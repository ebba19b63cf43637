"""The standard incidents for each kind of target, and what should come of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from safe_deploy.drill.incidents import Backlog, Fault, Incident, Outage, Release, Silence
from safe_deploy.drill.targets import Target
from safe_deploy.template import announcements, functions
from safe_deploy.template.rollouts import ContainerRelease, FlagRelease
from safe_deploy_runtime import contract

Expectation = Literal["rollback", "no rollback", "page", "page or ticket", "quiet"]

_TIMINGS = ("Latency", "IntegrationLatency", "TargetResponseTime", "Duration", contract.SLOW, "UrlRequestLatency")
_DAY = 1440


@dataclass(frozen=True)
class Case:
    """An incident. If nobody is told of it, `longer` is tried, since the alarm may simply be a patient one."""

    name: str
    incident: Incident
    expect: Expectation
    longer: Incident | None = None


def cases(target: Target) -> list[Case]:
    """The standard incidents for `target`."""
    return list({"release": _release, "slo": _slo, "queue": _queue}[target.kind](target))


def _release(target: Target) -> Iterator[Case]:
    if isinstance(target.release, FlagRelease):
        yield Case("good flag", Release(), "no rollback")
        yield Case("flag fails every request", Release(1, fault="crash"), "rollback")
        yield Case("flag with a 20% bug", Release(0.2, fault="crash"), "rollback")
        return
    wrapped = target.callee is not None and target.callee.slow_ms is not None
    can_return_failures = wrapped or target.door or target.mapping
    yield Case("good release", Release(), "no rollback")
    yield Case("crashing release", Release(1, fault="crash"), "rollback")
    if can_return_failures:
        yield Case(
            "release fails its records" if target.mapping else "release returns HTTP 500", Release(1), "rollback"
        )
    yield Case("release with a 20% bug", Release(0.2, fault="error" if can_return_failures else "crash"), "rollback")
    yield Case("slow release", Release(1, fault="slow"), "rollback")
    yield Case("hung release", Release(1, fault="hang"), "rollback")
    yield Case("import-broken release", Release(1, fault="import"), "rollback")
    yield Case("dependency outage in a canary", Release(outage=Outage(0.3, minutes=3, start=2)), "no rollback")
    yield Case("fix for a failing version", Release(old_rate=0.2), "no rollback")
    if isinstance(target.release, functions.AliasRelease) and announcements.freeze_below(target.release) is not None:
        yield Case("release with the budget overspent", Release(budget_left=-0.1), "rollback")
    if isinstance(target.release, ContainerRelease):
        yield Case("bad release in an incident", Release(1, outage=Outage(0.3, start=-10)), "rollback")


def _slo(target: Target) -> Iterator[Case]:
    slo = target.slo
    is_latency = slo is not None and any(metric.name in _TIMINGS for metric in slo.metrics)
    fault: Fault = "slow" if is_latency else "crash"
    what = "slowdown" if is_latency else "outage"
    budget, minutes = (slo.budget, slo.minutes) if slo else (0.001, 30 * _DAY)
    partial = min(0.1 * budget * minutes / 60, 0.75)  # a tenth of the budget an hour
    yield Case("all is well", Outage(0), "quiet")
    yield Case(
        f"total {what}", Outage(fault=fault), "page", longer=Outage(minutes=360, fault=fault) if budget > 0.01 else None
    )
    yield Case(f"partial {what} ({partial:.1%})", Outage(partial, minutes=180, fault=fault), "page")
    if slo:
        leak = min(budget * max(2, 0.2 * minutes / (3 * _DAY)), 0.75)  # a fifth of the budget in three days
        yield Case(f"slow leak ({leak:.2%})", Outage(leak, minutes=3 * _DAY, fault=fault), "page or ticket")
    if target.callee and target.callee.has_throttle_alarm and not is_latency:
        yield Case("Lambda throttles half", Outage(0.5, minutes=30, fault="throttle"), "page or ticket")
    if target.door and target.door.prober and not is_latency:
        yield Case("users cannot reach it", Silence(10, unreachable=True), "page")
    if target.rpm != 0:  # 0 declares silence normal
        yield Case("traffic stops", Silence(60), "page or ticket", longer=Silence(8 * _DAY))


def _queue(target: Target) -> Iterator[Case]:
    yield Case("all is well", Backlog(), "quiet")
    yield Case("poison message", Backlog(poison=1), "page or ticket")
    yield Case("worker fails every message", Backlog(rate=1), "page or ticket")
    urgency: Expectation = "page or ticket" if target.queue and target.queue.is_side else "page"
    yield Case("stalled worker", Backlog(stalled=True), urgency, longer=Backlog(stalled=True, minutes=2 * _DAY))
