"""The REST API under an `Api`: throttled, traced and logged."""

import json
import math
from typing import TypedDict

import aws_cdk as cdk
from aws_cdk import aws_apigateway as apigateway, aws_logs as logs, aws_s3 as s3
from constructs import Construct

from safe_deploy.infra.base.adapters import acknowledge, resource_of
from safe_deploy.infra.base.names import physical_name
from safe_deploy.infra.parts.access_logs import AccessLogs
from safe_deploy.model import options

# The smallest default quotas among the Regions.
_ACCOUNT_RPS = 2500
_ACCOUNT_BURST = 1250

_LOG_FIELDS = {
    "requestId": "$context.requestId",
    "time": "$context.requestTime",
    "ip": "$context.identity.sourceIp",
    "caller": "$context.identity.caller",
    "method": "$context.httpMethod",
    "path": "$context.path",
    "status": "$context.status",
    "latencyMs": "$context.responseLatency",
    "errorType": "$context.error.responseType",
    "traceId": "$context.xrayTraceId",
}
_API_FINDINGS = {
    "AwsSolutions-APIG2": "A catch-all proxy route has no model to validate against; the handler validates."
}
_STAGE_FINDINGS = {
    "AwsSolutions-APIG3": "A web ACL is billed by the rule and depends on the callers; give the stage your own.",
    "AwsSolutions-APIG6": "Execution logs need the account-wide logging role. Access logs and traces are on.",
}
_LOGGING_POLICY = "arn:<AWS::Partition>:iam::aws:policy/service-role/AmazonAPIGatewayPushToCloudWatchLogs"


class GatewayOptions(TypedDict, total=False):
    throttle_rps: float | None
    """Beyond it the gateway answers 429. By default ten times the expected traffic and at least 100, or else 1,000."""
    access_log_group: logs.ILogGroup | None
    """Log here instead of to a bucket. This needs the account's API Gateway logging role."""
    set_account_logging_role: bool
    """Create that role, replacing the one that all APIs in the account and Region use."""
    rest_api: apigateway.RestApi | None
    """Your own API, to which catch-all routes are added. Its stage is left as it is."""


def throttle(given: GatewayOptions, expected_rpm: float | None) -> float:
    """The requests a second that a new API takes."""
    chosen, expected = given.get("throttle_rps"), (expected_rpm or 0) / 60
    if chosen is None:
        return math.ceil(max(min(max(10 * expected, 100), _ACCOUNT_RPS), 2 * expected)) if expected else 1000
    if options.number("throttle_rps", chosen, 0.01, 10_000_000) < expected:
        remedy = f"expected_rpm is {expected:g} a second, and the SLO does not see 429s. Raise one or lower the other."
        raise options.OptionError("throttle_rps", chosen, remedy)
    return chosen


def new_or_own_api(scope: Construct, given: GatewayOptions, rate: float) -> tuple[apigateway.RestApi, s3.Bucket | None]:
    """The API, and the bucket of its access logs if it is given one."""
    own, group = given.get("rest_api"), given.get("access_log_group")
    sets_role = options.flag("set_account_logging_role", given.get("set_account_logging_role", False))
    if own is not None:
        options.instance("rest_api", own, apigateway.RestApi, "pass an aws_apigateway.RestApi that this stack defines.")
        if own.root.get_resource("{proxy+}"):
            remedy = "it has a catch-all route already. Use CanaryRelease and Slo with it instead."
            raise options.OptionError("rest_api", own, remedy)
        unused = {"access_log_group": group, "set_account_logging_role": sets_role or None}
        options.refuse_together("rest_api", "set it on your API.", throttle_rps=given.get("throttle_rps"), **unused)
        return own, None
    if group is None:
        firehose = AccessLogs(scope, "AccessLogs")
        # Firehose joins records as they come, so each needs its own line end.
        return _new_api(
            scope, rate, apigateway.FirehoseLogDestination(firehose.stream), "\n", sets_role
        ), firehose.bucket
    if not hasattr(group, "log_group_arn"):
        raise options.OptionError("access_log_group", group, "pass an aws_logs.ILogGroup.")
    return _new_api(scope, rate, apigateway.LogGroupLogDestination(group), "", sets_role), None


def _new_api(
    scope: Construct, rate: float, destination: apigateway.IAccessLogDestination, line_end: str, sets_role: bool
) -> apigateway.RestApi:
    api = apigateway.RestApi(
        scope,
        "RestApi",
        rest_api_name=physical_name(scope),  # metrics go by this name, so two APIs must never share it
        endpoint_types=[apigateway.EndpointType.REGIONAL],
        cloud_watch_role=sets_role,
        deploy_options=apigateway.StageOptions(
            access_log_destination=destination,
            access_log_format=apigateway.AccessLogFormat.custom(json.dumps(_LOG_FIELDS) + line_end),
            throttling_rate_limit=rate,
            throttling_burst_limit=math.ceil(min(2 * rate, max(_ACCOUNT_BURST, rate / 2))),
            tracing_enabled=True,
        ),
    )
    acknowledge(resource_of(api, apigateway.CfnRestApi), _API_FINDINGS)
    acknowledge(resource_of(api.deployment_stage, apigateway.CfnStage), _STAGE_FINDINGS)
    if sets_role:
        role = resource_of(api.node.find_child("CloudWatchRole"), cdk.CfnResource)
        reason = "Every API in the account logs through this role, with the policy that AWS prescribes."
        acknowledge(role, {f"AwsSolutions-IAM4[Policy::{_LOGGING_POLICY}]": reason})
    return api
