"""The kill switch of feature flags."""

from dataclasses import dataclass

from safe_deploy.ops.session import OpsError, Session
from safe_deploy.template.graph import Graph
from safe_deploy.template.kill_lists import flags, kill_lists
from safe_deploy.template.stack import Resource
from safe_deploy_runtime.kill_list import KillList, NotDeployedError


@dataclass(frozen=True)
class Switch:
    """For the flag `name`. `kill_list` is the resource that set up its application's list."""

    name: str
    kill_list: Resource

    def set(self, session: Session, is_killed: bool) -> list[str]:
        """Deploy the list with or without this flag, and return it."""
        try:
            return _live(session, self.kill_list).change(
                lambda names: names | {self.name} if is_killed else names - {self.name}
            )
        except NotDeployedError as error:
            raise OpsError(str(error)) from None


def killed(session: Session, kill_list: Resource) -> list[str]:
    """The flags on the kill list that is being served."""
    return _live(session, kill_list).served()


def _live(session: Session, kill_list: Resource) -> KillList:
    return KillList.of(session.client("appconfig"), lambda name: kill_list[name].text())


def killed_switches(session: Session, graph: Graph, name: str) -> list[Switch]:
    """The flag's switch on each list that has it, even if the flag itself is gone from the stack."""
    return [Switch(name, each) for each in kill_lists(graph).values() if name in killed(session, each)]


def switch_for(graph: Graph, name: str) -> list[Switch]:
    """The flag's switch in each `FeatureFlags` that has it."""
    known = [Switch(*each) for each in flags(graph)]
    if found := [each for each in known if each.name == name]:
        return found
    names = ", ".join(dict.fromkeys(each.name for each in known))
    raise OpsError(f"the stack has no flag {name!r}. It has: {names or 'none'}.")
