"""Put the wrapper in front of a Python function's handler."""

from collections.abc import Iterator

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from safe_deploy import options
from safe_deploy._cdk import resource_of, singleton
from safe_deploy._inventory import check_at_synth
from safe_deploy.budget.metric_math import literal
from safe_deploy.release._bundles import PACKAGE, bundle

HANDLER = f"{PACKAGE}.wrapper.handler"

_MOST_LAYERS = 5


def can_wrap(function: lambda_.Function) -> bool:
    """Whether the function is Python in a zip. An image takes no layers."""
    return function.runtime.family == lambda_.RuntimeFamily.PYTHON


def wrap(function: lambda_.Function, slow_ms: float) -> None:
    """Add the layer, and point the handler at the wrapper."""
    resource = resource_of(function, lambda_.CfnFunction)
    stack = cdk.Stack.of(function)
    if len(stack.resolve(resource.layers) or ()) >= _MOST_LAYERS:
        raise options.OptionError(
            "wrapper", True, f"{function.node.path} has no room for a sixth layer. Drop one, or pass wrapper=False."
        )
    function.add_layers(singleton(stack, "SafeDeployRuntime", _layer))
    function.add_environment("SAFE_DEPLOY_HANDLER", str(resource.handler))
    function.add_environment("SAFE_DEPLOY_SLOW_MS", literal(slow_ms))
    resource.handler = HANDLER
    check_at_synth(function, lambda _: _dropped_metrics(function, resource))


def _layer(scope: Construct, id: str) -> lambda_.LayerVersion:
    code = bundle(scope, ["__init__", "batch", "outcome", "wrapper"], folder="python")
    return lambda_.LayerVersion(scope, id, code=code, description="cdk-safe-deploy runtime")


def _dropped_metrics(function: lambda_.Function, resource: lambda_.CfnFunction) -> Iterator[str]:
    level = (resource.stack.resolve(resource.logging_config) or {}).get("applicationLogLevel")
    if level in ("WARN", "ERROR", "FATAL"):
        yield (
            f"{function.node.path} has the application log level {level}, so Lambda would drop the wrapper's metrics "
            "and the canary would be blind. Use INFO, or pass wrapper=False."
        )
