"""Move an alias back through CloudFormation.

Moved by hand, it would leave CloudFormation with a stale version, on which the next deploy's canary could fail.
"""

import json
import uuid
from typing import Any

from botocore.exceptions import WaiterError

from safe_deploy.ops.session import OpsError, Session
from safe_deploy.ops.stacks import template_of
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
    cloudformation.create_change_set(
        Parameters=[{"ParameterKey": name, "UsePreviousValue": True} for name in template.get("Parameters", {})],
        Capabilities=["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"],
        **change,
        **_source(session, release, json.dumps(template, separators=(",", ":")), bucket),
    )
    try:
        _wait(cloudformation, "change_set_create_complete", **change)
        changes = session.every("cloudformation", "describe_change_set", "Changes", **change)
        edited = {each["ResourceChange"]["LogicalResourceId"] for each in changes if _is_edit(each["ResourceChange"])}
        if others := sorted(edited - {release.alias.id}):
            raise OpsError(
                f"it would also change {', '.join(others)}, so nothing was done. Deploy the old code instead."
            )
    except BaseException:
        cloudformation.delete_change_set(**change)
        raise
    cloudformation.execute_change_set(**change)
    _wait(cloudformation, "stack_update_complete", StackName=stack.name)


def _is_edit(change: dict[str, Any]) -> bool:
    """Whether it is certain, and not just one that refers to the alias and might follow."""
    return change.get("Action") != "Modify" or any(
        each.get("Evaluation") == "Static" for each in change.get("Details", [])
    )


def _source(session: Session, release: Release, body: str, bucket: str | None) -> dict[str, str]:
    if len(body) <= _LARGEST_BODY:
        return {"TemplateBody": body}
    code = [each["Code"]["S3Bucket"].symbol for each in release.graph.of_type("Lambda::Function")]
    bucket = bucket or next(filter(None, code), None)
    if bucket is None:
        raise OpsError("the template is too large to send directly. Pass --bucket, to put it there.")
    s3, key = session.client("s3"), f"safe-deploy-rollback/{uuid.uuid4().hex}.json"
    s3.put_object(Bucket=bucket, Key=key, Body=body.encode(), ExpectedBucketOwner=release.alias.stack.account)
    return {"TemplateURL": f"{s3.meta.endpoint_url}/{bucket}/{key}"}


def _wait(cloudformation: Any, waiter: str, **params: str) -> None:
    try:
        cloudformation.get_waiter(waiter).wait(WaiterConfig=_PATIENCE, **params)
    except WaiterError as error:
        why = (error.last_response or {}).get("StatusReason") or "see the stack's events"
        raise OpsError(f"CloudFormation did not move the alias: {why}.") from None
