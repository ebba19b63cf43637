"""A REST API in front of a canary release."""

import json
import math
import re
from dataclasses import replace
from typing import Any, Unpack

import aws_cdk as cdk
from aws_cdk import (
    aws_apigateway as apigateway,
    aws_cloudwatch as cloudwatch,
    aws_iam as iam,
    aws_lambda as lambda_,
    aws_logs as logs,
    aws_s3 as s3,
)
from constructs import Construct

from safe_deploy.infra.adapters import acknowledge, resource_of, seconds
from safe_deploy.infra.names import physical_name
from safe_deploy.infra.oncall.alarms import OnCall
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.oncall.sli import Sli
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.parts.access_logs import AccessLogs
from safe_deploy.infra.release.canary import CanaryRelease, timeout_of
from safe_deploy.infra.release.probes import probe_from_outside
from safe_deploy.infra.release.sharing import ReleaseOptions, check_release_options, release_of
from safe_deploy.model import objective as objectives, options, sources
from safe_deploy.model.objective import Objective

_GATEWAY_SECONDS = 29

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


class Api(Construct):
    """A REST API that sends every request to a function's canary release, with availability and latency SLOs.

    Args:
        function: The handler, for Lambda proxy events. Its timeout must be under the gateway's 29 seconds.
        auth: IAM by default. Pass an authorizer, or `AuthorizationType.NONE` for a public API.
        latency: A request slower than this is slow. By default 1 second.
        latency_objective: The percentage of requests that should not be slow.
        throttle_rps: Requests a second beyond which the gateway answers 429. By default ten times the expected
            traffic and at least 100, or 1,000 if the traffic is not given.
        access_log_group: Log here instead of to a bucket. This needs the account's API Gateway logging role.
        set_account_logging_role: Create that role, replacing the one that all APIs in the account and Region use.
        rest_api: Your own API, to which catch-all routes are added. Its stage is left as it is.
        probe_path: A path without side effects, which a probe gets from outside each minute. No answer pages.
        release: Options of `CanaryRelease`. The others are those of `Slo`.
    """

    rest_api: apigateway.RestApi
    url: str
    """Safe to give to the function or a hook: it does not wait for the stage."""
    release: CanaryRelease
    alias: lambda_.Alias
    availability_slo: Slo
    latency_slo: Slo
    alarms: list[cloudwatch.CfnAlarm]
    access_log_bucket: s3.Bucket | None

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        function: lambda_.Function,
        pager: Pager,
        owner: str,
        runbook: str,
        objective: float = objectives.DEFAULT_PERCENT,
        period_days: int = objectives.DEFAULT_PERIOD_DAYS,
        expected_rpm: float | None = None,
        auth: apigateway.AuthorizationType | apigateway.IAuthorizer = apigateway.AuthorizationType.IAM,
        throttle_rps: float | None = None,
        access_log_group: logs.ILogGroup | None = None,
        set_account_logging_role: bool = False,
        rest_api: apigateway.RestApi | None = None,
        probe_path: str | None = None,
        **release: Unpack[ReleaseOptions],
    ) -> None:
        check_release_options(release, Api.__init__)
        timeout = timeout_of("function", function, scope)
        if timeout >= _GATEWAY_SECONDS:
            raise options.OptionError(
                "function.timeout",
                timeout,
                f"the gateway gives up after {_GATEWAY_SECONDS} s, while the function would run on and count as a "
                "success. "
                f"Set it to {_GATEWAY_SECONDS - 1} s or less.",
            )
        on_call = OnCall(pager, owner, runbook)
        availability = Objective.checked(objective, period_days)
        expected_rpm = objectives.checked_rpm(expected_rpm)
        latency = release.get("latency", cdk.Duration.seconds(1))
        seconds("latency", latency, 0.001, timeout)
        latency_objective = release.get("latency_objective", objectives.DEFAULT_LATENCY_PERCENT)
        Objective.checked(latency_objective, period_days, "latency_objective")
        method_options = _method_options(auth)
        rate = _throttle(throttle_rps, expected_rpm)
        options.flag("set_account_logging_role", set_account_logging_role)
        if access_log_group is not None and not hasattr(access_log_group, "log_group_arn"):
            raise options.OptionError("access_log_group", access_log_group, "pass an aws_logs.ILogGroup.")
        if rest_api is not None:
            options.instance(
                "rest_api", rest_api, apigateway.RestApi, "pass an aws_apigateway.RestApi that this stack defines."
            )
            if rest_api.root.get_resource("{proxy+}"):
                raise options.OptionError(
                    "rest_api", rest_api, "it has a catch-all route already. Use CanaryRelease and Slo with it instead."
                )
            stage_options = {
                "throttle_rps": throttle_rps,
                "access_log_group": access_log_group,
                "set_account_logging_role": set_account_logging_role or None,
            }
            options.refuse_together("rest_api", "set it on your API.", **stage_options)
        if probe_path is not None and not re.fullmatch(
            r"/[\w./~-]*", options.line("probe_path", probe_path, 200), re.A
        ):
            raise options.OptionError("probe_path", probe_path, 'pass a plain path, such as "/health".')
        super().__init__(scope, id)

        if CanaryRelease.of(function):  # then these two are for the latency SLO alone
            release.pop("latency", None)
            release.pop("latency_objective", None)
        self.release = release_of(self, function, availability, expected_rpm, release, defaults={"latency": latency})
        self.release.notify(pager)
        self.alias = self.release.alias
        self.access_log_bucket, self._stage_rps = None, math.inf if rest_api else rate
        self.rest_api = rest_api or self._create_api(rate, access_log_group, set_account_logging_role)
        self._add_routes(method_options)

        sli = Sli.rest_api(self.rest_api)
        self.release.watch(sli)
        slow = Sli.rest_api(self.rest_api, slower_than=latency)
        if probe_path:
            sli, slow = (replace(each, counts=sources.less_one_a_minute(each.counts)) for each in (sli, slow))
        shared: dict[str, Any] = {"pager": pager, "owner": owner, "runbook": runbook, "period_days": period_days}
        self.availability_slo = Slo(
            self, "Availability", sli=sli, objective=objective, expected_rpm=expected_rpm, **shared
        )
        self.latency_slo = Slo(self, "Latency", sli=slow, objective=latency_objective, expected_rpm=0, **shared)

        stack, stage = cdk.Stack.of(self), resource_of(self.rest_api.deployment_stage, apigateway.CfnStage)
        self.url = (
            f"https://{self.rest_api.rest_api_id}.execute-api.{stack.region}.{stack.url_suffix}/{stage.stage_name}/"
        )

        self.alarms, self._prober = [], None
        if probe_path:
            self._prober, alarm = probe_from_outside(self, self.url + probe_path[1:], on_call)
            self.alarms.append(alarm)
            if auth == apigateway.AuthorizationType.IAM:
                self._prober.add_environment("PROBE_SIGNS", "1")
                arn = self.rest_api.arn_for_execute_api("GET", probe_path, stage.stage_name)
                self._prober.add_to_role_policy(iam.PolicyStatement(actions=["execute-api:Invoke"], resources=[arn]))
            elif auth != apigateway.AuthorizationType.NONE:
                self._prober.add_environment("PROBE_IS_REFUSED", "1")

    def add_client(self, id: str, *, rps: float, per_day: int | None = None) -> apigateway.IApiKey:
        """An API key with its own rate and quota. From the first, every request needs a key, besides `auth`."""
        if options.number("rps", rps, 0.01, 10_000_000) > self._stage_rps:
            raise options.OptionError("rps", rps, f"the whole API takes {self._stage_rps:g}. Raise throttle_rps.")
        quota = per_day is not None and apigateway.QuotaSettings(
            limit=options.whole("per_day", per_day, 1, 2**31 - 1), period=apigateway.Period.DAY
        )
        plan = apigateway.UsagePlan(
            self,
            f"{id}Plan",
            api_stages=[apigateway.UsagePlanPerApiStage(api=self.rest_api, stage=self.rest_api.deployment_stage)],
            throttle=apigateway.ThrottleSettings(rate_limit=rps, burst_limit=math.ceil(2 * rps)),
            quota=quota or None,
        )
        plan.add_api_key(key := apigateway.ApiKey(self, f"{id}Key"))
        for method in self._methods:
            resource_of(method, apigateway.CfnMethod).api_key_required = True
        if self.rest_api.latest_deployment:  # a stage serves a method's change only from a new deployment
            self.rest_api.latest_deployment.add_to_logical_id("keys are required")
        if self._prober:
            self._prober.add_environment("PROBE_IS_REFUSED", "1")
        return key

    def _create_api(self, rate: float, log_group: logs.ILogGroup | None, set_account_role: bool) -> apigateway.RestApi:
        destination: apigateway.IAccessLogDestination
        if log_group:
            destination = apigateway.LogGroupLogDestination(log_group)
        else:
            access_logs = AccessLogs(self, "AccessLogs")
            self.access_log_bucket = access_logs.bucket
            destination = apigateway.FirehoseLogDestination(access_logs.stream)
        api = apigateway.RestApi(
            self,
            "RestApi",
            rest_api_name=physical_name(self),  # metrics go by this name, so two APIs must never share it
            endpoint_types=[apigateway.EndpointType.REGIONAL],
            cloud_watch_role=set_account_role,
            deploy_options=apigateway.StageOptions(
                access_log_destination=destination,
                # Firehose joins records as they come, so each needs its own line end.
                access_log_format=apigateway.AccessLogFormat.custom(
                    json.dumps(_LOG_FIELDS) + ("" if log_group else "\n")
                ),
                throttling_rate_limit=rate,
                throttling_burst_limit=math.ceil(min(2 * rate, max(_ACCOUNT_BURST, rate / 2))),
                tracing_enabled=True,
            ),
        )
        acknowledge(
            resource_of(api, apigateway.CfnRestApi),
            {"AwsSolutions-APIG2": "A catch-all proxy route has no model to validate against; the handler validates."},
        )
        acknowledge(
            resource_of(api.deployment_stage, apigateway.CfnStage),
            {
                "AwsSolutions-APIG3": (
                    "A web ACL is billed by the rule and depends on the callers; associate your own with the stage."
                ),
                "AwsSolutions-APIG6": (
                    "Execution logs need the account-wide logging role. Access logs and traces are on."
                ),
            },
        )
        if set_account_role:
            policy = "arn:<AWS::Partition>:iam::aws:policy/service-role/AmazonAPIGatewayPushToCloudWatchLogs"
            acknowledge(
                resource_of(api.node.find_child("CloudWatchRole"), cdk.CfnResource),
                {
                    f"AwsSolutions-IAM4[Policy::{policy}]": (
                        "Every API in the account logs through this role, with the policy that AWS prescribes."
                    )
                },
            )
        return api

    def _add_routes(self, method_options: dict[str, Any]) -> None:
        integration = apigateway.LambdaIntegration(self.alias, allow_test_invoke=False)
        root = self.rest_api.root
        self._methods: list[apigateway.Method] = []
        for resource in (root, root.add_resource("{proxy+}")):
            method = resource.add_method("ANY", integration, **method_options)
            self._methods.append(method)
            if method_options.get("authorization_type") != apigateway.AuthorizationType.NONE:
                acknowledge(
                    resource_of(method, apigateway.CfnMethod),
                    {"AwsSolutions-COG4": "The method is authorized by IAM or by the authorizer that was passed."},
                )


def _method_options(auth: object) -> dict[str, Any]:
    if auth in (apigateway.AuthorizationType.IAM, apigateway.AuthorizationType.NONE):
        return {"authorization_type": auth}
    if hasattr(auth, "authorizer_id"):
        return {"authorizer": auth}
    raise options.OptionError(
        "auth", auth, "pass an aws_apigateway.IAuthorizer, AuthorizationType.IAM or AuthorizationType.NONE."
    )


def _throttle(throttle_rps: float | None, expected_rpm: float | None) -> float:
    expected_rps = (expected_rpm or 0) / 60
    if throttle_rps is None:
        return (
            math.ceil(max(min(max(10 * expected_rps, 100), _ACCOUNT_RPS), 2 * expected_rps)) if expected_rps else 1000
        )
    if options.number("throttle_rps", throttle_rps, 0.01, 10_000_000) < expected_rps:
        raise options.OptionError(
            "throttle_rps",
            throttle_rps,
            f"expected_rpm is {expected_rps:g} a second, and the SLO does not see 429s. Raise one or lower the other.",
        )
    return throttle_rps
