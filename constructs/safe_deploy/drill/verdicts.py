"""Run the standard incidents on everything in a template, and judge each protection."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from safe_deploy.drill import engine
from safe_deploy.drill.incidents import Backlog, Incident, Outage, Release
from safe_deploy.drill.outcome import Outcome, chance, typical
from safe_deploy.drill.scene import ASSUMED_HANDLER_MS, Settings
from safe_deploy.drill.standard import Case, Expectation, cases
from safe_deploy.drill.targets import Target, find_targets
from safe_deploy.drill.traffic import Traffic
from safe_deploy.template import delivery, functions
from safe_deploy.template.alarms import Alarm, alarms
from safe_deploy.template.catalog import why_empty
from safe_deploy.template.development import development_resources
from safe_deploy.template.graph import Graph
from safe_deploy.template.slos import TemplateSlo, slos
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import TemplateError, UnresolvedError

Verdict = Literal["ok", "thin", "weak", "noisy", "unchecked", "blocked", "blind"]

_CALM = ("no rollback", "quiet")
_RELIABLE = 0.9
_PATIENCE_MINUTES = 180  # for word of a queue that gets no work done
_ENOUGH_FAILURES = 20  # with this many to see, missing a total failure is the alarm's fault and not the traffic's
_AMPLE_RPM = 60_000
_WEAK = (
    "It is missed at times. If --delay 1 passes, the cause is the drill's cautious assumption that metrics three "
    "minutes "
    "late fall outside a one-minute alarm's range; more evaluation periods, as in 1 of 3, cover that."
)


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
        return self.verdict in ("blind", "blocked") or (self.verdict == "unchecked" and self.case.expect not in _CALM)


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
    development: list[Resource] = field(default_factory=list)
    """The resources of development stages, which have nothing to prove."""

    @property
    def fails(self) -> bool:
        """Whether any protection is blind, or could not be shown to work."""
        return bool(self.blind or self.skipped) or any(result.fails for each in self.targets for result in each.results)


def drill(graph: Graph, traffic: Traffic | None, settings: Settings) -> Report:
    """Drill every release, SLO and queue, at `traffic` or else at what each declares."""
    targets, skipped = find_targets(graph)
    development = development_resources(graph)
    if not (targets or skipped or development):
        raise TemplateError("there is nothing to drill: the input has no release, SLO, alarmed API or consumed queue.")
    report = Report(settings, blind=dict(_without_data(graph)), skipped=skipped, development=development)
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
    for release in functions.releases(graph).values():
        try:
            guards.update(release.alarms.values())
        except UnresolvedError:
            continue
    watchers: list[Alarm | TemplateSlo] = [*alarms(graph).values(), *slos(graph).values()]
    for watcher in watchers:
        try:
            has_job = (
                not isinstance(watcher, Alarm) or watcher in guards or watcher.parents or delivery.actions(watcher)
            )
            for statistic in watcher.statistics if has_job else []:
                if reason := why_empty(graph, statistic, watcher.resource):
                    yield watcher.resource.title, f"it reads {statistic.metric}, which never has data: {reason}"
        except UnresolvedError:
            continue


def _success(outcome: Outcome, expect: Expectation) -> float:
    if expect == "rollback":
        return outcome.rolled_back()
    if expect == "no rollback":
        return 1 - chance(outcome.rollback_minute if outcome.stop_minute is None else outcome.stop_minute)
    if expect == "quiet":
        return 0 if outcome.already_firing else 1 - chance(outcome.first("page", "ticket"))
    return chance(outcome.first(*expect.split(" or ")))


def _judge(graph: Graph, target: Target, case: Case, traffic: Traffic, settings: Settings) -> Result:
    # An alarm that background failures trip has caught nothing, so a bad release is drilled without them.
    spotless = replace(settings, background=0)

    def run(factor: float = 1, settings: Settings = spotless if case.expect == "rollback" else settings) -> Outcome:
        return engine.simulate(graph, target, case.incident, traffic.times(factor), settings)

    outcome = run()
    success = _success(outcome, case.expect)
    if case.longer and success < _RELIABLE:
        return _judge(graph, target, replace(case, incident=case.longer, longer=None), traffic, settings)
    if success >= _RELIABLE:
        return _untried(case, outcome, settings) or _passed(case, outcome)
    if case.expect == "quiet":
        names = outcome.already_firing or [each.alarm for each in outcome.notifications]
        return Result(case, outcome, "noisy", f"{', '.join(dict.fromkeys(names))} fires while nothing is wrong.")
    if case.expect == "no rollback":
        if case.incident == Release() and _success(run(settings=spotless), case.expect) < 0.5:
            return Result(
                case, outcome, "blocked", "Even a faultless release is stopped, so its other rollbacks prove nothing."
            )
        return Result(case, outcome, "noisy", "A version that is not at fault is stopped.")
    if _may_lack_evidence(target, case.incident, traffic) and (
        factor := _traffic_needed(lambda factor: _success(run(factor), case.expect), traffic)
    ):
        return Result(case, outcome, "thin", _thin_advice(target, traffic, factor))
    if success >= 0.5:
        return Result(case, outcome, "weak", _WEAK)
    return _unchecked(case, outcome) or Result(case, outcome, "blind", _blind_advice(target, case, outcome))


def _passed(case: Case, outcome: Outcome) -> Result:
    no_work_done = isinstance(case.incident, Backlog) and (case.expect == "page" or case.incident.rate)
    if no_work_done and (typical(outcome.first(*case.expect.split(" or "))) or 0) > _PATIENCE_MINUTES:
        return Result(case, outcome, "weak", "Word comes only after hours. Lower the age that alarms, or the attempts.")
    return (_unchecked(case, outcome) if case.expect in _CALM else None) or Result(case, outcome, "ok")


def _untried(case: Case, outcome: Outcome, settings: Settings) -> Result | None:
    if not (lost := float(np.median(outcome.figures.get("untried", 0)))):
        return None
    advice = (
        f"At {settings.handler_ms:g} ms a message, a full batch outlasts the worker's timeout. As the backlog drains, "
        f"about {lost:,.0f} healthy messages use up their receives and are dead-lettered unhandled. Lower the batch "
        "size, or raise the timeout."
    )
    return Result(case, outcome, "weak" if settings.handler_ms == ASSUMED_HANDLER_MS else "blind", advice)


def _unchecked(case: Case, outcome: Outcome) -> Result | None:
    advice = f"It depends on {', '.join(outcome.unmodelled)}, which could not be modelled."
    return Result(case, outcome, "unchecked", advice) if outcome.unmodelled else None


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
    needed = f"Traffic is too thin to judge this: it takes about {math.ceil(traffic.rpm * factor):,} requests a minute."
    if target.release:
        return (
            f"{needed} Give the canary {factor:g} times the requests: a longer or larger rollout, or synthetic "
            "traffic. Smoke events catch gross faults."
        )
    return f"{needed} Add synthetic traffic, or loosen the objective."


def _blind_advice(target: Target, case: Case, outcome: Outcome) -> str:
    if stopped := next((each for each in outcome.notifications if each.obstacle and not target.release), None):
        return f"{stopped.alarm} fires, but {stopped.topic} tells nobody: {stopped.obstacle}."
    if target.release and not target.release.shift.length:
        return "All traffic moves at once, so alarms have no time."
    if target.release and not target.release.alarms:
        return "The deployment reads no alarm."
    if case.expect == "page" and outcome.ticketed() >= _RELIABLE:
        return (
            "Only a ticket is opened. If that topic does page, give the alarm Metadata: {SafeDeploy: {Severity: page}}."
        )
    missing = {"rollback": "a rollback", "page": "a page"}.get(case.expect, "a page or a ticket")
    return f"Most runs end without {missing}. safe-deploy review may say why."
