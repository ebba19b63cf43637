"""`rollback`, `prune`, `abort` and `status`. The emulator has no CodeDeploy, so its part is scripted."""

import json
from datetime import UTC, datetime

import boto3
import pytest

from safe_deploy.ops import rollback, rollouts, versions
from safe_deploy.ops.versions import Step, served_before
from safe_deploy.template.functions import releases
from safe_deploy.template.load import load

POLICY = {"CodeDeployLambdaAliasUpdate": {"ApplicationName": "app", "DeploymentGroupName": "group"}}


def resources(number):
    """The stack as a deploy of its version `number` has it."""
    code = {"ZipFile": f"def handler(event, context): return {number}"}
    role = "arn:aws:iam::000000000000:role/fn"
    name = {"FunctionName": {"Ref": "Shop"}}
    return {
        "Shop": {
            "Type": "AWS::Lambda::Function",
            "Properties": {"Code": code, "Handler": "index.handler", "Runtime": "python3.13", "Role": role},
        },
        f"Version{number}": {"Type": "AWS::Lambda::Version", "Properties": name, "DeletionPolicy": "Retain"},
        "Live": {
            "Type": "AWS::Lambda::Alias",
            "Properties": {"Name": "live", "FunctionVersion": {"Fn::GetAtt": [f"Version{number}", "Version"]}, **name},
            "UpdatePolicy": POLICY,
        },
    }


@pytest.fixture
def shop(lab, monkeypatch):
    """A stack whose versions 1 to 4 were each released in turn."""

    class Shop:
        stack, ids = lab.stack(resources(1))

        def deploy(self, number):
            lab.cloudformation.update_stack(
                StackName=self.stack, TemplateBody=json.dumps({"Resources": resources(number)})
            )
            waiter = lab.cloudformation.get_waiter("stack_update_complete")
            waiter.wait(StackName=self.stack, WaiterConfig={"Delay": 0.1, "MaxAttempts": 300})

        def serving(self):
            return boto3.client("lambda").get_alias(FunctionName=self.ids["Shop"], Name="live")["FunctionVersion"]

    made = Shop()
    for number in (2, 3, 4):
        made.deploy(number)
    monkeypatch.setattr(versions, "history", lambda *_: [Step(n, n + 1, True) for n in (1, 2, 3)])
    monkeypatch.setattr(rollouts, "deployment_ids", lambda *_: [])
    return made


def test_a_large_template_goes_by_way_of_a_bucket_and_is_removed_from_it(shop, command, monkeypatch):
    monkeypatch.setattr(rollback, "_LARGEST_BODY", 10)
    assert "Pass --bucket" in command("rollback", shop.stack, "--yes")[1]
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="templates")
    assert (command("rollback", shop.stack, "--yes", "--bucket", "templates")[0], shop.serving()) == (0, "3")
    assert s3.list_objects_v2(Bucket="templates")["KeyCount"] == 0


def test_a_rollback_goes_through_cloudformation_and_the_next_deploy_works(shop, command):
    assert (command("rollback", shop.stack, "--dry-run")[0], shop.serving()) == (0, "4")
    for expected in ("3", "2"):
        code, said = command("rollback", shop.stack, "--yes")
        assert (code, shop.serving()) == (0, expected), said
    assert command("status", shop.stack, "--format", "json")[1]["releases"] == [{"name": "Shop", "weights": {"2": 1}}]
    shop.deploy(5)
    assert shop.serving() == "5"


def test_prune_keeps_what_serves_and_what_a_rollback_needs(shop, command):
    assert command("prune", shop.stack, "--keep", "1", "--yes", "--format", "json") == (0, {"deleted": [1, 2]})
    assert (command("rollback", shop.stack, "--yes")[0], shop.serving()) == (0, "3")


@pytest.mark.parametrize(
    ("steps", "current", "target"),
    [
        ("1>2 2>3", 3, 2),
        ("1>2 2!3 2>4", 4, 2),
        ("1>2 2>3 3>2", 2, 1),
        ("1>2 1>2 2>3", 3, 1),
        ("1>2 2>1 1>3", 3, 1),
        ("1!2", 1, None),
    ],
)
def test_the_version_to_go_back_to_served_and_was_never_rolled_back(steps, current, target):
    assert served_before(current, [Step(int(old), int(new), how == ">") for old, how, new in steps.split()]) == target


@pytest.fixture
def graph():
    group = {"Type": "AWS::CodeDeploy::DeploymentGroup", "Properties": {"DeploymentGroupName": "group"}}
    service = {"Type": "AWS::ECS::Service", "Properties": {"Cluster": "main"}}
    return load({"Resources": resources(1) | {"Group": group, "Web": service}})


def test_history_reads_every_page_in_order_of_time(aws, graph):
    aws.expect("codedeploy", "list_deployments", {"deployments": ["d-2"], "nextToken": "more"})
    aws.expect("codedeploy", "list_deployments", {"deployments": ["d-1"]})
    infos = [
        {"deploymentId": f"d-{n}", "status": status, "createTime": datetime(2026, 1, n, tzinfo=UTC)}
        for n, status in ((2, "Stopped"), (1, "Succeeded"))
    ]
    aws.expect("codedeploy", "batch_get_deployments", {"deploymentsInfo": infos}, deploymentIds=["d-2", "d-1"])
    for n in (1, 2):
        target = {"lambdaTarget": {"lambdaFunctionInfo": {"currentVersion": str(n), "targetVersion": str(n + 1)}}}
        aws.expect("codedeploy", "list_deployment_targets", {"targetIds": ["shop:live"]}, deploymentId=f"d-{n}")
        aws.expect("codedeploy", "get_deployment_target", {"deploymentTarget": target})
    assert versions.history(aws, *releases(graph).values()) == [Step(1, 2, True), Step(2, 3, False)]


def test_stopping_returns_the_traffic_and_leaves_a_rollback_alone(aws, graph):
    aws.expect("codedeploy", "list_deployments", {"deployments": ["d-1", "d-2"]})
    for creator in ("CloudFormation", "codeDeployRollback"):
        aws.expect("codedeploy", "get_deployment", {"deploymentInfo": {"creator": creator}})
    aws.expect("ecs", "list_service_deployments", {"serviceDeployments": [{"serviceDeploymentArn": "arn/1"}]})
    aws.expect("codedeploy", "stop_deployment", {}, deploymentId="d-1", autoRollbackEnabled=True)
    aws.expect("ecs", "stop_service_deployment", {}, serviceDeploymentArn="arn/1", stopType="ROLLBACK")
    assert [each.is_return or each.stop() for each in rollouts.under_way(aws, graph)] == [{}, True, {}]


def test_watch_repeats_until_the_rollout_has_ended(shop, command, monkeypatch):
    polls = [[rollouts.Rollout("Shop", "d-1", None, 10, print)], []]
    monkeypatch.setattr(rollouts, "under_way", lambda *_: polls.pop(0))
    monkeypatch.setattr("safe_deploy.cli.status._WATCH_SECONDS", 0)
    code, said = command("status", shop.stack, "--watch")
    assert (code, said.count("Rollouts under way"), said.count("All is well")) == (0, 1, 2)
