"""Run one incident on one target's model."""

from safe_deploy.drill import backlogs, outages, releases
from safe_deploy.drill.incidents import Backlog, Incident, Outage, Release
from safe_deploy.drill.model import Model
from safe_deploy.drill.outcome import Outcome
from safe_deploy.drill.scene import Scene, Settings
from safe_deploy.drill.traffic import Traffic


def kind_for(incident: Incident) -> str:
    """The kind of target that an incident happens to."""
    return "release" if isinstance(incident, Release) else "queue" if isinstance(incident, Backlog) else "slo"


def simulate(model: Model, incident: Incident, traffic: Traffic, settings: Settings) -> Outcome:
    """What comes of `incident`, run by run."""

    def scene(horizon: float) -> Scene:
        return Scene(model, traffic, settings, horizon)

    if isinstance(incident, Release) and model.rollout:
        plan = model.rollout.plan
        horizon = max(plan.shift.length + releases.AFTERMATH_MINUTES, plan.watched_minutes)
        return releases.simulate(scene(horizon), model.rollout, incident)
    if isinstance(incident, Backlog) and model.line:
        retries = model.line.retry_minutes if incident.poison or incident.rate else 0
        return backlogs.simulate(scene(max(incident.minutes, retries + 30)), model.line, incident)
    if isinstance(incident, Release | Backlog):
        raise ValueError(f"the target is not a {kind_for(incident)}")
    return outages.simulate(
        scene(max(1, incident.minutes + (incident.start if isinstance(incident, Outage) else 0))), incident
    )
