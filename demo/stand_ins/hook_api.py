"""Stand in for the five calls of CodeDeploy's API that a hook makes."""

from collections.abc import Mapping
from dataclasses import dataclass

from demo.emulator import ACCOUNT, REGION
from demo.stand_ins.loopback import Request


@dataclass(frozen=True)
class Group:
    """A deployment group."""

    application: str
    name: str
    tags: Mapping[str, str]

    @property
    def arn(self) -> str:
        """Its ARN on the emulator."""
        return f"arn:aws:codedeploy:{REGION}:{ACCOUNT}:deploymentgroup:{self.application}/{self.name}"


@dataclass
class HookRun:
    """One call of a hook, in a deployment that moves `alias` of `function` from one version to another."""

    deployment_id: str
    execution_id: str
    function: str
    alias: str
    current_version: str
    target_version: str
    group: Group
    status: str | None = None
    """What the hook has reported."""


class HookApi:
    """Answers the hooks that it has been told to expect, and keeps their verdicts."""

    def __init__(self) -> None:
        self._runs: dict[str, HookRun] = {}
        self._groups: dict[str, Group] = {}

    def expect(self, run: HookRun) -> None:
        """Accept a verdict for `run`, in place of any earlier one of its deployment."""
        self._runs[run.deployment_id] = run
        self._groups[run.group.arn] = run.group

    def answer(self, request: Request) -> tuple[int, object]:
        """Answer as CodeDeploy would."""
        if request.operation == "ListTagsForResource":
            if group := self._groups.get(request.body["ResourceArn"]):
                return 200, {"Tags": [{"Key": key, "Value": value} for key, value in group.tags.items()]}
            return _refusal("InvalidArnException")
        run = self._runs.get(request.body.get("deploymentId"))
        if run is None:
            return _refusal("DeploymentDoesNotExistException")
        match request.operation:
            case "GetDeployment":
                names = {"applicationName": run.group.application, "deploymentGroupName": run.group.name}
                return 200, {"deploymentInfo": {"deploymentId": run.deployment_id, "creator": "user", **names}}
            case "ListDeploymentTargets":
                return 200, {"targetIds": [f"{run.function}:{run.alias}"]}
            case "GetDeploymentTarget":
                versions = {"currentVersion": run.current_version, "targetVersion": run.target_version}
                info = {"functionName": run.function, "functionAlias": run.alias, **versions}
                return 200, {"deploymentTarget": {"lambdaTarget": {"lambdaFunctionInfo": info}}}
            case "PutLifecycleEventHookExecutionStatus":
                return _take_verdict(run, request.body["lifecycleEventHookExecutionId"], request.body["status"])
        return _refusal("UnknownOperationException")


def _take_verdict(run: HookRun, execution_id: str, status: str) -> tuple[int, object]:
    if execution_id != run.execution_id:
        return _refusal("InvalidLifecycleEventHookExecutionIdException")
    if status not in ("Succeeded", "Failed"):
        return _refusal("InvalidLifecycleEventHookExecutionStatusException")
    if run.status:
        return _refusal("LifecycleEventAlreadyCompletedException")
    run.status = status
    return 200, {"lifecycleEventHookExecutionId": execution_id}


def _refusal(code: str) -> tuple[int, object]:
    return 400, {"__type": code}
