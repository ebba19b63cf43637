"""Releases share a hook, and the drill credits each with its own checks only."""

import copy
import json

import pytest

from safe_deploy.testing import Drill, Release
from safe_deploy_runtime import contract
from support import ROOT, function, new_stack, props, resources, service, template

IMPORT_BROKEN, OVERSPENT = Release(1, fault="import"), Release(budget_left=-0.1)


@pytest.fixture(scope="module")
def synthesized():
    stack = new_stack()
    shop = service(stack, expected_rpm=600)
    api = shop.add_api("Api", function=function(stack), post_traffic_hook=function(stack, "Check"))
    api.release.freeze(api.availability_slo, below=0.1)
    shop.add_queue("Jobs", worker=function(stack, "Worker"), smoke_events=[{"Records": []}])
    return template(stack)


@pytest.fixture
def shop(synthesized):
    return copy.deepcopy(synthesized)


def is_refused(shop, incident, target):
    return Drill(shop, runs=10).run(incident, target).rolled_back(within_minutes=0) == 1


def notes(shop, target):
    return " ".join(Drill(shop, runs=10).run(Release(), target).notes)


def tags(shop, prefix="ShopApi"):
    return props(shop, "CodeDeploy::DeploymentGroup", prefix)["Tags"]


def tag(shop, key, prefix="ShopApi"):
    return next(each for each in tags(shop, prefix) if each["Key"] == key)


def test_each_release_has_its_own_checks(shop):
    assert [is_refused(shop, OVERSPENT, each) for each in ("Api", "Jobs")] == [True, False]
    assert ["AfterAllowTraffic" in notes(shop, each) for each in ("Api", "Jobs")] == [True, False]
    assert ["Smoke events" in notes(shop, each) for each in ("Api", "Jobs")] == [False, True]
    tags(shop).remove(tag(shop, contract.IMPORT_CHECK_TAG))
    assert [is_refused(shop, IMPORT_BROKEN, each) for each in ("Api", "Jobs")] == [False, True]


def test_tags_protect_nothing_unless_the_alias_names_the_hook(shop):
    for alias in resources(shop, "Lambda::Alias").values():
        del alias["UpdatePolicy"]["CodeDeployLambdaAliasUpdate"]["BeforeAllowTrafficHook"]
    assert not is_refused(shop, IMPORT_BROKEN, "Api")
    assert not is_refused(shop, OVERSPENT, "Api")


def test_a_check_of_another_version_proves_nothing(shop):
    tag(shop, contract.VERSION_TAG)["Value"] = tag(shop, contract.VERSION_TAG, "ShopJobs")["Value"]
    assert not is_refused(shop, IMPORT_BROKEN, "Api")


def test_a_hook_that_cannot_learn_its_checks_refuses_a_good_release(shop):
    assert not is_refused(shop, Release(), "Api")
    forbidden = json.loads(json.dumps(shop).replace("codedeploy:ListTagsForResource", "codedeploy:ListApplications"))
    tags(shop).remove(tag(shop, contract.VERSION_TAG))
    for broken, reason in ((shop, "lacks the tag"), (forbidden, "lacks codedeploy:ListTagsForResource")):
        assert is_refused(broken, Release(), "Api")
        assert reason in notes(broken, "Api")


def test_leave_to_read_another_budget_does_not_lift_a_freeze(shop):
    tag(shop, contract.FREEZE_SLO_TAG)["Value"] = "arn:aws:application-signals:us-east-1:111111111111:slo/other"
    assert is_refused(shop, Release(), "Api")


def test_the_hooks_of_release_0_1_0_are_understood():
    old = ROOT / "tests/ops/deployed_by_0.1.0.json"
    assert [is_refused(old, each, "ShopApiRelease") for each in (Release(), IMPORT_BROKEN, OVERSPENT)] == [0, 1, 1]
    assert "Smoke events" in notes(old, "ShopApiRelease")
    assert "AfterAllowTraffic" in notes(old, "ShopApiRelease")
    assert "hook" not in notes(old, "ShopJobsRelease")
