"""How a construct that calls a function gets that function's release."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.release.canary import CanaryRelease, RollbackAlarm
from safe_deploy.model import options
from safe_deploy.model.objective import Objective
from safe_deploy.model.rollout import Rollout


class ReleaseOptions(TypedDict, total=False):
    """The options of `CanaryRelease` that the constructs which contain one pass on."""

    rollout: Rollout
    alarms: Sequence[RollbackAlarm]
    smoke_events: Sequence[object]
    probe_events: Sequence[object]
    pre_traffic_hook: lambda_.IFunction
    post_traffic_hook: lambda_.IFunction
    release_id: str
    wrapper: bool
    alias: lambda_.Alias
    latency: cdk.Duration
    latency_objective: float


def release_of(
    scope: Construct,
    function: lambda_.Function,
    objective: Objective,
    expected_rpm: float | None,
    given: ReleaseOptions,
    defaults: ReleaseOptions | None = None,
) -> CanaryRelease:
    """The release for a construct that calls `function`: the one that it has already, or a new one under `scope`."""
    existing = CanaryRelease.of(function)
    if existing is None:
        chosen: ReleaseOptions = {**(defaults or {}), **given}
        return CanaryRelease(
            scope,
            "Release",
            function=function,
            objective=objective.percent,
            period_days=objective.period_days,
            expected_rpm=expected_rpm,
            **chosen,
        )
    options.refuse_together(f"a function that {existing.node.path} releases already", "set it there.", **given)
    return existing


def check_release_options(given: ReleaseOptions, constructor: Callable[..., None], also: Iterable[str] = ()) -> None:
    """Refuse a misspelt option of `constructor`, which passes on those that it does not know."""
    own = inspect.getfullargspec(constructor).kwonlyargs
    options.refuse_unknown(dict(given), ReleaseOptions.__optional_keys__, also=[*own, *also])
