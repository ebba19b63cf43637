import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from aws_cdk import aws_lambda as lambda_

from safe_deploy import Function, IdempotencyTable, OptionError, Sli, add_kit
from safe_deploy.testing import Drill, Outage
from support import NODE, function, props, resource, service, statements, template, text


def layers(stack, prefix="Fn"):
    return [text(each) for each in props(stack, "Lambda::Function", prefix).get("Layers", [])]


def test_our_function_has_the_kit_below_the_users_own_layers(stack, tmp_path):
    mine = lambda_.LayerVersion(stack, "Mine", code=lambda_.Code.from_asset(str(tmp_path)))
    Function(stack, "Fn", code=tmp_path, handler="a.b", layers=[mine])
    Function(stack, "Bare", code=tmp_path, handler="a.b", kit=False)
    Function(stack, "Node", code=tmp_path, handler="a.b", runtime=NODE)
    assert [layers(stack, id) for id in ("Fn", "Bare", "Node")] == [["<SafeDeployKit>", "<Mine>"], [], []]


def test_the_layer_needs_only_what_lambda_brings(stack, tmp_path):
    add_kit(function(stack))
    layer = Path(
        stack.node.scope.outdir, f"asset.{props(stack, 'Lambda::LayerVersion')['Content']['S3Key'][:-4]}", "python"
    )
    for name in ("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "six", "urllib3"):
        if spec := find_spec(name):
            source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            (tmp_path / source.name).symlink_to(source)
    code = f"""
import sys; sys.path[:0] = {json.dumps([str(layer), str(tmp_path)])}
import safe_deploy_runtime as kit, aws_lambda_powertools.utilities.idempotency
[getattr(kit, name) for name in kit._MODULES]
kit.log.info("ready")
"""
    done = subprocess.run([sys.executable, "-BS", "-c", code], capture_output=True, text=True)
    assert json.loads(done.stdout or "{}").get("message") == "ready", done.stderr
    assert not [*layer.rglob("*.pyc"), *layer.rglob("*.so")]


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
