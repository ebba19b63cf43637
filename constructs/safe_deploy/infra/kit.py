"""The runtime kit, as a layer."""

from collections.abc import Callable

from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.adapters import node_of, remembered, singleton, stack_of
from safe_deploy.infra.bundles import LAYER_DESCRIPTION, kit_layer
from safe_deploy.model import options

_TOO_OLD = ("python2.7", "python3.6", "python3.7", "python3.8", "python3.9", "python3.10")
_MARK = "SafeDeployKit"


def can_take_kit(runtime: lambda_.Runtime) -> bool:
    """Whether the runtime is Python 3.11 or later."""
    name = runtime.name
    return name.startswith("python") and name not in _TOO_OLD


def has_kit(function: lambda_.Function) -> bool:
    """Whether the function has the layer, which holds the wrapper too."""
    return node_of(function).try_find_child(_MARK) is not None


def add_kit(function: lambda_.Function) -> None:
    """Let a Python function import `safe_deploy_runtime`. A `safe_deploy.Function` can already."""
    options.instance("function", function, lambda_.Function, "pass an aws_lambda.Function that this app defines.")
    if has_kit(function):
        return
    if not can_take_kit(function.runtime):
        raise options.OptionError(
            "function",
            function,
            "the runtime kit needs Python 3.11 or later, in a zip. In an image, install this library.",
        )
    Construct(function, _MARK)
    function.add_layers(singleton(stack_of(function), _MARK, _layer))
    for action in _waiting_for_kit(function):
        action()


def once_it_has_kit(function: lambda_.Function, action: Callable[[], None]) -> None:
    """Run `action` now if the function has the kit, or else when it gets it."""
    if has_kit(function):
        action()
    else:
        _waiting_for_kit(function).append(action)


@remembered
def _waiting_for_kit(function: lambda_.Function) -> list[Callable[[], None]]:
    return []


def tell(grantee: object, about: Construct, variables: dict[str, str], *, with_kit: bool = False) -> None:
    """If `grantee` is a function or its alias, give it the variables by which the kit finds `about`."""
    function = grantee.lambda_ if isinstance(grantee, lambda_.Alias) else grantee
    if not isinstance(function, lambda_.Function):
        return
    if with_kit and can_take_kit(function.runtime):
        add_kit(function)
    for name, value in variables.items():
        mark = node_of(function).try_find_child(name)
        if isinstance(mark, _Told) and mark.about is not about:
            remedy = f"{function.node.path} knows another by that name already. Give them different ids."
            raise options.OptionError("id", about.node.id, remedy)
        if mark is None:
            _Told(function, name, about)
            function.add_environment(name, value)


class _Told(Construct):
    """Marks a function with what one of its variables describes."""

    def __init__(self, function: lambda_.Function, variable: str, about: Construct) -> None:
        super().__init__(function, variable)
        self.about = about


def _layer(scope: Construct, id: str) -> lambda_.LayerVersion:
    return lambda_.LayerVersion(scope, id, code=kit_layer(scope), description=f"{LAYER_DESCRIPTION} kit")
