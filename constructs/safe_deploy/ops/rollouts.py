"""The rollouts under way in a stack, of functions, containers and flags, and how to stop each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from safe_deploy.ops.session import OpsError, Session, error_code
from safe_deploy.ops.stacks import choose
from safe_deploy.template.development import development_aliases, is_only_development
from safe_deploy.template.functions import AliasRelease, releases
from safe_deploy.template.graph import Graph
from safe_deploy.template.values import UnresolvedError
from safe_deploy_runtime.hook import ROLLBACKS

_ACTIVE = ["Created", "Queued", "InProgress", "Baking", "Ready"]
_NO_GROUP = ("ApplicationDoesNotExistException", "DeploymentGroupDoesNotExistException")


@dataclass(frozen=True)
class Deployment:
    """`stop` returns its traffic. One that `is_return` is already on its way back."""

    name: str
    id: str
    started: datetime | None
    planned_minutes: float | None
    stop: Callable[[], object]
    is_return: bool = False
    other_names: Sequence[str] = ()


def title(release: AliasRelease) -> str:
    """What to call a function's release."""
    return release.function.title


def names(release: AliasRelease) -> list[str]:
    """All that a user might call it: by its function, or by the construct that releases it."""
    function, wanted = release.function, release.policy["DeploymentGroupName"].symbol
    groups = filter(None, [release.graph.find("CodeDeploy::DeploymentGroup", wanted, release.alias)])
    return [title(release), function.address, function.name, *(group.title for group in groups)]


def release_named(graph: Graph, wanted: str | None) -> AliasRelease:
    """The release that `wanted` names, or the only one. A development stage has none."""
    found = releases(graph)
    no_history = "which has no canary and keeps no record of its releases. To go back, deploy the old code."
    if is_only_development(graph):
        raise OpsError(f"this is a development stage, {no_history}")
    # Its functions are among the choices, or one's name could pick a production function with a longer name.
    choices = [*found.values(), *(development_aliases(graph) if wanted or not found else [])]
    release = choose("released function", wanted, choices, names)
    if release.alias not in found:
        raise OpsError(f"{title(release)} is in a development stage, {no_history}")
    return release


def deployment_ids(session: Session, release: AliasRelease, statuses: list[str]) -> list[str]:
    """The release's CodeDeploy deployments in these states."""
    group = {
        "applicationName": release.policy["ApplicationName"].text(),
        "deploymentGroupName": release.policy["DeploymentGroupName"].text(),
    }
    return list(session.every("codedeploy", "list_deployments", "deployments", includeOnlyStatuses=statuses, **group))


def under_way(session: Session, graph: Graph) -> list[Deployment]:
    """Every rollout that has not ended."""
    return [*_functions(session, graph), *_containers(session, graph), *_flags(session, graph)]


def _functions(session: Session, graph: Graph) -> Iterator[Deployment]:
    for release in releases(graph).values():
        for id in _active_ids(session, release):
            codedeploy = session.client("codedeploy")
            info = codedeploy.get_deployment(deploymentId=id)["deploymentInfo"]
            stop = partial(codedeploy.stop_deployment, deploymentId=id, autoRollbackEnabled=True)
            is_return = info.get("creator") in ROLLBACKS
            yield Deployment(
                title(release), id, info.get("createTime"), release.shift.length, stop, is_return, names(release)
            )


def _active_ids(session: Session, release: AliasRelease) -> list[str]:
    """While the stack changes, a release's group may not be made yet, or be between two applications."""
    try:
        return deployment_ids(session, release, _ACTIVE)
    except (ClientError, UnresolvedError) as error:
        is_absent = isinstance(error, UnresolvedError) or error_code(error) in _NO_GROUP
        if is_absent and release.alias.stack.root.status.endswith("IN_PROGRESS"):
            return []
        raise


def _containers(session: Session, graph: Graph) -> Iterator[Deployment]:
    for service in graph.of_type("ECS::Service"):
        ecs, cluster = session.client("ecs"), service["Cluster"].text("default")
        # A service has one deployment under way at most, so this needs no second page.
        found = ecs.list_service_deployments(service=service.ref(), cluster=cluster, status=["PENDING", "IN_PROGRESS"])
        for each in found.get("serviceDeployments", []):
            arn = each["serviceDeploymentArn"]
            stop = partial(ecs.stop_service_deployment, serviceDeploymentArn=arn, stopType="ROLLBACK")
            yield Deployment(
                service.title, arn.rpartition("/")[2], each.get("startedAt"), None, stop, other_names=[service.address]
            )


def _flags(session: Session, graph: Graph) -> Iterator[Deployment]:
    for environment in graph.of_type("AppConfig::Environment"):
        where: dict[str, Any] = {
            "ApplicationId": environment["ApplicationId"].text(),
            "EnvironmentId": environment.ref(),
        }
        for each in session.every("appconfig", "list_deployments", "Items", **where):
            if each["State"] in ("DEPLOYING", "BAKING"):
                number, minutes = each["DeploymentNumber"], each.get("DeploymentDurationInMinutes")
                stop = partial(
                    session.client("appconfig").stop_deployment, DeploymentNumber=number, AllowRevert=True, **where
                )
                yield Deployment(
                    environment.title,
                    str(number),
                    each.get("StartedAt"),
                    minutes,
                    stop,
                    other_names=[environment.address],
                )
