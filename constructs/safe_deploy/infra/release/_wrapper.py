"""Put the wrapper in front of a Python function's handler."""

import re
from collections.abc import Iterator
from typing import Any

from aws_cdk import aws_iam as iam, aws_lambda as lambda_, aws_logs as logs
from constructs import Construct

from safe_deploy.infra.adapters import logical_id, properties, references, resource_of, same, singleton, stack_of
from safe_deploy.infra.bundles import LAYER_DESCRIPTION, PACKAGE, bundle
from safe_deploy.infra.final import Written, check_as_written
from safe_deploy.infra.inventory import Inventory, check_at_synth
from safe_deploy.infra.kit import has_kit
from safe_deploy.model import options
from safe_deploy.model.metric_math import literal

HANDLER = f"{PACKAGE}.wrapper.handler"

_MOST_LAYERS = 5
_EXEC_WRAPPER = "AWS_LAMBDA_EXEC_WRAPPER"
# These start Lambda's own runtime client on the handler. Others, such as Lambda Web Adapter, run the handler as a file.
_SAFE_EXEC_WRAPPERS = ("/opt/otel-instrument", "/opt/aws-fis/bootstrap")
_PYTHON = re.compile(r"python3\.(9|[1-9]\d)")
_FUNCTION_IN_A_MODULE = re.compile(r"[\w-]+([./][\w-]+)*\.(?!(sh|py)$)[^\W\d]\w*")


def should_wrap(function: lambda_.Function, chosen: bool | None) -> bool:
    """Whether to wrap it: as `chosen`, or else if that is known to be safe."""
    if chosen is not None and not options.flag("wrapper", chosen):
        return False
    resolved = properties(resource_of(function, lambda_.CfnFunction))
    settings = {name[0].upper() + name[1:]: value for name, value in resolved.items()}
    variables = resolved.get("environment", {}).get("variables", {})
    obstacle = _obstacle(settings, variables, settings.get("Handler"), is_vouched_for=bool(chosen))
    if obstacle and chosen:
        raise options.OptionError("wrapper", chosen, f"the function {obstacle}. Leave the option out.")
    return not obstacle


def _obstacle(settings: dict[str, Any], variables: dict[str, Any], handler: object, is_vouched_for: bool) -> str | None:
    """Why the wrapper might break the function. The user can vouch for an exec wrapper that is not known here."""
    if not _PYTHON.fullmatch(str(settings.get("Runtime"))):
        return "is not Python 3.9 or later, in a zip"
    if "CodeSigningConfigArn" in settings:
        return "takes only signed layers"
    if "DurableConfig" in settings:
        return "is a durable function, so the import check would start an execution"
    if not (isinstance(handler, str) and _FUNCTION_IN_A_MODULE.fullmatch(handler)):
        return f"has the handler {handler!r}, which does not name a function in a module"
    if variables.get(_EXEC_WRAPPER, "") not in ("", *_SAFE_EXEC_WRAPPERS) and not is_vouched_for:
        return f"starts through {_EXEC_WRAPPER}={variables[_EXEC_WRAPPER]!r}, which may not run a Python handler"
    return None


def wrap(function: lambda_.Function, slow_ms: float, is_vouched_for: bool) -> None:
    """Add the layer, and point the handler at the wrapper."""
    resource = resource_of(function, lambda_.CfnFunction)
    if not has_kit(function):
        _add_layer(function, resource)
    function.add_environment("SAFE_DEPLOY_HANDLER", str(resource.handler))
    function.add_environment("SAFE_DEPLOY_SLOW_MS", literal(slow_ms))
    resource.handler = HANDLER
    check_at_synth(function, lambda inventory: _dropped_metrics(inventory, function))
    check_as_written(resource, "wrapper-undone", lambda written: _undone(written, is_vouched_for))


def _undone(function: Written, is_vouched_for: bool) -> Iterator[str]:
    """Changes after the release that take the wrapper away, or that make it unsafe."""
    settings = function.properties
    variables = settings.get("Environment", {}).get("Variables", {})
    layers = (function.template["Resources"].get(id, {}) for id in references(settings.get("Layers")))
    # Another vendor's wrapper may stand in front of ours, and keep our handler's name in a variable.
    if HANDLER not in (settings.get("Handler"), *variables.values()):
        problem = f"has its handler set to {settings.get('Handler')!r}, which takes the wrapper away"
    elif not {"SAFE_DEPLOY_HANDLER", "SAFE_DEPLOY_SLOW_MS"} <= set(variables):
        problem = "has lost the wrapper's environment variables, and could not start"
    elif not any(str(each.get("Properties", {}).get("Description")).startswith(LAYER_DESCRIPTION) for each in layers):
        problem = "has lost the wrapper's layer, and could not start"
    elif len(settings["Layers"]) > _MOST_LAYERS:
        problem = f"has over {_MOST_LAYERS} layers, with the wrapper's"
    else:
        problem = _obstacle(settings, variables, variables["SAFE_DEPLOY_HANDLER"], is_vouched_for) or ""
    if problem:
        yield (
            f"The function {problem}. Pass such settings to its constructor, or set them on its default_child before "
            "the release, and not by an override. Or pass wrapper=False."
        )


def _add_layer(function: lambda_.Function, resource: lambda_.CfnFunction) -> None:
    stack = stack_of(function)
    if len(stack.resolve(resource.layers) or ()) >= _MOST_LAYERS:
        remedy = "it has no room for the wrapper as a sixth layer. Drop one, or pass wrapper=False."
        raise options.OptionError("function", function, remedy)
    function.add_layers(singleton(stack, "SafeDeployRuntime", _layer))


def _layer(scope: Construct, id: str) -> lambda_.LayerVersion:
    code = bundle(scope, ["__init__", "outcome", "sli", "wrapper"], folder="python")
    return lambda_.LayerVersion(scope, id, code=code, description=LAYER_DESCRIPTION)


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
