"""The kill switch of feature flags."""

import json
from dataclasses import dataclass

from safe_deploy.ops.session import OpsError, Session
from safe_deploy.template.graph import Graph
from safe_deploy.template.stack import Resource


@dataclass(frozen=True)
class Switch:
    """For the flag `name`. `deployment` is the one that set up its application's kill list."""

    name: str
    deployment: Resource

    def set(self, session: Session, is_killed: bool) -> list[str]:
        """Deploy the list with or without this flag, and return it."""
        client = session.client("appconfig")
        ids = {name: self.deployment[name].text() for name in ("ApplicationId", "ConfigurationProfileId")}
        where = {name: self.deployment[name].text() for name in ("EnvironmentId", "DeploymentStrategyId")}
        before = set(killed(session, self.deployment))
        names = sorted(before | {self.name} if is_killed else before - {self.name})
        content = json.dumps(dict.fromkeys(names, True)).encode()
        made = client.create_hosted_configuration_version(Content=content, ContentType="application/json", **ids)
        client.start_deployment(ConfigurationVersion=str(made["VersionNumber"]), **ids, **where)
        return names


def kill_lists(graph: Graph) -> dict[str, Resource]:
    """The deployment that set up each application's kill list, by the application's id."""
    return {
        each["ApplicationId"].symbol: each
        for each in graph.of_type("AppConfig::Deployment")
        if (environment := graph.find("AppConfig::Environment", each["EnvironmentId"].symbol, each))
        and environment["Name"].symbol == "kill"
    }


def killed(session: Session, deployment: Resource) -> list[str]:
    """The flags on the kill list that is being served."""
    ids = {name: deployment[name].text() for name in ("ApplicationId", "ConfigurationProfileId")}
    where = {name: deployment[name].text() for name in ("ApplicationId", "EnvironmentId")}
    done = [
        each for each in session.every("appconfig", "list_deployments", "Items", **where) if each["State"] == "COMPLETE"
    ]
    if not done:
        return []
    version = int(max(done, key=lambda each: each["DeploymentNumber"])["ConfigurationVersion"])
    return list(
        json.load(session.client("appconfig").get_hosted_configuration_version(VersionNumber=version, **ids)["Content"])
    )


def switch_for(graph: Graph, name: str) -> list[Switch]:
    """The flag's switch in each `FeatureFlags` that has it."""
    kills = kill_lists(graph)
    known = [
        Switch(flag, kills[version["ApplicationId"].symbol])
        for version in graph.of_type("AppConfig::HostedConfigurationVersion")
        if version["ApplicationId"].symbol in kills
        for flag in json.loads(version["Content"].text())
    ]
    if found := [each for each in known if each.name == name]:
        return found
    raise OpsError(f"the stack has no flag {name!r}. It has: {', '.join(each.name for each in known) or 'none'}.")
