"""Stand in for CodeDeploy: move aliases as the template says, under its hooks and its alarms."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from demo.emulator import DemoError, wait_for
from demo.stand_ins.cloudwatch import CloudWatch
from demo.stand_ins.hook_api import Group, HookApi, HookRun
from safe_deploy.template.alarms import Alarm
from safe_deploy.template.functions import AliasRelease, Shift


@dataclass(eq=False)
class Deployment:
    """The move of one alias from the version `old` to the one in the template, and how it went."""

    release: AliasRelease
    old: str
    minutes: int = 0
    """For how long the new version had a part of the traffic."""
    hooks_passed: int = 0
    failed_hook: str | None = None
    firing: tuple[Alarm, ...] = ()

    @property
    def is_stopped(self) -> bool:
        """Whether one of its own hooks or alarms stopped it."""
        return bool(self.failed_hook or self.firing)

    @property
    def alarms(self) -> list[Alarm]:
        """The alarms that its group reads."""
        found = self.release.alarms
        if unknown := [name for name, alarm in found.items() if alarm is None]:
            raise DemoError(f"the deployment group reads {unknown[0]}, which is not in the template")
        return [alarm for alarm in found.values() if alarm]


class CodeDeploy:
    """Runs deployments. `pass_minute` sends a minute of traffic and moves CloudWatch's clock on."""

    def __init__(self, lambda_: Any, hooks: HookApi, cloudwatch: CloudWatch, pass_minute: Callable[[], object]) -> None:
        self._lambda, self._hooks, self._cloudwatch, self._pass_minute = lambda_, hooks, cloudwatch, pass_minute

    def deploy(self, releases: Iterable[AliasRelease]) -> list[Deployment]:
        """Move every alias that is not on its template's version, side by side, as one stack update does.

        If one deployment is stopped, the others go back too, as they do when CloudFormation rolls the stack back.
        """
        every = [Deployment(each, self._lambda.get_alias(**_names(each))["FunctionVersion"]) for each in releases]
        deployments = [each for each in every if each.old != each.release.version]
        went_live = self._call_hooks(deployments, "Before") and self._shift(deployments)
        if went_live and self._call_hooks(deployments, "After"):
            return deployments
        for each in deployments:
            # An alarm only stops a deployment where it is, unless the group is set to roll back on one.
            if each.release.rolls_back or not each.firing:
                self._route(each, percent=0)
        return deployments

    def _call_hooks(self, deployments: list[Deployment], when: Literal["Before", "After"]) -> bool:
        """Call the hooks without waiting, keep the traffic going meanwhile, and say whether all of them passed."""
        runs = {each: self._call(hook.name, each, when) for each in deployments if (hook := each.release.hook(when))}
        if runs:
            self._pass_minute()
            wait_for(f"every {when}AllowTraffic hook to report", lambda: all(run.status for run in runs.values()))
        for deployment, run in runs.items():
            if run.status == "Succeeded":
                deployment.hooks_passed += 1
            else:
                deployment.failed_hook = f"{when}AllowTraffic"
        return not any(each.is_stopped for each in deployments)

    def _call(self, hook: str, deployment: Deployment, when: str) -> HookRun:
        release = deployment.release
        id = f"d-{release.alias.id}-{release.version}"
        function, alias = _names(release).values()
        run = HookRun(id, f"{id}-{when}", function, alias, deployment.old, release.version, _group(release))
        self._hooks.expect(run)
        event = {"DeploymentId": run.deployment_id, "LifecycleEventHookExecutionId": run.execution_id}
        self._lambda.invoke(FunctionName=hook, InvocationType="Event", Payload=json.dumps(event))
        return run

    def _shift(self, deployments: list[Deployment]) -> bool:
        """Each minute, read the alarms and then set the weights. Say whether all the traffic has moved."""
        moving = deployments
        while True:
            for each in moving:
                each.firing = tuple(alarm for alarm in each.alarms if self._cloudwatch.is_firing(alarm))
            if any(each.is_stopped for each in moving):
                return False
            percents = {each: _percent(each.release.shift, each.minutes) for each in moving}
            for each, percent in percents.items():
                self._route(each, percent)
            moving = [each for each, percent in percents.items() if percent < 100]
            if not moving:
                return True
            self._pass_minute()
            for each in moving:
                each.minutes += 1

    def _route(self, deployment: Deployment, percent: float) -> None:
        """Give the new version this much of the alias's traffic."""
        new = deployment.release.version
        self._lambda.update_alias(
            **_names(deployment.release),
            FunctionVersion=new if percent == 100 else deployment.old,
            RoutingConfig={"AdditionalVersionWeights": {new: percent / 100} if 0 < percent < 100 else {}},
        )


def _names(release: AliasRelease) -> dict[str, str]:
    """The arguments that name the alias to Lambda."""
    return {"FunctionName": release.function.name, "Name": release.alias["Name"].text()}


def _group(release: AliasRelease) -> Group:
    """Its deployment group, with the template's tags."""
    tags = {tag["Key"].text(): tag["Value"].text() for tag in release.group["Tags"]}
    return Group(release.policy["ApplicationName"].text(), release.policy["DeploymentGroupName"].text(), tags)


def _percent(shift: Shift, minute: int) -> float:
    """The new version's part of the traffic, so many minutes after the first step."""
    return 100 if minute >= shift.length else shift.percent * (1 + math.floor(minute / shift.minutes))
