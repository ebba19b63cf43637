"""The commands on a stack that release 0.1.0 deployed, and while it is being upgraded.

The template is that release's own output, normalized, and without its dashboard and its cdk-nag metadata.
"""

import json
from pathlib import Path

import pytest

from scripted import script_history, script_quiet_stack
from support import function, new_stack, resources, service, template

OLD = Path(__file__).with_name("deployed_by_0.1.0.json")


@pytest.fixture
def old(cloud):
    script_quiet_stack(cloud, cloud.pretend_deployed(json.loads(OLD.read_bytes())))
    script_history(cloud, ("1", "2"))


def test_status_asks_each_release_its_own_application(old, cloud, command):
    code, found = command("status", "Stack", "--format", "json")
    assert (code, found["verdict"], [each["name"] for each in found["releases"]]) == (0, "ok", ["Fn", "Worker"])
    assert len({each["applicationName"] for each in cloud.calls("ListDeployments") if "applicationName" in each}) == 2


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rollback Stack Worker --dry-run", "from version 2 to 1"),
        ("prune Stack Worker --dry-run", "Deleted 0"),
        ("test-page Stack --dry-run", "Send a real page"),
        ("kill Stack new_cart --dry-run", "Turn new_cart off"),
        ("dlq peek Stack", "Read 0 of about 0"),
    ],
)
def test_a_command_finds_what_it_acts_on(old, command, line, expected):
    code, said = command(*line.split())
    assert (code, expected in said) == (0, True), said


def test_the_runbook_gives_its_commands(command):
    code, said = command("runbook", OLD, "--stack", "Shop")
    assert code == 0
    assert all(f"`safe-deploy {name} Shop" in said for name in ("abort", "rollback", "dlq peek", "kill"))


def script_rollouts(cloud, without=None):
    """Every group has a rollout under way, but CodeDeploy does not know a group whose name has `without` in it."""

    def deployments(**call):
        name = call["deploymentGroupName"]
        return "DeploymentGroupDoesNotExistException" if without and without in name else {"deployments": [name[-8:]]}

    cloud.answers |= {"ListDeployments": deployments, "GetDeployment": {"deploymentInfo": {}}, "StopDeployment": {}}


def test_abort_stops_its_rollouts(cloud, command):
    deployed = json.loads(OLD.read_bytes())
    for id in resources(deployed, "AppConfig::Environment"):
        del deployed["Resources"][id]
    cloud.pretend_deployed(deployed, "UPDATE_IN_PROGRESS")
    script_rollouts(cloud)
    assert command("abort", "Stack", "--yes", "--format", "json") == (0, {"stopped": ["Fn", "Worker"]})


@pytest.mark.parametrize("is_listed", [True, False], ids=["being replaced", "not made yet"])
def test_a_group_that_is_not_there_yet_does_not_keep_abort_from_the_others(cloud, command, is_listed):
    shop = service(stack := new_stack())
    shop.add_api("Api", function=function(stack))
    shop.add_queue("Jobs", worker=function(stack, "Worker"))
    deployed = template(stack)
    if not is_listed:
        (group,) = resources(deployed, "CodeDeploy::DeploymentGroup", "ShopJobs")
        del deployed["Resources"][group]
    script_rollouts(cloud, without="ShopJobs")
    cloud.pretend_deployed(deployed, "UPDATE_IN_PROGRESS")
    assert command("abort", "Stack", "--yes", "--format", "json") == (0, {"stopped": ["Fn"]})
    cloud.pretend_deployed(deployed)
    assert command("abort", "Stack", "--yes")[0] == 2
