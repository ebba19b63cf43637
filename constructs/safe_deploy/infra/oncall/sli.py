"""Service level indicators: which requests count, and which of them are bad."""

import re
from dataclasses import dataclass
from typing import Any, Self

import aws_cdk as cdk
from aws_cdk import aws_apigateway as apigateway, aws_cloudwatch as cloudwatch, aws_lambda as lambda_

from safe_deploy.infra.adapters import resource_of, same, seconds, warn
from safe_deploy.infra.inventory import check_at_synth
from safe_deploy.infra.release.canary import CanaryRelease
from safe_deploy.model import options, sources
from safe_deploy.model.metric_math import Queries, Series


@dataclass(frozen=True)
class Sli:
    """Two counts, `bad` and `total`. Build one with a class method.

    Each resource's method measures availability, or latency when given `slower_than`.
    """

    counts: Queries
    what_is_bad: str
    """Completes "too many requests ...", in an alarm's description."""
    arrivals: Queries | None = None
    """The `total` whose silence is noticed, where `counts` takes in other services' requests too."""

    @classmethod
    def rest_api(cls, api: apigateway.RestApiBase, *, slower_than: cdk.Duration | None = None) -> Self:
        """5xx answers, or slow ones, of a REST API's deployment stage."""
        stage = getattr(api, "deployment_stage", None)
        if not isinstance(stage, apigateway.Stage):
            raise options.OptionError(
                "api", api, "pass a REST API that this app defines and deploys, or use Sli.from_metrics."
            )
        if api.rest_api_name == api.node.id:
            warn(
                api,
                "shared-api-name",
                "CloudWatch knows this API only by its default name, which a copy of the stack would share, and with "
                "it the metrics. Set rest_api_name.",
            )
        # The stage's own name is a reference, which would put a rollback alarm in a cycle with the alias.
        dimensions = {"ApiName": api.rest_api_name, "Stage": str(resource_of(stage, apigateway.CfnStage).stage_name)}
        return cls._gateway(dimensions, "5XXError", slower_than)

    @classmethod
    def http_api(cls, api: Any, *, slower_than: cdk.Duration | None = None) -> Self:
        """5xx answers, or slow ones, of an `aws_apigatewayv2.IHttpApi`."""
        if not hasattr(api, "add_vpc_link"):
            raise options.OptionError("api", api, "pass an aws_apigatewayv2.IHttpApi.")
        return cls._gateway({"ApiId": api.api_id}, "5xx", slower_than)

    @classmethod
    def load_balancer(cls, balancer: Any, *, slower_than: cdk.Duration | None = None) -> Self:
        """5xx answers, the balancer's own included, or slow ones, of an `IApplicationLoadBalancer`."""
        if not hasattr(getattr(balancer, "metrics", None), "target_response_time"):
            raise options.OptionError(
                "balancer", balancer, "pass an aws_elasticloadbalancingv2.IApplicationLoadBalancer."
            )
        dimensions = dict(balancer.metrics.target_response_time().dimensions)
        if slower_than is None:
            return cls(sources.balancer_errors(dimensions), "get a 5xx answer")
        return cls._latency(Series("AWS/ApplicationELB", "TargetResponseTime", dimensions), slower_than, per_second=1)

    @classmethod
    def function(
        cls, function: lambda_.IFunction, *, slower_than: cdk.Duration | None = None, operation: str | None = None
    ) -> Self:
        """Failed or throttled calls of a function or alias, or slow ones.

        For a function with a release it reads the `live` alias. With the wrapper it also counts returned failures,
        and can measure latency, or just one `operation` that the handler names.
        """
        if not hasattr(function, "metric_invocations") or isinstance(function, lambda_.Version):
            raise options.OptionError("function", function, "pass a function or an alias.")
        bare = function.lambda_ if isinstance(function, lambda_.Alias) else function
        release = CanaryRelease.of(bare)
        if release is None and isinstance(bare, lambda_.Function):
            error = (
                f"Sli.function was called before {bare.node.path} had its release, so it misses returned failures. "
                "Call it after."
            )
            check_at_synth(bare, lambda _: [error] if CanaryRelease.of(bare) else [])
        if release and not (same(function, release.function) or same(function, release.alias)):
            release = None
        if release and release.probes_per_minute:
            raise options.OptionError(
                "function",
                function,
                "its probe_events would count as requests, and flatter an SLO on the function. "
                "Measure its API instead, or leave them out.",
            )
        wrapped = sources.Alias(release.function.function_name) if release and release.wrapped else None
        if operation is not None:
            return cls._operation(wrapped, operation, slower_than)
        if slower_than is None:
            dimensions = (release.alias if release else function).metric_invocations().dimensions
            return cls(sources.function_errors(dict(dimensions or {}), wrapped), "fail")
        if wrapped is None:
            raise options.OptionError(
                "function",
                function,
                "Lambda cannot count calls over a threshold. Give a Python function a CanaryRelease first, or "
                "measure its API.",
            )
        return cls._latency(wrapped.wrapper_metric("Duration"), slower_than)

    @classmethod
    def function_url(cls, function: lambda_.IFunction) -> Self:
        """5xx answers of the URL of a function or alias."""
        if not hasattr(function, "metric_invocations"):
            raise options.OptionError("function", function, "pass the function or alias that has the URL.")
        dimensions = dict(function.metric_invocations().dimensions or {})
        counts = {"bad": "Url5xxCount", "total": "UrlRequestCount"}
        return cls({id: Series("AWS/Lambda", name, dimensions) for id, name in counts.items()}, "get a 5xx answer")

    @classmethod
    def from_metrics(
        cls, *, total: cloudwatch.Metric, bad: cloudwatch.Metric | None = None, good: cloudwatch.Metric | None = None
    ) -> Self:
        """Any two count metrics: `total`, and either `bad` or `good`."""
        if (bad is None) == (good is None):
            raise options.OptionError("bad", bad, "pass either bad or good.")
        all_of_them = _count("total", total)
        if bad is not None:
            return cls({"total": all_of_them, "bad": _count("bad", bad)}, "are bad")
        return cls({"total": all_of_them, "good": _count("good", good), "bad": "total - good"}, "are bad")

    @classmethod
    def _operation(cls, wrapped: sources.Alias | None, operation: str, slower_than: cdk.Duration | None) -> Self:
        if not options.line("operation", operation, 255).isascii() or wrapped is None:
            raise options.OptionError(
                "operation",
                operation,
                "pass the ASCII name that the handler of a released, wrapped function gives to sli.operation.",
            )
        dimensions = {"FunctionName": wrapped.function_name, "Operation": operation}
        bad, total, timing = (
            Series(sources.EMF_NAMESPACE, name, dimensions) for name in ("Failures", "Requests", "Duration")
        )
        return cls({"bad": bad, "total": total}, "fail") if slower_than is None else cls._latency(timing, slower_than)

    @classmethod
    def _gateway(cls, dimensions: dict[str, str], errors: str, slower_than: cdk.Duration | None) -> Self:
        if slower_than is None:
            return cls(sources.gateway_errors(dimensions, errors), "get a 5xx answer")
        return cls._latency(Series("AWS/ApiGateway", "Latency", dimensions), slower_than)

    @classmethod
    def _latency(cls, timing: Series, slower_than: cdk.Duration, per_second: int = 1000) -> Self:
        limit = seconds("slower_than", slower_than, 0.001, 900)
        return cls(sources.slower_than(timing, limit * per_second), f"take over {limit * 1000:g} ms")


def _count(option: str, value: object) -> Series:
    metric = options.instance(
        option, value, cloudwatch.Metric, "pass a plain aws_cloudwatch.Metric that counts requests, not an expression."
    )
    if not re.fullmatch(r"Sum|SampleCount|TC\([\d.]*:[\d.]*\)", metric.statistic):
        raise options.OptionError(
            f"{option}.statistic", metric.statistic, 'that is not a count. Use "Sum", "SampleCount" or "TC(low:high)".'
        )
    stat = metric.to_metric_config().metric_stat
    if stat and (stat.account_override or stat.region_override):
        raise options.OptionError(
            option,
            metric.metric_name,
            "it names an account or Region. Define the SLO where the metric is, and leave both out.",
        )
    return Series(metric.namespace, metric.metric_name, dict(metric.dimensions or {}), metric.statistic)
