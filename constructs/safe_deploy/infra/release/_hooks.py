"""The functions that CodeDeploy calls before and after traffic moves."""

import json
import math
from collections.abc import Sequence

import aws_cdk as cdk
from aws_cdk import aws_iam as iam, aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.adapters import acknowledge, logical_id, resource_of, same
from safe_deploy.infra.bundles import PACKAGE, bundle
from safe_deploy.infra.function import Function
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.model import options
from safe_deploy.model.rollout import Rollout
from safe_deploy.model.sources import ALIAS

_LARGEST_EVENTS = 1_000_000  # bytes of JSON, all told
_ALIAS_UPDATE_MINUTES = 120
_OVERHEAD_MINUTES = 5  # for starting the deployment, the import check and CodeDeploy's polling
_HOOK_SECONDS = 900
_LONGEST_USER_HOOK_SECONDS = 840  # leaves ours the time to report


def encode_events(option: str, events: Sequence[object]) -> str | None:
    """An option that holds events, as JSON, or None if there are none."""
    try:
        encoded = json.dumps(options.items(option, events), allow_nan=False)
    except options.OptionError:
        raise
    except (TypeError, ValueError) as error:
        raise options.OptionError(option, events, f"pass events that can be written as JSON ({error}).") from None
    if options.is_token(encoded):
        raise options.OptionError(
            option, encoded, "events are stored at synth. Use fixed values, or a pre_traffic_hook."
        )
    if len(encoded) > _LARGEST_EVENTS:
        raise options.OptionError(
            option, events, f"they take {len(encoded):,} bytes. Keep them within {_LARGEST_EVENTS:,}."
        )
    return encoded if events else None


def seconds_for(option: str, hook: lambda_.IFunction | None, released: lambda_.Function) -> float:
    """The longest that a user's hook can take. One that ours could not wait for is refused."""
    if hook is None:
        return 0
    if not hasattr(hook, "function_arn") or same(hook, released):
        raise options.OptionError(option, hook, "pass an aws_lambda.IFunction other than the one being released.")
    timeout = (resource_of(hook, lambda_.CfnFunction).timeout or 3) if isinstance(hook, lambda_.Function) else None
    if timeout is None or options.is_token(timeout):
        return _HOOK_SECONDS
    if timeout > _LONGEST_USER_HOOK_SECONDS:
        raise options.OptionError(
            option,
            hook,
            f"its timeout is {timeout} s. Keep it within {_LONGEST_USER_HOOK_SECONDS} s, so that a verdict is always "
            "reported.",
        )
    return timeout


def check_time_left(rollout: Rollout, *hook_seconds: float) -> None:
    """Refuse a rollout that, with its hooks, could outlast CloudFormation's wait for an alias."""
    hooks = math.ceil(sum(min(each, _HOOK_SECONDS) for each in hook_seconds) / 60)
    longest = _ALIAS_UPDATE_MINUTES - _OVERHEAD_MINUTES - hooks
    if rollout.minutes > longest:
        raise options.OptionError(
            "rollout",
            str(rollout),
            f"it takes {rollout.minutes} minutes, and CloudFormation fails an alias's update after "
            f"{_ALIAS_UPDATE_MINUTES}, hooks included. Make it last {longest} minutes or less.",
        )


def create_hook(
    scope: Construct,
    id: str,
    *,
    function: lambda_.Function,
    group_arn: str,
    ping: bool = False,
    smoke_events: str | None = None,
    user_hook: lambda_.IFunction | None = None,
    always: bool = False,
) -> Function | None:
    """Our hook, if it has work to do. It calls the user's, which then cannot hang a deploy or block a return."""
    checks = {
        "PING": "1" if ping else None,
        "SMOKE_EVENTS": smoke_events and "smoke_events.json",
        "USER_HOOK": user_hook and user_hook.function_arn,
    }
    if not (always or any(checks.values())):
        return None
    hook = Function(
        scope,
        id,
        code=bundle(
            scope, ["__init__", "hook", "outcome"], extra={"smoke_events.json": smoke_events} if smoke_events else None
        ),
        handler=f"{PACKAGE}.hook.handler",
        kit=False,
        timeout=cdk.Duration.seconds(_HOOK_SECONDS),
        environment={"WHEN": id, "VERSION_ARN": function.current_version.function_arn}
        | {name: str(value) for name, value in checks.items() if value},
    )
    report = "codedeploy:PutLifecycleEventHookExecutionStatus"
    reads = ["codedeploy:GetDeployment", "codedeploy:GetDeploymentTarget", "codedeploy:ListDeploymentTargets"]
    alias_arn = f"{function.function_arn}:{ALIAS}"
    callable_arns = [f"{function.function_arn}:*", *([user_hook.function_arn] if user_hook else [])]
    policy = iam.Policy(
        scope,
        f"{id}Policy",
        roles=[hook.role] if hook.role else None,
        statements=[
            iam.PolicyStatement(actions=[report, *reads], resources=[group_arn]),
            iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=callable_arns),
            iam.PolicyStatement(actions=["lambda:GetAlias"], resources=[function.function_arn, alias_arn]),
        ],
    )
    acknowledge(
        resource_of(policy, iam.CfnPolicy),
        {any_version_finding(function): "A grant for each new version would race IAM's propagation."},
    )
    needs = [policy]
    if user_hook and user_hook.role:
        # A policy of its own: in the role's default policy it would be a cycle if the released function shared the
        # role.
        statement = iam.PolicyStatement(actions=[report], resources=[group_arn])
        needs.append(iam.Policy(scope, f"{id}Reports", roles=[user_hook.role], statements=[statement]))
    resource_of(hook, lambda_.CfnFunction).node.add_dependency(*needs)
    return hook


def add_freeze(scope: Construct, hook: Function, slo_arn: str, below: float, pager: Pager) -> None:
    """Have `hook` refuse a release while less than the share `below` of the SLO's budget is left."""
    settings = {"FREEZE_SLO": slo_arn, "FREEZE_BELOW": str(below), "FREEZE_TOPIC": pager.ticket_topic.topic_arn}
    for name, value in settings.items():
        hook.add_environment(name, value)
    read = iam.PolicyStatement(
        actions=["application-signals:BatchGetServiceLevelObjectiveBudgetReport"], resources=[slo_arn]
    )
    metrics = iam.PolicyStatement(actions=["cloudwatch:GetMetricData"], resources=["*"])
    policy = iam.Policy(
        scope,
        "Freeze",
        roles=[hook.role] if hook.role else None,
        statements=[read, metrics, *pager._ticket_statements()],
    )
    reason = "A budget report reads the SLO's metrics, and GetMetricData takes no resource."
    acknowledge(resource_of(policy, iam.CfnPolicy), {"AwsSolutions-IAM5[Resource::*]": reason})
    resource_of(hook, lambda_.CfnFunction).node.add_dependency(policy)


def any_version_finding(function: lambda_.Function) -> str:
    """cdk-nag's id for a grant on every version of `function`."""
    return f"AwsSolutions-IAM5[Resource::<{logical_id(resource_of(function, lambda_.CfnFunction))}.Arn>:*]"
