"""The version that a release publishes, and the alias that it moves."""

import json
from pathlib import Path

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambda_, aws_s3_assets as s3_assets

from safe_deploy import options
from safe_deploy._cdk import before_synth, logical_id, node_of, properties, resource_of, same, stack_of, stage_of, warn
from safe_deploy._inventory import find_early
from safe_deploy._names import digest
from safe_deploy.budget.sources import ALIAS


def publish(function: lambda_.Function, release_id: str | None) -> lambda_.Version:
    """The current version, retained, and renewed whenever the code, settings, layers or `release_id` change."""
    version = function.current_version
    version.apply_removal_policy(cdk.RemovalPolicy.RETAIN)
    resource = resource_of(function, lambda_.CfnFunction)

    def stamp() -> None:
        # CDK's id for the version misses layers without a feature flag, and can change while the function does not,
        # which Lambda refuses. Writing all that counts into the environment makes the two change together.
        inputs = [logical_id(resource_of(version, lambda_.CfnVersion)), _layers(function), release_id]
        function.add_environment("SAFE_DEPLOY_RELEASE", digest(json.dumps(inputs, sort_keys=True), 16))

    before_synth(resource, stamp)
    _warn_of_caches(function)
    return version


def _layers(function: lambda_.Function) -> list[object]:
    """The properties of each layer that the app defines. The ARN of any other is in CDK's id already."""
    stack = stack_of(function)
    arns = stack.resolve(resource_of(function, lambda_.CfnFunction).layers) or ()
    ids = [arn["Ref"] for arn in arns if isinstance(arn, dict) and "Ref" in arn]
    return [properties(layer) for id in ids for layer in find_early(lambda_.CfnLayerVersion, id, stack)]


def _warn_of_caches(function: lambda_.Function) -> None:
    asset, stage = node_of(function).try_find_child("Code"), stage_of(stack_of(function))
    if isinstance(asset, s3_assets.Asset) and next(Path(stage.outdir, asset.asset_path).rglob("__pycache__"), None):
        warn(
            function,
            "bytecode-in-asset",
            "The code holds __pycache__, so running it locally makes a needless release. "
            'Pass exclude=["__pycache__"] to Code.from_asset, or give safe_deploy.Function the folder.',
        )


def live_alias(function: lambda_.Function, given: lambda_.Alias | None) -> lambda_.Alias:
    """The function's `live` alias, on its current version. An existing one is adopted, under its logical id."""
    alias = given or _find_alias(function)
    if alias is None:
        return function.add_alias(ALIAS)  # under the function, so that renaming the release leaves it in place
    if not _is_live_alias(alias, function):
        raise options.OptionError(
            "alias", alias, f'pass an aws_lambda.Alias of {function.node.path} that is named "{ALIAS}".'
        )
    resource = resource_of(alias, lambda_.CfnAlias)
    if resource.routing_config or resource.cfn_options.update_policy:
        raise options.OptionError(
            "alias", alias, "it has weights or a deployment group of its own. Remove them, and keep the alias itself."
        )
    resource.function_version = function.current_version.version
    return alias


def _is_live_alias(construct: object, function: lambda_.Function) -> bool:
    return isinstance(construct, lambda_.Alias) and construct.alias_name == ALIAS and same(construct.lambda_, function)


def _find_alias(function: lambda_.Function) -> lambda_.Alias | None:
    # Only where aliases are usually put, to keep synth quick. The check at synth names one that is elsewhere.
    version = node_of(function).try_find_child("CurrentVersion")
    if version is None and node_of(function).try_find_child("$LATEST") is None:
        return None
    for scope in [*function.node.scopes, *filter(None, [version])]:
        for child in scope.node.children:
            if isinstance(child, lambda_.Alias) and _is_live_alias(child, function):
                return child
    return None
