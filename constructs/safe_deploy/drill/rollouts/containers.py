"""An ECS service that moves traffic between two target groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from safe_deploy.drill import standard
from safe_deploy.drill.incidents import Outage, Release
from safe_deploy.drill.rollouts.base import Guard, Plan, Rollout, shifted
from safe_deploy.drill.rules import RuleBook
from safe_deploy.drill.standard import Case
from safe_deploy.drill.timeline import Array
from safe_deploy.drill.workloads.base import Workload
from safe_deploy.template.rollouts import ContainerRelease


@dataclass(frozen=True)
class ContainerRollout(Rollout):
    """Tasks that cannot start get no traffic, so no alarm sees them. Only the circuit breaker ends that release."""

    has_circuit_breaker: bool
    plan: Plan

    @classmethod
    def read(cls, release: ContainerRelease, book: RuleBook) -> "ContainerRollout":
        """The service's release."""
        guards = tuple(Guard.read(name, alarm, book) for name, alarm in release.alarms.items())
        is_off = not guards and bool(release.service["DeploymentConfiguration"]["Alarms"]["AlarmNames"])
        plan = Plan(release.shift, release.watched_minutes, guards, release.rolls_back, is_switched_off=is_off)
        return cls(release.stops_if_tasks_cannot_start, plan)

    def cases(self, path: Sequence[Workload]) -> Iterator[Case]:
        advice = "Tasks that cannot start get no traffic, so only a circuit breaker that rolls back ends this."
        for case in standard.new_code(path):
            yield replace(case, advice=advice) if case.incident == Release(1, fault="import") else case
        incident = Release(1, outage=Outage(0.3, start=-10))
        yield Case("bad release in an incident", incident, "rollback", "rollback-missed", "failures", is_subtle=True)

    def refuses(self, incident: Release) -> bool:
        return incident.fault == "import" and self.has_circuit_breaker

    def weights(self, incident: Release, minutes: Array) -> Array:
        return shifted(self.plan.shift, minutes) * (incident.fault != "import")

    def stops(self, first_alarm: Array) -> Array:
        return np.where(first_alarm <= 0, np.inf, first_alarm)  # ECS ignores every alarm if one is firing at the start
