"""Gradual changes other than a function's release: ECS's own canary, and AppConfig's flags."""

from dataclasses import dataclass

from safe_deploy.template.alarms import Alarm, find_alarm
from safe_deploy.template.functions import Shift
from safe_deploy.template.graph import Graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, Value

_TARGET_GROUP = "ElasticLoadBalancingV2::TargetGroup"


@dataclass(eq=False)
class ContainerRelease:
    """An ECS service that moves traffic between two target groups."""

    graph: Graph
    service: Resource

    @property
    def groups(self) -> list[Resource]:
        """The group that serves first, and its alternate."""
        first = next(iter(self.service["LoadBalancers"]), Value(None))
        arns = (first["TargetGroupArn"], first["AdvancedConfiguration"]["AlternateTargetGroupArn"])
        groups = [group for arn in arns if (group := self.graph.find(_TARGET_GROUP, arn.symbol, self.service))]
        if len(groups) != 2:
            raise UnresolvedError("its target groups are not in the templates")
        return groups

    @property
    def shift(self) -> Shift:
        """How traffic moves."""
        settings = self.service["DeploymentConfiguration"]
        canary, linear = settings["CanaryConfiguration"], settings["LinearConfiguration"]
        match settings["Strategy"].text():
            case "CANARY":
                return Shift(canary["CanaryPercent"].number(5), canary["CanaryBakeTimeInMinutes"].number(10))
            case "LINEAR":
                return Shift(max(linear["StepPercent"].number(10), 1), linear["StepBakeTimeInMinutes"].number(6), True)
        return Shift(100, 0)

    @property
    def watched_minutes(self) -> float:
        """For how long an alarm can stop it."""
        return self.shift.length + self.service["DeploymentConfiguration"]["BakeTimeInMinutes"].number(15)

    @property
    def alarms(self) -> dict[str, Alarm | None]:
        """The alarms that ECS reads, by name. None is one outside the templates."""
        settings = self.service["DeploymentConfiguration"]["Alarms"]
        names = [each.symbol for each in settings["AlarmNames"]] if settings["Enable"].flag() else []
        return {name: find_alarm(self.graph, name, self.service) for name in names}

    @property
    def rolls_back(self) -> bool:
        """Whether an alarm returns the traffic."""
        return self.service["DeploymentConfiguration"]["Alarms"]["Rollback"].flag()

    @property
    def stops_if_tasks_cannot_start(self) -> bool:
        """Whether the circuit breaker rolls it back."""
        breaker = self.service["DeploymentConfiguration"]["DeploymentCircuitBreaker"]
        return breaker["Enable"].flag() and breaker["Rollback"].flag()


@dataclass(eq=False)
class FlagRelease:
    """An AppConfig deployment."""

    graph: Graph
    deployment: Resource

    def _part(self, kind: str) -> Resource:
        found = self.graph.find(f"AppConfig::{kind}", self.deployment[f"{kind}Id"].symbol, self.deployment)
        if found is None:
            raise UnresolvedError(f"its {kind} is not in the templates")
        return found

    @property
    def shift(self) -> Shift:
        """How the change spreads."""
        strategy = self._part("DeploymentStrategy")
        if strategy["GrowthType"].text("LINEAR") != "LINEAR":
            raise UnresolvedError("exponential growth is not modelled")
        percent, minutes = max(strategy["GrowthFactor"].number(), 1), strategy["DeploymentDurationInMinutes"].number()
        return Shift(percent, minutes * percent / 100, is_linear=True) if minutes else Shift(100, 0)

    @property
    def watched_minutes(self) -> float:
        """For how long an alarm can stop it."""
        strategy = self._part("DeploymentStrategy")
        return strategy["DeploymentDurationInMinutes"].number() + strategy["FinalBakeTimeInMinutes"].number(0)

    @property
    def alarms(self) -> dict[str, Alarm | None]:
        """The environment's monitors, by ARN. None is one outside the templates."""
        arns = [each["AlarmArn"].symbol for each in self._part("Environment")["Monitors"]]
        return {arn: find_alarm(self.graph, arn, self.deployment) for arn in arns}
