import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from aws_cdk import aws_lambda as lambda_

from safe_deploy import Function, IdempotencyTable, OptionError, Sli, add_kit
from safe_deploy.testing import Drill, Outage
from support import NODE, function, new_stack, props, resource, service, statements, template, text


def layers(stack, prefix="Fn"):
    return [text(each) for each in props(stack, "Lambda::Function", prefix).get("Layers", [])]


def test_our_function_has_the_kit_beside_the_users_own_layers(stack, tmp_path):
    mine = lambda_.LayerVersion(stack, "Mine", code=lambda_.Code.from_asset(str(tmp_path)))
    Function(stack, "Fn", code=tmp_path, handler="a.b", layers=[mine])
    Function(stack, "Bare", code=tmp_path, handler="a.b", kit=False)
    Function(stack, "Node", code=tmp_path, handler="a.b", runtime=NODE)
    assert [layers(stack, id) for id in ("Fn", "Bare", "Node")] == [["<Mine>", "<SafeDeployKit>"], [], []]


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    stack = new_stack()
    add_kit(function(stack))
    key = props(stack, "Lambda::LayerVersion")["Content"]["S3Key"]
    folder = tmp_path_factory.mktemp("layer")
    shutil.unpack_archive(Path(stack.node.scope.outdir, f"asset.{key}"), folder)
    return folder / "python"


def on_lambda(code, layer, own_code, *more_packages):
    """Run `code` with only the layer, the folder of the function's own code and what Lambda brings."""
    for name in ("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "six", "urllib3", *more_packages):
        if spec := find_spec(name):
            source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            (own_code / source.name).symlink_to(source)
    prelude = f"import sys; sys.path[:0] = {json.dumps([str(own_code), str(layer)])}\n"
    env = os.environ | {"POWERTOOLS_SERVICE_NAME": "shop"}
    done = subprocess.run([sys.executable, "-BS", "-c", prelude + code], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_layer_is_one_package_so_it_replaces_no_file_of_the_users(layer):
    assert [each.name for each in layer.iterdir()] == ["safe_deploy_runtime"]
    assert not [*layer.rglob("*.pyc"), *layer.rglob("*.so")]


def test_the_users_copies_of_its_libraries_cannot_break_the_kit(layer, tmp_path):
    for name in ("aws_lambda_powertools", "tenacity", "typing_extensions"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the kit loaded a package of the user')")
    code = """
import safe_deploy_runtime as kit, unittest.mock
[getattr(kit, name) for name in kit._MODULES]
kit.log.append_keys(order=7)
kit.log.info(kit.retry(unittest.mock.Mock(side_effect=[TimeoutError, "ready"])))
"""
    (line,) = on_lambda(code, layer, tmp_path)
    assert (line["message"], line["order"], line["service"]) == ("ready", 7, "shop")


def test_the_kit_leaves_the_users_own_powertools_and_boto3_as_they_are(layer, tmp_path):
    code = """
from safe_deploy_runtime import log
import boto3
agent = boto3.client("sqs").meta.config.user_agent
from aws_lambda_powertools import Logger
Logger(level="DEBUG", mine=True).debug(agent)
log.debug("below its own level")
"""
    (line,) = on_lambda(code, layer, tmp_path, "aws_lambda_powertools", "typing_extensions")
    assert (line["mine"], "PT/" in line["message"]) == (True, False)


def test_the_idempotency_table_is_kept_granted_and_named(stack):
    IdempotencyTable(stack, "Once", functions=[function(stack)])
    table = resource(stack, "DynamoDB::Table")
    assert (table["DeletionPolicy"], table["Properties"]["TimeToLiveSpecification"]["AttributeName"]) == (
        "Retain",
        "expiration",
    )
    assert (
        text(props(stack, "Lambda::Function")["Environment"]["Variables"]["SAFE_DEPLOY_IDEMPOTENCY_TABLE"])
        == "<OnceTable>"
    )
    assert "dynamodb:PutItem" in statements(stack, "IAM::Policy")[0]["Action"]
    assert layers(stack) == ["<SafeDeployKit>"]


def test_the_kit_is_for_python(stack):
    with pytest.raises(OptionError, match="needs Python 3"):
        add_kit(function(stack, runtime=NODE))


def test_an_slo_on_one_operation_pages(stack):
    shop, fn = service(stack), function(stack)
    shop.add_api("Api", function=fn)
    shop.add_slo("Placing", sli=Sli.function(fn, operation="PlaceOrder"))
    outcome = Drill(template(stack), runs=10).run(Outage(fault="error"), "Placing")
    assert "ShopPlacingPage" in [each.alarm for each in outcome.notifications]


def test_a_release_adds_no_layer_beside_the_kit(stack, tmp_path):
    service(stack).add_api("Api", function=Function(stack, "Fn", code=tmp_path, handler="a.b"))
    assert layers(stack) == ["<SafeDeployKit>"]
