"""Run the standard incidents on everything in a template, and judge each protection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from safe_deploy.drill import engine
from safe_deploy.drill.incidents import Backlog, Incident, Outage, Release
from safe_deploy.drill.outcome import Outcome, chance
from safe_deploy.drill.scene import Settings
from safe_deploy.drill.standard import Case, Expectation, cases
from safe_deploy.drill.targets import Target, find_targets
from safe_deploy.drill.traffic import Traffic
from safe_deploy.template import delivery, functions
from safe_deploy.template.alarms import Alarm, alarms
from safe_deploy.template.catalog import why_absent
from safe_deploy.template.graph import Graph
from safe_deploy.template.slos import Slo, slos
from safe_deploy.template.values import TemplateError, UnresolvedError

Verdict = Literal["ok", "thin", "weak", "noisy", "unchecked", "blind"]

_RELIABLE = 0.9
_TOLERABLE_FALSE_ROLLBACKS = 0.1
_ENOUGH_FAILURES = 20  # with this many to see, missing a total failure is the alarm's fault and not the traffic's
_AMPLE_RPM = 60_000


@dataclass(frozen=True)
class Result:
    """One incident's outcome and verdict. `advice` explains any verdict but ok."""

    case: Case
    outcome: Outcome
    verdict: Verdict
    advice: str = ""

    @property
    def fails(self) -> bool:
        """Whether a protection is blind, or could not be shown to work."""
        return self.verdict == "blind" or (self.verdict == "unchecked" and self.case.expect != "no rollback")


@dataclass(frozen=True)
class TargetReport:
    """One target's results, at traffic that was "declared", "given" or "assumed"."""

    target: Target
    rpm: float
    traffic_source: str
    results: list[Result]


@dataclass
class Report:
    """Everything that the drill found."""

    settings: Settings
    targets: list[TargetReport] = field(default_factory=list)
    blind: dict[str, str] = field(default_factory=dict)
    """Alarms and SLOs that read a metric which never has data."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Targets that cannot be modelled."""

    @property
    def fails(self) -> bool:
        """Whether any protection is blind, or could not be shown to work."""
        return bool(self.blind or self.skipped) or any(result.fails for each in self.targets for result in each.results)


def drill(graph: Graph, traffic: Traffic | None, settings: Settings) -> Report:
    """Drill every release, SLO and queue, at `traffic` or else at what each declares."""
    targets, skipped = find_targets(graph)
    if not targets and not skipped:
        raise TemplateError(
            "there is nothing to drill: the input has no CodeDeploy release, SLO, alarmed API or consumed queue."
        )
    report = Report(settings, blind=dict(_without_data(graph)), skipped=skipped)
    for target in targets:
        try:
            declared = engine.declared_traffic(graph, target)
            used = traffic or Traffic.steady(min(max(declared or engine.ASSUMED_RPM, 0.0001), 10**8))
            results = [_judge(graph, target, case, used, settings) for case in cases(target)]
        except UnresolvedError as error:
            report.skipped[target.name] = str(error)
        else:
            report.targets.append(
                TargetReport(target, used.rpm, "given" if traffic else "declared" if declared else "assumed", results)
            )
    return report


def _without_data(graph: Graph) -> Iterator[tuple[str, str]]:
    """One blind alarm can hide behind a working one, so each that has a job is checked alone."""
    guards: set[Alarm | None] = set()
    for release in functions.releases(graph):
        try:
            guards.update(release.alarms.values())
        except UnresolvedError:
            continue
    watchers: list[Alarm | Slo] = [*alarms(graph).values(), *slos(graph).values()]
    for watcher in watchers:
        try:
            has_job = (
                not isinstance(watcher, Alarm) or watcher in guards or watcher.parents or delivery.actions(watcher)
            )
            for metric in watcher.metrics if has_job else []:
                if reason := why_absent(graph, metric, watcher.resource):
                    yield watcher.resource.title, f"it reads {metric}, which never has data: {reason}"
        except UnresolvedError:
            continue


