"""Deploy a part of a stack to the emulator, with the code of its functions."""

import json
import shutil
import uuid
from pathlib import Path

import boto3

from demo.emulator import wait_for
from support import ROOT, template

BROKEN = {"Type": "AWS::AppConfig::Deployment", "Properties": {}}
"""A resource that cannot be created."""


def released(prefix):
    """Resources as version 0.1.0 wrote them for the storefront example."""
    found = json.loads((ROOT / "tests/released/0.1.0.json").read_text())
    return {id: each for id, each in found.items() if id.startswith(prefix)}


def hostable(stack, keeps):
    """The resources whose logical ids `keeps` accepts. Their code is put in the emulator's S3."""
    kept = {id: each for id, each in template(stack)["Resources"].items() if keeps(id)}
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="assets")
    for each in kept.values():
        if each["Type"] == "AWS::Lambda::Function":
            code = each["Properties"]["Code"]
            folder = Path(stack.node.root.outdir, f"asset.{code['S3Key'].removesuffix('.zip')}")
            zipped = shutil.make_archive(folder, "zip", folder) if folder.is_dir() else f"{folder}.zip"
            s3.upload_file(zipped, "assets", code["S3Key"])
            code["S3Bucket"] = "assets"
    return kept


def published(assembly):
    """Upload the templates of an assembly's one stack, as `cdk deploy` does. Returns the root's."""
    s3, (stack,) = boto3.client("s3"), assembly.stacks
    folder = Path(assembly.directory)
    for asset in json.loads((folder / f"{stack.id}.assets.json").read_text())["files"].values():
        for place in asset["destinations"].values():
            s3.create_bucket(Bucket=place["bucketName"])
            s3.upload_file(folder / asset["source"]["path"], place["bucketName"], place["objectKey"])
    return json.loads((folder / stack.template_file).read_text())


class Hosted:
    """A stack on the emulator. `update` and `delete` give the status in which it ends."""

    def __init__(self, resources):
        self.name, self._client = f"s{uuid.uuid4().hex[:12]}", boto3.client("cloudformation")
        self._arn = self._client.create_stack(StackName=self.name, **_request(resources))["StackId"]
        assert self._end() == "CREATE_COMPLETE", self.failures()

    def update(self, resources, **more):
        self._client.update_stack(StackName=self.name, **_request(resources), **more)
        return self._end()

    def delete(self):
        self._client.delete_stack(StackName=self.name)
        return self._end()

    def ids(self):
        found = self._client.describe_stack_resources(StackName=self.name)["StackResources"]
        return {each["LogicalResourceId"]: each["PhysicalResourceId"] for each in found}

    def failures(self):
        events = self._client.describe_stack_events(StackName=self._arn)["StackEvents"]
        return " ".join(each.get("ResourceStatusReason", "") for each in events if "FAILED" in each["ResourceStatus"])

    def _end(self):
        def status():
            found = self._client.describe_stacks(StackName=self._arn)["Stacks"][0]["StackStatus"]
            return None if found.endswith("IN_PROGRESS") else found

        return wait_for("the stack", status, 120)


def _request(resources):
    return {"TemplateBody": json.dumps({"Resources": resources}), "Capabilities": ["CAPABILITY_IAM"]}
