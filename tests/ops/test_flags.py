"""Flags on the emulator: the construct's own resources, the kit's reader, and the commands."""

import json

import boto3
import pytest

from safe_deploy_runtime import Flags, deadline
from safe_deploy_runtime.errors import UnavailableError
from safe_deploy_runtime.testing import FakeClock
from support import function, new_stack, service, template


@pytest.fixture(scope="module")
def resources():
    stack = new_stack()
    shop = service(stack)
    shop.add_flags("Flags", flags={"sale": True})
    shop.add_api("Api", function=function(stack))
    kept = {id: each for id, each in template(stack)["Resources"].items() if "AppConfig" in each["Type"]}
    for each in kept.values():  # the emulator has no composite alarms, and takes real time
        each["Properties"].pop("Monitors", None)
        if "GrowthFactor" in each["Properties"]:
            each["Properties"].update(DeploymentDurationInMinutes=0, FinalBakeTimeInMinutes=0, GrowthFactor=100)
    return kept


@pytest.fixture
def deployed(lab, resources, monkeypatch):
    """The stack's name, its ids, and a function that reads the flag a poll later."""
    name, ids = lab.stack(resources)
    ids = {id[len("ShopFlags") :].rstrip("0123456789ABCDEF"): value for id, value in ids.items()}
    monkeypatch.setenv("SAFE_DEPLOY_FLAGS_FLAGS", ids["Application"])
    flags, clock = Flags("Flags"), FakeClock()

    def read():
        clock.sleep(15)
        with deadline(60, clock=clock):
            return flags.enabled("sale")

    return name, ids, read


def test_a_kill_turns_a_flag_off_until_it_is_undone(deployed, command):
    name, _, read = deployed
    assert read()
    assert (command("kill", name, "sale", "--yes")[0], read()) == (0, False)
    assert command("status", name, "--format", "json")[1]["killed_flags"] == ["sale"]
    assert (command("kill", name, "sale", "--undo", "--yes")[0], read()) == (0, True)
    assert "It has: sale" in command("kill", name, "sael", "--yes")[1]


def test_a_change_that_is_rolled_back_leaves_readers_with_the_old_value(deployed, command):
    name, ids, read = deployed
    client = boto3.client("appconfig")
    where = {"ApplicationId": ids["Application"], "ConfigurationProfileId": ids["Profile"]}
    content = {"Content": json.dumps({"sale": False}), "ContentType": "application/json"}
    version = client.create_hosted_configuration_version(**content, **where)["VersionNumber"]
    baking = client.create_deployment_strategy(
        Name="baking", DeploymentDurationInMinutes=0, GrowthFactor=100, FinalBakeTimeInMinutes=10, ReplicateTo="NONE"
    )
    client.start_deployment(
        EnvironmentId=ids["Environment"], DeploymentStrategyId=baking["Id"], ConfigurationVersion=str(version), **where
    )
    assert not read()
    assert (command("abort", name, "--yes")[0], read()) == (0, True)


def test_the_last_answer_stands_while_appconfig_is_down(deployed, monkeypatch):
    def down(*_):
        raise UnavailableError("down")

    assert deployed[2]()
    monkeypatch.setattr(Flags, "_read", down)
    assert (deployed[2](), Flags("Flags").enabled("sale")) == (True, False)
