"""Run one incident on one target."""

from safe_deploy.drill import backlogs, outages, releases
from safe_deploy.drill.incidents import Backlog, Incident, Outage, Release
from safe_deploy.drill.outcome import Outcome
from safe_deploy.drill.scene import Scene, Settings, related_slos
from safe_deploy.drill.targets import Target
from safe_deploy.drill.traffic import Traffic
from safe_deploy.template.graph import Graph
from safe_deploy.template.slos import declared_rpm

ASSUMED_RPM = 600


def kind_for(incident: Incident) -> str:
    """The kind of target that an incident happens to."""
    return "release" if isinstance(incident, Release) else "queue" if isinstance(incident, Backlog) else "slo"


def declared_traffic(graph: Graph, target: Target) -> float | None:
    """The requests a minute that the target, or an SLO on the same requests, declares."""
    return (
        target.rpm or max((declared_rpm(slo.resource) or 0 for slo in related_slos(graph, target)), default=0) or None
    )


def simulate(graph: Graph, target: Target, incident: Incident, traffic: Traffic, settings: Settings) -> Outcome:
    """Raises `UnresolvedError` if the target itself cannot be modelled."""

    def scene(horizon: float) -> Scene:
        return Scene(graph, target, traffic, settings, horizon)

    if isinstance(incident, Release) and target.release:
        return releases.simulate(
            scene(max(target.release.shift.length + releases.AFTERMATH_MINUTES, target.release.watched_minutes)),
            target.release,
            incident,
        )
    if isinstance(incident, Backlog) and target.queue:
        retries = backlogs.retry_minutes(target.queue) if incident.poison or incident.rate else 0
        return backlogs.simulate(scene(max(incident.minutes, retries + 30)), target.queue, incident)
    if isinstance(incident, Release | Backlog):
        raise ValueError(f"{target.name} is not a {kind_for(incident)}")
    return outages.simulate(
        scene(max(1, incident.minutes + (incident.start if isinstance(incident, Outage) else 0))), incident
    )
