"""The commands on a development stage say what it is."""

import json

import pytest

from safe_deploy import Service
from scripted import script_history, script_quiet_stack
from support import function, new_stack, service, template


def add_development(stack):
    dev = Service(stack, "Dev", production=False)
    dev.add_api("Api", function=function(stack, "Orders"))
    dev.add_queue("Jobs", worker=function(stack, "Worker"))
    dev.add_flags("Flags", flags={"new_cart": True})


@pytest.fixture(scope="module")
def alone():
    add_development(stack := new_stack())
    return template(stack)


@pytest.fixture(scope="module")
def mixed():
    add_development(stack := new_stack())
    service(stack).add_queue("Jobs", worker=function(stack, "LiveOrders"))
    return template(stack)


@pytest.fixture
def development(cloud, alone):
    script_quiet_stack(cloud, cloud.pretend_deployed(alone))


def test_status_does_not_claim_that_all_is_well(development, command, tmp_path):
    code, said = command("status", "Stack", "--html", tmp_path / "status.html")
    assert code == 0
    for each in (said, (tmp_path / "status.html").read_text()):
        assert ("Nothing watches this development stage" in each, "All is well" in each) == (True, False)
    assert command("status", "Stack", "--format", "json")[1]["verdict"] == "development"


def test_a_failed_deploy_still_needs_attention(development, alone, cloud, command):
    cloud.pretend_deployed(alone, "UPDATE_ROLLBACK_COMPLETE")
    code, found = command("status", "Stack", "--format", "json")
    assert (code, found["verdict"]) == (1, "attention")


@pytest.mark.parametrize(("name", "expected"), [("rollback", 2), ("prune", 2), ("test-page", 2), ("abort", 1)])
def test_a_command_with_nothing_to_act_on_says_why(development, command, name, expected):
    code, said = command(name, "Stack", "--yes")
    assert (code, "is a development stage" in said) == (expected, True)


def test_kill_and_dlq_work_as_usual(development, command):
    assert command("kill", "Stack", "new_cart", "--dry-run")[0] == 0
    assert command("dlq", "peek", "Stack")[0] == 0


def test_the_runbook_has_no_empty_promises(alone, command, tmp_path):
    (tmp_path / "Dev.json").write_text(json.dumps(alone))
    code, said = command("runbook", tmp_path / "Dev.json")
    headings = [line for line in said.splitlines() if line.startswith("## ")]
    assert (code, headings) == (0, ["## Development stage", "## Feature flags", "## Monthly cost"])
    assert "- `safe-deploy kill Dev new_cart`" in said
    assert "| The wrapper's metrics, by function and by version | 16 |" in said


def test_beside_production_status_speaks_for_production_only(mixed, cloud, command):
    script_quiet_stack(cloud, cloud.pretend_deployed(mixed))
    code, said = command("status", "Stack")
    assert (code, "All is well outside the development stage" in said) == (0, True)


def test_its_function_is_not_taken_for_a_production_one_with_a_longer_name(mixed, cloud, command):
    script_quiet_stack(cloud, cloud.pretend_deployed(mixed))
    script_history(cloud, ("1", "2"))
    code, said = command("rollback", "Stack", "Orders", "--dry-run")
    assert (code, "Orders is in a development stage" in said) == (2, True)
    assert "LiveOrders's traffic from version 2 to 1" in command("rollback", "Stack", "--dry-run")[1]
