"""Put the wrapper in front of a Python function's handler."""

import re
from collections.abc import Iterator

from aws_cdk import aws_iam as iam, aws_lambda as lambda_, aws_logs as logs
from constructs import Construct

from safe_deploy import options
from safe_deploy._bundles import PACKAGE, bundle
from safe_deploy._cdk import logical_id, properties, resource_of, same, singleton, stack_of
from safe_deploy._inventory import Inventory, check_at_synth
from safe_deploy.budget.metric_math import literal
from safe_deploy.kit import has_kit

HANDLER = f"{PACKAGE}.wrapper.handler"

_MOST_LAYERS = 5


def can_wrap(function: lambda_.Function) -> bool:
    """Whether the function is Python, and can take our layer: an image takes none, and ours is not signed."""
    signed = resource_of(function, lambda_.CfnFunction).code_signing_config_arn
    return function.runtime.family == lambda_.RuntimeFamily.PYTHON and not signed


def wrap(function: lambda_.Function, slow_ms: float) -> None:
    """Add the layer, and point the handler at the wrapper."""
    resource = resource_of(function, lambda_.CfnFunction)
    if not has_kit(function):
        _add_layer(function, resource)
    function.add_environment("SAFE_DEPLOY_HANDLER", str(resource.handler))
    function.add_environment("SAFE_DEPLOY_SLOW_MS", literal(slow_ms))
    resource.handler = HANDLER
    check_at_synth(function, lambda inventory: _dropped_metrics(inventory, function))


def _add_layer(function: lambda_.Function, resource: lambda_.CfnFunction) -> None:
    stack = stack_of(function)
    if len(stack.resolve(resource.layers) or ()) >= _MOST_LAYERS:
        raise options.OptionError(
            "wrapper", True, f"{function.node.path} has no room for a sixth layer. Drop one, or pass wrapper=False."
        )
    function.add_layers(singleton(stack, "SafeDeployRuntime", _layer))


def _layer(scope: Construct, id: str) -> lambda_.LayerVersion:
    code = bundle(scope, ["__init__", "outcome", "sli", "wrapper"], folder="python")
    return lambda_.LayerVersion(scope, id, code=code, description="cdk-safe-deploy runtime")


def _dropped_metrics(inventory: Inventory, function: lambda_.Function) -> Iterator[str]:
    """The wrapper's metrics are log lines, so whatever stops those blinds the canary."""
    logging = stack_of(function).resolve(resource_of(function, lambda_.CfnFunction).logging_config) or {}
    group = logging.get("logGroup")
    groups = inventory.where(logs.CfnLogGroup, "log_group_class", "INFREQUENT_ACCESS", "DELIVERY")
    causes = {
        f"has the application log level {logging.get('applicationLogLevel')}. Use INFO": logging.get(
            "applicationLogLevel"
        )
        in ("WARN", "ERROR", "FATAL"),
        "logs to a group that extracts no metrics. Use the STANDARD class": any(
            same(each.stack, function.stack) and group == {"Ref": logical_id(each)} for each in groups
        ),
        "has a role that cannot write logs. Allow logs:CreateLogStream and logs:PutLogEvents": not _may_log(
            inventory, function.role
        ),
    }
    for cause, holds in causes.items():
        if holds:
            yield (
                f"The wrapper's metrics would be lost, and the canary blind: {function.node.path} {cause}, or pass "
                "wrapper=False."
            )


def _may_log(inventory: Inventory, role: iam.IRole | None) -> bool:
    """False only where the app defines the role and all its policies, and none of them allows logging."""
    if not isinstance(role, iam.Role):
        return True
    resource = resource_of(role, iam.CfnRole)
    allows_logging = re.compile(r"logs:(\*|Put)|'Action': '\*'").search
    own = properties(resource)
    if own.get("managedPolicyArns") or allows_logging(str(own)):
        return True
    policies = (
        str(properties(each))
        for each in inventory.in_stack(role.stack, iam.CfnPolicy, iam.CfnManagedPolicy, iam.CfnRolePolicy)
    )
    return any(logical_id(resource) in policy and allows_logging(policy) for policy in policies)
