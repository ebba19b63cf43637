"""Simulate a deployment: hooks, traffic steps, alarms and rollback."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from safe_deploy.drill import incidents
from safe_deploy.drill.calls import Calls, Rates
from safe_deploy.drill.cloudwatch import ALARM, OK, CloudWatch
from safe_deploy.drill.outcome import Notification, Outcome
from safe_deploy.drill.publishers import Published
from safe_deploy.drill.scene import Scene, share
from safe_deploy.drill.timeline import Array
from safe_deploy.template import announcements, hooks
from safe_deploy.template.alarms import Alarm
from safe_deploy.template.functions import AliasRelease, Shift
from safe_deploy.template.rollouts import AnyRelease, ContainerRelease, FlagRelease
from safe_deploy.template.values import UnresolvedError

AFTERMATH_MINUTES = 20


def simulate(scene: Scene, release: AnyRelease, incident: incidents.Release) -> Outcome:
    """Run the deployment as planned to find when an alarm stops it, then replay what follows from that."""
    timeline, shift = scene.timeline, release.shift
    shared: Rates = []
    if outage := incident.outage:
        shared.append((outage.fault, outage.rate * timeline.during(outage.start, outage.start + outage.minutes)))
    new_rates: Rates = [*shared, (incident.fault, 1.0 if incident.fault == "import" else incident.rate)]
    old_rates: Rates = [*shared, ("crash", incident.old_rate * timeline.during(-60))]
    arrivals = scene.arrivals()

    def split(weight: Array, calls: Array = arrivals) -> tuple[Calls, Calls]:
        to_new = timeline.random.binomial(calls, weight)
        return scene.draw(to_new, new_rates), scene.draw(calls - to_new, old_rates)

    notes = list(_hook_notes(release)) if isinstance(release, AliasRelease) else []
    guarded = not isinstance(release, AliasRelease) or bool(scene.target.callee and scene.target.callee.alias)
    planned = _weights(shift if guarded else Shift(100, 0), timeline.starts)
    new, old = split(planned)
    is_refused = _is_refused(release, incident)
    if not guarded:
        notes.append("Its trigger calls the function directly, so the new code gets all of this traffic at once.")
        stop = np.full(timeline.runs, np.inf)
    elif is_refused:
        stop = np.zeros(timeline.runs)
    else:
        per_minute = release.probes_per_minute if isinstance(release, AliasRelease) else 0
        # The probe's schedule may first see the split a minute after it begins.
        sent = np.rint(per_minute * timeline.widths * timeline.during(1, shift.length)).astype(np.int64)
        probes = split(planned, np.broadcast_to(sent, arrivals.shape)) if per_minute else ()
        stop = _first_alarm(scene, release, new, old, probes)
    rolls_back = release.rolls_back or is_refused
    if not rolls_back and np.isfinite(stop).any():
        notes.append("An alarm stops the deployment, but it is not set to roll back on one.")

    before_stop = timeline.starts < stop[:, None]
    weight = np.where(
        before_stop, planned, 0 if rolls_back else _weights(shift, np.minimum(stop, shift.length)[:, None] - 1)
    )
    if np.isfinite(stop).any():
        new, old = (first.where(before_stop, second) for first, second in zip((new, old), split(weight), strict=True))
    curves = {
        "Requests failing or slow (%)": share(
            new.failed + old.failed + new.counts.get("slow", 0) * new.batch, arrivals * scene.batch
        ),
        "Traffic on the new version (%)": 100 * weight,
    }
    outcome = scene.conclude(_publish(scene, new, old), (new, old), curves, stop if rolls_back else None)
    if isinstance(release, AliasRelease) and np.isfinite(stop).any():
        try:
            outcome.notifications += [
                Notification(release.group.title, topic.title, "ticket", stop, np.isfinite(stop), obstacle)
                for topic, obstacle in announcements.stop_notices(release)
            ]
        except UnresolvedError as error:
            notes.append(f"Its rollout notices are not checked: {error}.")
    outcome.notes += notes
    outcome.stop_minute = stop
    return outcome


def _weights(shift: Shift, minutes: Array) -> Array:
    """The new version's share of the traffic at each minute."""
    steps = 1 + minutes // shift.minutes if shift.is_linear and shift.minutes else 1
    return np.where(minutes < 0, 0, np.where(minutes >= shift.length, 1, np.minimum(steps * shift.percent / 100, 1)))


def _publish(scene: Scene, newest: Calls, *older: Calls, probes: Sequence[Calls] = ()) -> Published:
    flow = scene.publisher.flow([newest, *older]) if scene.target.mapping else {}
    return scene.publisher.requests(newest, older, probes=probes) | flow


def _first_alarm(scene: Scene, release: AnyRelease, new: Calls, old: Calls, probes: Sequence[Calls]) -> Array:
    """The minute at which the deployment first finds one of its alarms firing."""
    during, before = scene.cloudwatch(_publish(scene, new, old, probes=probes)), scene.cloudwatch(_publish(scene, old))
    watching = scene.timeline.now <= release.watched_minutes
    stop = np.full(scene.timeline.runs, np.inf)
    for name, alarm in release.alarms.items():
        firing = scene.modelled(alarm or name, partial(_firing, release, alarm, during, before))
        if firing is not None:
            stop = np.minimum(stop, scene.timeline.first(firing & watching))
    # ECS ignores every alarm if one is firing at the start.
    return np.where(stop <= 0, np.inf, stop) if isinstance(release, ContainerRelease) else stop


def _firing(release: AnyRelease, alarm: Alarm | None, during: CloudWatch, before: CloudWatch) -> Array:
    if alarm is None:
        raise UnresolvedError("it is not in the templates")
    if isinstance(release, FlagRelease):  # a lack of data stops it too, and an alarm without actions never does
        return np.asarray((during.states(alarm) != OK) & alarm.resource["ActionsEnabled"].flag(True))
    if isinstance(release, ContainerRelease):
        return np.asarray(during.states(alarm) == ALARM)
    if alarm.is_composite:
        raise UnresolvedError("CodeDeploy is not documented to read composite alarms")
    firing = np.asarray(during.states(alarm) == ALARM)
    # An alarm that is pointed at the new version under its old name keeps the state that the old version gave it.
    retargeted = any(release.version in dict(metric.dimensions).values() for metric in alarm.metrics)
    if retargeted and release.version not in alarm.resource.name:
        firing[:, 0] = before.states(alarm)[:, 0] == ALARM
    return firing


def _is_refused(release: AnyRelease, incident: incidents.Release) -> bool:
    """Whether the new version is stopped before it gets traffic."""
    cannot_start = incident.fault == "import"
    if not isinstance(release, AliasRelease):
        return cannot_start and isinstance(release, ContainerRelease) and release.stops_if_tasks_cannot_start
    checks = hooks.checks(release)
    if checks.freeze and (incident.budget_left < checks.freeze.below or announcements.freeze_is_stuck(release)):
        return True
    return (cannot_start and checks.calls_new_version) or bool(hooks.why_all_are_refused(release))


def _hook_notes(release: AliasRelease) -> Iterator[str]:
    checks = hooks.checks(release)
    if reason := hooks.why_all_are_refused(release):
        yield f"Every release is refused, since {reason}."
    if checks.has_smoke_events:
        yield "Smoke events are not modelled: they are taken to pass, unless the bundle cannot load."
    for when in checks.user_hooks:
        yield f"What the {when}AllowTraffic hook checks is not modelled: it is taken to catch nothing."
