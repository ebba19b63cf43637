"""A REST API in front of a canary release."""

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
    aws_s3 as s3,
)
from constructs import Construct

from safe_deploy.infra.base.adapters import acknowledge, resource_of
from safe_deploy.infra.functions.function import Function
from safe_deploy.infra.oncall.alarms import warm_up
from safe_deploy.infra.oncall.part import Part, ServiceOptions
from safe_deploy.infra.oncall.sli import Sli, measure_of
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.parts.gateway import GatewayOptions, new_or_own_api, throttle
from safe_deploy.infra.release.canary_release import CanaryRelease, release_for, timeout_of
from safe_deploy.infra.release.needs import ReleaseOptions
from safe_deploy.infra.release.probes import probe_from_outside, unanswered
from safe_deploy.model import options, sources

_GATEWAY_SECONDS = 29
_IAM, _NONE = apigateway.AuthorizationType.IAM, apigateway.AuthorizationType.NONE


class ApiOptions(ServiceOptions, ReleaseOptions, GatewayOptions, total=False):
    auth: apigateway.AuthorizationType | apigateway.IAuthorizer
    """IAM by default. Pass an authorizer, or `AuthorizationType.NONE` for a public API."""
    probe_path: str | None
    """A path without side effects, which a probe gets from outside each minute. No answer pages."""


class Api(Part):
    """A REST API that sends every request to a function's canary release, with availability and latency SLOs.

    The function handles Lambda proxy events. Its timeout must be under the gateway's 29 seconds.
    """

    rest_api: apigateway.RestApi
    url: str
    """Safe to give to the function or a hook: it does not wait for the stage."""
    release: CanaryRelease
    alias: lambda_.Alias
    availability_slo: Slo
    latency_slo: Slo
    alarms: list[cloudwatch.AlarmBase]
    access_log_bucket: s3.Bucket | None

    def __init__(self, scope: Construct, id: str, *, function: lambda_.Function, **given: Unpack[ApiOptions]) -> None:
        _check_timeout(timeout_of("function", function, scope))
        super().__init__(scope, id, given, ApiOptions.__optional_keys__)
        auth, probe_path = given.get("auth", _IAM), _checked_path(given.get("probe_path"))
        latency = given["latency"] = given.get("latency") or cdk.Duration.seconds(1)
        speed = given["latency_objective"] = self._settings.objective_in(given, "latency_objective").percent

        self.release = release_for(self, function, given)
        self.alias = self.release.alias
        self._stage_rps = math.inf if given.get("rest_api") else throttle(given, self._settings.expected_rpm)
        self.rest_api, self.access_log_bucket = new_or_own_api(self, given, self._stage_rps)
        self._describe(resource_of(self.rest_api, apigateway.CfnRestApi))
        self._methods = self._add_routes(auth)
        self._stage_name = resource_of(self.rest_api.deployment_stage, apigateway.CfnStage).stage_name
        host = f"{self.rest_api.rest_api_id}.execute-api.{self._stack.region}.{self._stack.url_suffix}"
        self.url = f"https://{host}/{self._stage_name}/"
        self._add_slos(latency, speed, is_probed=bool(probe_path))
        self._prober: Function | None = None
        self.alarms = [self._add_probe(probe_path, auth)] if probe_path else []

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
            method.api_key_required = True
        if self.rest_api.latest_deployment:  # a stage serves a method's change only from a new deployment
            self.rest_api.latest_deployment.add_to_logical_id("keys are required")
        if self._prober:
            self._prober.add_environment("PROBE_IS_REFUSED", "1")
        return key

    def _add_routes(self, auth: object) -> list[apigateway.CfnMethod]:
        if auth not in (_IAM, _NONE) and not hasattr(auth, "authorizer_id"):
            remedy = "pass an aws_apigateway.IAuthorizer, AuthorizationType.IAM or AuthorizationType.NONE."
            raise options.OptionError("auth", auth, remedy)
        settings: dict[str, Any] = {"authorization_type" if auth in (_IAM, _NONE) else "authorizer": auth}
        integration, root = apigateway.LambdaIntegration(self.alias, allow_test_invoke=False), self.rest_api.root
        routes = [each.add_method("ANY", integration, **settings) for each in (root, root.add_resource("{proxy+}"))]
        methods = [resource_of(route, apigateway.CfnMethod) for route in routes]
        for method in methods if auth != _NONE else ():
            acknowledge(
                method, {"AwsSolutions-COG4": "The method is authorized by IAM or by the authorizer that was passed."}
            )
        return methods

    def _add_slos(self, latency: cdk.Duration, speed: float, is_probed: bool) -> None:
        failed, slow = Sli.rest_api(self.rest_api), Sli.rest_api(self.rest_api, slower_than=latency)
        self.release.watch(failed)
        if is_probed:
            measures = measure_of(failed), measure_of(slow)
            failed, slow = (Sli(replace(each, counts=sources.less_one_a_minute(each.counts))) for each in measures)
        self.availability_slo = Slo(self, "Availability", sli=failed)
        self.latency_slo = Slo(self, "Latency", sli=slow, objective=speed, expected_rpm=0)

    def _add_probe(self, path: str, auth: object) -> cloudwatch.AlarmBase:
        if self._settings.production:
            self._prober = probe_from_outside(self, self.url + path[1:])
            if auth == _IAM:
                self._prober.add_environment("PROBE_SIGNS", "1")
                arn = self.rest_api.arn_for_execute_api("GET", path, self._stage_name)
                self._prober.add_to_role_policy(iam.PolicyStatement(actions=["execute-api:Invoke"], resources=[arn]))
            elif auth != _NONE:
                self._prober.add_environment("PROBE_IS_REFUSED", "1")
        rule = unanswered(self._prober.function_name if self._prober else "")
        problem = "the outside probe has had no answer for 3 min. Users may be unable to reach the API."
        return self._alarm("Unreachable", rule, "page", problem, warm_up_configuration=warm_up(30))


def _check_timeout(timeout: float) -> None:
    if timeout >= _GATEWAY_SECONDS:
        remedy = (
            f"the gateway gives up after {_GATEWAY_SECONDS} s, while the function would run on and count as a success. "
            f"Set it to {_GATEWAY_SECONDS - 1} s or less."
        )
        raise options.OptionError("function.timeout", timeout, remedy)


def _checked_path(path: str | None) -> str | None:
    if path is not None and not re.fullmatch(r"/[\w./~-]*", options.line("probe_path", path, 200), re.A):
        raise options.OptionError("probe_path", path, 'pass a plain path, such as "/health".')
    return path