def _success(outcome: Outcome, expect: Expectation) -> float:
    if expect.endswith("rollback"):
        return outcome.rolled_back() if expect == "rollback" else 1 - outcome.rolled_back()
    return chance(outcome.first(*expect.split(" or ")))


def _judge(graph: Graph, target: Target, case: Case, traffic: Traffic, settings: Settings) -> Result:
    outcome = engine.simulate(graph, target, case.incident, traffic, settings)
    if case.longer and _success(outcome, case.expect) < _RELIABLE:
        return _judge(graph, target, replace(case, incident=case.longer, longer=None), traffic, settings)
    success = _success(outcome, case.expect)
    unmodelled = f"It depends on {', '.join(outcome.unmodelled)}, which could not be modelled."
    if case.expect == "no rollback":
        if success < 1 - _TOLERABLE_FALSE_ROLLBACKS:
            return Result(case, outcome, "noisy", "A version that is not at fault is rolled back.")
        return Result(case, outcome, "unchecked", unmodelled) if outcome.unmodelled else Result(case, outcome, "ok")
    if success >= _RELIABLE:
        return Result(case, outcome, "ok")

    def success_at(factor: float) -> float:
        quick = replace(settings, runs=min(settings.runs, 100))
        return _success(engine.simulate(graph, target, case.incident, traffic.times(factor), quick), case.expect)

    if _may_lack_evidence(target, case.incident, traffic) and (factor := _traffic_needed(success_at, traffic)):
        return Result(case, outcome, "thin", _thin_advice(target, traffic, factor))
    if success >= 0.5:
        return Result(
            case, outcome, "weak", "It is missed at times. Late metrics do that to alarms with short periods."
        )
    return (
        Result(case, outcome, "unchecked", unmodelled)
        if outcome.unmodelled
        else Result(case, outcome, "blind", _blind_advice(case, outcome))
    )


def _may_lack_evidence(target: Target, incident: Incident, traffic: Traffic) -> bool:
    """Whether the incident is subtle, or is total but often touches few requests."""
    quiet_rpm = min(traffic.rpm, float(np.quantile(traffic.rates(), 1 - _RELIABLE)))
    if isinstance(incident, Release) and target.release:
        shift = target.release.shift
        return incident.rate < 1 or quiet_rpm * shift.length * shift.percent / 100 < _ENOUGH_FAILURES
    if isinstance(incident, Outage):
        return incident.rate < 1 or quiet_rpm * incident.minutes < _ENOUGH_FAILURES
    return isinstance(incident, Backlog) and not incident.poison and quiet_rpm * incident.minutes < _ENOUGH_FAILURES


def _traffic_needed(success_at: Callable[[float], float], traffic: Traffic) -> float | None:
    """The power of two by which traffic must grow for the protection to be reliable, if any will do."""
    low, high = 0, max(1, int(np.ceil(np.log2(_AMPLE_RPM / traffic.rpm))))
    if success_at(2.0**high) < _RELIABLE:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if success_at(2.0**middle) >= _RELIABLE else (middle, high)
    return 2.0**high


def _thin_advice(target: Target, traffic: Traffic, factor: float) -> str:
    needed = f"Traffic is too thin to judge this: it takes about {traffic.rpm * factor:,.4g} requests a minute."
    if target.release:
        return (
            f"{needed} Give the canary {factor:g} times the requests: a longer or larger rollout, or synthetic "
            "traffic. Smoke events catch gross faults."
        )
    return f"{needed} Add synthetic traffic, or loosen the objective."


def _blind_advice(case: Case, outcome: Outcome) -> str:
    if case.expect == "rollback":
        return "It is not rolled back."
    stopped = next((each for each in outcome.notifications if each.obstacle), None)
    if stopped:
        return f"{stopped.alarm} fires, but {stopped.topic} tells nobody: {stopped.obstacle}."
    return "Nobody is paged." if case.expect == "page" else "Nobody is told."
