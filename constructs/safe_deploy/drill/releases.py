"""Simulate a release of any kind: hooks, traffic steps, alarms and rollback."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from safe_deploy.drill import incidents
from safe_deploy.drill.calls import Calls, Rates
from safe_deploy.drill.outcome import Notification, Outcome
from safe_deploy.drill.rollouts.base import Rollout
from safe_deploy.drill.scene import Scene, share
from safe_deploy.drill.timeline import Array

AFTERMATH_MINUTES = 20


def simulate(scene: Scene, rollout: Rollout, incident: incidents.Release) -> Outcome:
    """Run the deployment as planned to find when an alarm stops it, then replay what follows from that."""
    timeline, plan = scene.timeline, rollout.plan
    shared: Rates = []
    if outage := incident.outage:
        shared.append((outage.fault, outage.rate * timeline.during(outage.start, outage.start + outage.minutes)))
    new_rates: Rates = [*shared, (incident.fault, 1.0 if incident.fault == "import" else incident.rate)]
    old_rates: Rates = [*shared, ("crash", incident.old_rate * timeline.during(-60))]
    arrivals = scene.arrivals()

    def split(weight: Array, calls: Array = arrivals) -> tuple[Calls, Calls]:
        to_new = timeline.random.binomial(calls, weight)
        return scene.draw(to_new, new_rates), scene.draw(calls - to_new, old_rates)

    planned = timeline.during(0) if plan.is_bypassed else rollout.weights(incident, timeline.starts)
    new, old = split(planned)
    is_refused = rollout.refuses(incident)
    if plan.is_bypassed:
        stop = np.full(timeline.runs, np.inf)
    elif is_refused:
        stop = np.zeros(timeline.runs)
    else:
        # The probe's schedule may first see the split a minute after it begins.
        due = plan.probes_per_minute * np.clip(timeline.edges, 1, max(plan.shift.length, 1))
        sent = np.broadcast_to(np.diff(np.rint(due)).astype(np.int64), arrivals.shape)
        stop = _stop(scene, rollout, new, old, split(planned, sent) if plan.probes_per_minute else ())
    rolls_back, is_stopped = plan.rolls_back or is_refused, np.isfinite(stop)

    before_stop = timeline.starts < stop[:, None]
    stuck_at = rollout.weights(incident, np.ceil(np.minimum(stop, plan.shift.length))[:, None] - 1)
    weight = np.where(before_stop, planned, 0 if rolls_back else stuck_at)
    if is_stopped.any():
        new, old = (first.where(before_stop, second) for first, second in zip((new, old), split(weight), strict=True))
    curves = {
        "Requests failing or slow (%)": share(
            new.failed + old.failed + new.counts.get("slow", 0) * new.batch, arrivals * scene.batch
        ),
        "Traffic on the new version (%)": 100 * weight,
    }
    outcome = scene.conclude(scene.flow(new, old), curves, stop if rolls_back else None)
    outcome.stop_minute = stop
    outcome.notes += plan.notes
    if is_stopped.any():
        for sender, to in plan.notices:
            outcome.notifications.append(Notification(sender, to.title, to.severity, stop, is_stopped, to.obstacle))
        if not rolls_back:
            outcome.notes.append("An alarm stops the deployment, but it is not set to roll back on one.")
    return outcome


def _stop(scene: Scene, rollout: Rollout, new: Calls, old: Calls, probes: Sequence[Calls]) -> Array:
    """The minute at which one of its alarms stops the deployment."""
    during = scene.cloudwatch(scene.flow(new, old, probes=probes), until=rollout.plan.watched_minutes)
    before = scene.cloudwatch(scene.flow(old), until=0)
    first = np.full(scene.timeline.runs, np.inf)
    for guard in rollout.plan.guards:
        firing = scene.modelled(guard.title, partial(rollout.firing, guard, during, before))
        if firing is not None:
            first = np.minimum(first, scene.timeline.first(firing))
    return rollout.stops(first)
