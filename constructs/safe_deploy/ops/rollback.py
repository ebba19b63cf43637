"""Move an alias back through CloudFormation.

Moved by hand, it would leave CloudFormation with a stale version, on which the next deploy's canary could fail.
"""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from botocore.exceptions import ClientError, WaiterError

from safe_deploy.ops.session import OpsError, Session
from safe_deploy.ops.stacks import template_of
from safe_deploy.ops.versions import weights
from safe_deploy.template.functions import Release
from safe_deploy.template.stack import Stack

_LARGEST_BODY = 51_200
_PATIENCE = {"Delay": 2, "MaxAttempts": 300}


def check_is_settled(stack: Stack) -> None:
    """Refuse a stack that is changing."""
    if stack.status.endswith("IN_PROGRESS"):
        raise OpsError(f"{stack.name} is {stack.status}. Wait for that, or stop its rollout with safe-deploy abort.")


def move_alias(session: Session, release: Release, version: int, bucket: str | None) -> None:
    """Update the stack with the alias on `version`, and without the policy that would make a canary of that."""
    stack, cloudformation = release.alias.stack, session.client("cloudformation")
    template = template_of(session, stack.name)
    alias = template["Resources"][release.alias.id]
    alias["Properties"]["FunctionVersion"] = str(version)
    if policy := alias.pop("UpdatePolicy", None):
        alias.setdefault("Metadata", {}).setdefault("SafeDeploy", {})["RolledBack"] = policy
    change = {"StackName": stack.name, "ChangeSetName": f"safe-deploy-rollback-{uuid.uuid4().hex[:8]}"}
    with _source(session, release, json.dumps(template, separators=(",", ":")), bucket) as source:
        cloudformation.create_change_set(
            Parameters=[{"ParameterKey": name, "UsePreviousValue": True} for name in template.get("Parameters", {})],
            Capabilities=["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"],
            **change,
            **source,
        )
        try:
            _wait(cloudformation, "change_set_create_complete", **change)
            changes = [
                each["ResourceChange"]
                for each in session.every("cloudformation", "describe_change_set", "Changes", **change)
            ]
            if others := sorted({each["LogicalResourceId"] for each in changes if _is_edit(each)} - {release.alias.id}):
                raise OpsError(f"it would also change {', '.join(others)}, so nothing was done. Deploy the old code.")
        except BaseException:
            cloudformation.delete_change_set(**change)
            raise
        cloudformation.execute_change_set(**change)
        for _ in range(3):  # the first wait may still see the end of the update before
            _wait(cloudformation, "stack_update_complete", StackName=stack.name)
            if weights(session, release) == {str(version): 1}:
                return
            time.sleep(3)
    raise OpsError(f"the alias is not on version {version} yet. Follow it with safe-deploy status --watch.")


def _is_edit(change: dict[str, Any]) -> bool:
    """Whether it is certain, and not just one that refers to the alias and might follow."""
    return change.get("Action") != "Modify" or any(
        each.get("Evaluation") == "Static" for each in change.get("Details", [])
    )


@contextmanager
def _source(session: Session, release: Release, body: str, bucket: str | None) -> Iterator[dict[str, str]]:
    if len(body) <= _LARGEST_BODY:
        yield {"TemplateBody": body}
        return
    code = [each["Code"]["S3Bucket"].symbol for each in release.graph.of_type("Lambda::Function")]
    bucket = bucket or next(filter(None, code), None)
    if bucket is None:
        raise OpsError("the template is too large to send directly. Pass --bucket, to put it there.")
    s3, key = session.client("s3"), f"safe-deploy-rollback/{uuid.uuid4().hex}.json"
    s3.put_object(Bucket=bucket, Key=key, Body=body.encode(), ExpectedBucketOwner=release.alias.stack.account)
    try:
        yield {"TemplateURL": f"{s3.meta.endpoint_url}/{bucket}/{key}"}
    finally:
        with suppress(ClientError):  # a file left behind does not undo the rollback
            s3.delete_object(Bucket=bucket, Key=key)


def _wait(cloudformation: Any, waiter: str, **params: str) -> None:
    try:
        cloudformation.get_waiter(waiter).wait(WaiterConfig=_PATIENCE, **params)
    except WaiterError as error:
        why = (error.last_response or {}).get("StatusReason") or "see the stack's events"
        raise OpsError(f"CloudFormation did not move the alias: {why}.") from None
