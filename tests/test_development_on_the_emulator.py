"""A development stage deploys with the real CDK CLI, with nothing taken out, and serves."""

import json
import os
import subprocess
import sys
from unittest import mock

import urllib3

from demo.emulator import ACCOUNT, REGION, running, wait_for

APP = """
import aws_cdk as cdk
from aws_cdk import aws_apigateway as apigateway
from safe_deploy import Function, IdempotencyTable, Service

stack = cdk.Stack(app := cdk.App(), "Dev")
take, work, mail = (Function(stack, name, code="src", handler=f"shop.{name}") for name in ("take", "work", "mail"))
shop = Service(stack, "Shop", production=False)
api = shop.add_api("Api", function=take, auth=apigateway.AuthorizationType.NONE, probe_path="/", smoke_events=[{}])
api.release.freeze(api.availability_slo)
shop.add_queue("Jobs", worker=work, freshness=cdk.Duration.minutes(1)).grant_send(take)
shop.add_function("Mail", function=mail)
shop.add_flags("Flags", flags={"sale": True}).grant_read(take)
IdempotencyTable(stack, "Once", functions=[work])
app.synth()
"""
HANDLERS = """
from safe_deploy_runtime import Idempotency, Producer, process_batch

def take(event, context):
    Producer("Jobs").send(event["body"])
    return {"statusCode": 202, "body": "taken"}

def work(event, context):
    return process_batch(event, context, lambda record: Idempotency("work").once(record["body"], {}, lambda: "done"))

mail = print
"""


def test_it_deploys_as_it_is_and_an_order_goes_from_the_api_to_the_worker(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/shop.py").write_text(HANDLERS)
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "cdk.json").write_text(json.dumps({"app": "python app.py"}))
    with mock.patch.dict(os.environ), running(tmp_path) as emulator:
        emulator.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}", "--app", "", cwd=tmp_path)
        emulator.cdk("deploy", "--require-approval", "never", cwd=tmp_path)

        (api,) = emulator.client("apigateway").get_rest_apis()["items"]
        answer = urllib3.request(
            "POST", f"{emulator.endpoint}/_aws/execute-api/{api['id']}/prod/orders", body="one", timeout=60
        )
        assert (answer.status, answer.data) == (202, b"taken")
        dynamodb = emulator.client("dynamodb")
        (table,) = dynamodb.list_tables()["TableNames"]
        wait_for("the worker", lambda: "done" in str(dynamodb.scan(TableName=table)["Items"]))

    for command in ("review", "drill"):
        program = "import sys, safe_deploy.cli; sys.exit(safe_deploy.cli.main())"
        done = subprocess.run(
            [sys.executable, "-c", program, command, tmp_path / "cdk.out"], capture_output=True, text=True
        )
        assert (done.returncode, "development stage" in done.stdout) == (0, True), done.stdout
