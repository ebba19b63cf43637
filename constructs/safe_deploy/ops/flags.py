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

    def set(self, session: Session, killed: bool) -> list[str]:
        """Deploy the list with or without this flag, and return it."""
        client = session.client("appconfig")
        ids = {name: self.deployment[name].text() for name in ("ApplicationId", "ConfigurationProfileId")}
        where = {name: self.deployment[name].text() for name in ("EnvironmentId", "DeploymentStrategyId")}
        versions = session.every("appconfig", "list_hosted_configuration_versions", "Items", **ids)
        latest = max(each["VersionNumber"] for each in versions)
        before = json.load(client.get_hosted_configuration_version(VersionNumber=latest, **ids)["Content"])
        names = sorted({*before, self.name} if killed else set(before) - {self.name})
        made = client.create_hosted_configuration_version(
            Content=json.dumps(dict.fromkeys(names, True)).encode(),
            ContentType="application/json",
            LatestVersionNumber=latest,  # refused if someone else has just changed it
            **ids,
        )
        client.start_deployment(ConfigurationVersion=str(made["VersionNumber"]), **ids, **where)
        return names


def switch_for(graph: Graph, name: str) -> list[Switch]:
    """The flag's switch in each `FeatureFlags` that has it."""
    kills = {
        each["ApplicationId"].symbol: each
        for each in graph.of_type("AppConfig::Deployment")
        if (environment := graph.find("AppConfig::Environment", each["EnvironmentId"].symbol, each))
        and environment["Name"].symbol == "kill"
    }
    known = [
        Switch(flag, kills[version["ApplicationId"].symbol])
        for version in graph.of_type("AppConfig::HostedConfigurationVersion")
        if version["ApplicationId"].symbol in kills
        for flag in json.loads(version["Content"].text())
    ]
    if found := [each for each in known if each.name == name]:
        return found
    raise OpsError(f"the stack has no flag {name!r}. It has: {', '.join(each.name for each in known) or 'none'}.")
