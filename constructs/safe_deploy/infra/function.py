"""A Lambda function with sound defaults."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_iam as iam, aws_lambda as lambda_, aws_logs as logs
from constructs import Construct

from safe_deploy.infra.adapters import acknowledge, resource_of
from safe_deploy.infra.kit import add_kit, can_take_kit
from safe_deploy.model import options

_CACHES = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"]

_NETWORK_ACTIONS = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]


class Function(lambda_.Function):
    """An `aws_lambda.Function` on arm64 and Python 3.14, with 512 MB, 10 seconds and tracing.

    It has its own log group, kept for 90 days, and its own role, which can only write there and send traces.

    Args:
        code: A folder, which is shipped without caches so that the same source makes the same version; or any `Code`.
        handler: As for Lambda, such as "app.handler".
        exclude: Further gitignore patterns to leave out of the folder.
        kit: Whether Python code gets `safe_deploy_runtime` as a layer.
        props: Any property of `aws_lambda.Function`. Each one replaces the default.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        code: str | Path | lambda_.Code,
        handler: str,
        exclude: Sequence[str] = (),
        kit: bool = True,
        **props: Any,
    ) -> None:
        options.line("handler", handler, 128)
        for name, value in props.items():
            if isinstance(value, float) and not options.is_token(value):
                options.whole(name, value, 0, 1_000_000)
        if isinstance(code, lambda_.Code):
            options.refuse_together("a Code object", "exclude files there.", exclude=exclude or None)
        else:
            code = _folder(code, options.items("exclude", exclude))
        defaults: dict[str, Any] = {
            "runtime": lambda_.Runtime.PYTHON_3_14,
            "architecture": lambda_.Architecture.ARM_64,
            "memory_size": 512,
            "timeout": cdk.Duration.seconds(10),
            "tracing": lambda_.Tracing.ACTIVE,
        }
        props = defaults | {name: value for name, value in props.items() if value is not None}
        if "log_retention" in props:
            raise options.OptionError(
                "log_retention", props["log_retention"], "pass log_group=aws_logs.LogGroup(..., retention=...) instead."
            )
        if "log_group" not in props:
            props["log_group"] = logs.LogGroup(scope, f"{id}Logs", retention=logs.RetentionDays.THREE_MONTHS)
        # CDK would put X-Ray's wildcard in the policy that holds the user's grants, where acknowledging it hides
        # theirs.
        own_tracing = "role" not in props and props["tracing"] == lambda_.Tracing.ACTIVE
        if own_tracing:
            del props["tracing"]
        if "role" not in props:
            props["role"] = _role(scope, f"{id}Role", props["log_group"], traced=own_tracing, in_vpc="vpc" in props)
        super().__init__(scope, id, code=code, handler=handler, **props)
        if options.flag("kit", kit) and can_take_kit(props["runtime"]) and "code_signing_config" not in props:
            add_kit(self)

        resource = resource_of(self, lambda_.CfnFunction)
        if own_tracing:
            resource.tracing_config = lambda_.CfnFunction.TracingConfigProperty(mode="Active")
        acknowledge(
            resource,
            {
                "Serverless-LambdaDLQ": (
                    "Failures are kept where the calls come in: by the alias's destination or the queue's DLQ."
                )
            },
        )


def _folder(path: object, exclude: list[str]) -> lambda_.Code:
    if not isinstance(path, str | Path) or not Path(path).is_dir():
        raise options.OptionError(
            "code", path, f"pass an aws_lambda.Code, or a folder; a relative path starts at {Path.cwd()}."
        )
    return lambda_.Code.from_asset(str(path), exclude=[*_CACHES, *exclude], ignore_mode=cdk.IgnoreMode.GIT)


def _role(scope: Construct, id: str, log_group: logs.ILogGroup, *, traced: bool, in_vpc: bool) -> iam.Role:
    statements = [
        iam.PolicyStatement(actions=["logs:CreateLogStream", "logs:PutLogEvents"], resources=[log_group.log_group_arn])
    ]
    unscoped = ["xray:PutTelemetryRecords", "xray:PutTraceSegments"] * traced + _NETWORK_ACTIONS * in_vpc
    if unscoped:
        statements.append(iam.PolicyStatement(actions=unscoped, resources=["*"]))
    role = iam.Role(
        scope,
        id,
        assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"),
        inline_policies={"Runtime": iam.PolicyDocument(statements=statements)},
    )
    if unscoped:
        reason = "Lambda needs its tracing and network interface actions on every resource."
        findings = ("AwsSolutions-IAM5[Resource::*]", "Serverless-LambdaStarPermissions")
        acknowledge(resource_of(role, iam.CfnRole), dict.fromkeys(findings, reason))
    return role
