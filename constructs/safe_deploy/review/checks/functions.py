"""Functions, their versions, their asynchronous calls and their hooks."""

import re

from safe_deploy.review.checks._context import Context, Faults, span
from safe_deploy.review.findings import Fault
from safe_deploy.template import assets, functions, references
from safe_deploy.template.functions import AliasRelease, find_function, releases, triggers
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.roles import role_allows
from safe_deploy.template.stack import Resource

_GATEWAY_SECONDS = {"rest": 29, "http": 30}
_REPORTS = "PutLifecycleEventHookExecutionStatus"


def has_a_canary(context: Context, function: Resource) -> Faults:
    """A function that serves requests or messages is released gradually."""
    graph = context.graph
    serving = [each for each in triggers(graph, function) if each.kind not in ("async", "other")]
    if serving and not any(
        alias in releases(graph) for alias in graph.referrers("Lambda::Alias", "FunctionName", function)
    ):
        yield Fault(
            "no-canary",
            "warning",
            f"Each deploy sends all of {(serving[0].source or serving[0].resource).title}'s traffic to the new code "
            "at once, and nothing rolls it back.",
            "Release it through an alias with a CodeDeploy deployment group and alarms.",
        )


def fits_the_gateway(context: Context, function: Resource) -> Faults:
    """The gateway's timeout is the outer one."""
    for trigger in triggers(context.graph, function):
        if trigger.kind in _GATEWAY_SECONDS:
            settings = trigger.resource["Integration"]["TimeoutInMillis"] or trigger.resource["TimeoutInMillis"]
            limit, timeout = settings.number(_GATEWAY_SECONDS[trigger.kind] * 1000) / 1000, functions.timeout(function)
            if timeout > limit:
                yield Fault(
                    "timeout-outlasts-gateway",
                    "warning",
                    f"The gateway gives up after {span(limit)}, while the function runs on for up to {span(timeout)} "
                    "and counts as a success.",
                    f"Set its timeout below {span(limit)}.",
                )


def _async_configs(graph: Graph, function: Resource) -> dict[str, Resource]:
    return {
        each["Qualifier"].symbol: each
        for each in graph.referrers("Lambda::EventInvokeConfig", "FunctionName", function)
    }


def keeps_async_failures(context: Context, function: Resource) -> Faults:
    """Lambda drops an event after its retries."""
    configs = _async_configs(context.graph, function)
    for trigger in triggers(context.graph, function):
        config = configs.get(trigger.qualifier or "$LATEST")
        if (
            trigger.kind == "async"
            and not function["DeadLetterConfig"]["TargetArn"]
            and not (config and config["DestinationConfig"]["OnFailure"])
        ):
            yield Fault(
                "async-failures-lost",
                "warning",
                "An asynchronous event that keeps failing will be dropped without a trace.",
                "Give the qualifier that is called an on-failure queue, with an alarm on it.",
            )


def async_settings_apply(context: Context, config: Resource) -> Faults:
    """Retry and destination settings hold for one qualifier."""
    graph = context.graph
    function = find_function(graph, config["FunctionName"].symbol, config)
    if function is None or config["Qualifier"].text() != "$LATEST":
        return
    called = {each.qualifier for each in triggers(graph, function) if each.kind == "async"}
    aliases = {each["Name"].symbol for each in graph.referrers("Lambda::Alias", "FunctionName", function)}
    for alias in sorted(aliases - set(_async_configs(graph, function))):
        if alias in called or not called:
            yield Fault(
                "async-settings-miss-alias",
                "error" if alias in called else "warning",
                f"These retries and destinations apply to $LATEST only, so calls to the alias {alias} get Lambda's "
                "defaults.",
                f"Set Qualifier to {alias}.",
            )


def unique_alias(context: Context, alias: Resource) -> Faults:
    """A function has one alias of each name."""
    function = find_function(context.graph, alias["FunctionName"].symbol, alias)
    twins = context.graph.referrers("Lambda::Alias", "FunctionName", function) if function else []
    twins = [each for each in twins if each["Name"].symbol == alias["Name"].symbol and not each.is_conditional]
    if alias in twins[1:]:
        yield Fault(
            "name-collides",
            "error",
            f"The deploy will fail: {twins[0].title} is an alias of the same function with the same name.",
            "Keep the existing alias and its logical id, and remove this one.",
        )


def version_is_renewed(context: Context, version: Resource) -> Faults:
    """CloudFormation publishes a version only when this resource is replaced."""
    graph = context.graph
    function = find_function(graph, version["FunctionName"].symbol, version)
    if function is None or not any(
        each.type == "AWS::Lambda::Alias" for each in references.users(graph).get(version, [])
    ):
        return
    properties = function.definition.get("Properties") or {}
    behind = [
        name
        for name in references.names_in(
            [properties.get(key) for key in ("Environment", "Layers", "MemorySize", "Timeout")], function.stack
        )
        if name in function.stack.section("Parameters")
    ]
    layers = [each for each in references.needs(graph)[function] if each.type == "AWS::Lambda::LayerVersion"]
    if not re.search(r"[0-9a-f]{8}$", version.id) and not version["CodeSha256"] and not version["Description"]:
        stale, fix = "the code", "Put a hash of the code in its logical id, or set CodeSha256."
    elif behind:
        stale, fix = f"the parameter {behind[0]}", "Change the function too when it changes, as release_id does."
    elif (
        layers
        and not functions.variable(function, "SAFE_DEPLOY_RELEASE")
        and "version-hash:" not in function["Description"].symbol
        and not function.stack.hashes_layers
    ):
        stale, fix = (
            f"the content of {layers[0].title}",
            "Turn on @aws-cdk/aws-lambda:recognizeLayerVersion, or in SAM AutoPublishAliasAllProperties.",
        )
    else:
        return
    yield Fault(
        "version-not-renewed",
        "warning",
        f"A change to {stale} may publish no new version, and the old one then keeps serving.",
        fix,
    )


def hook_reports(context: Context, function: Resource) -> Faults:
    """CodeDeploy waits an hour for a hook that does not report."""
    if function not in _hooks(context.graph):
        return
    hangs = "every deploy will hang for an hour and then fail"
    inline = function["Code"]["ZipFile"].symbol
    if inline and _REPORTS.lower() not in inline.replace("_", "").lower() and not function["Layers"]:
        yield Fault(
            "hook-may-hang",
            "error",
            f"This hook never reports to CodeDeploy, so {hangs}.",
            f"Call {_REPORTS}, whatever happens.",
        )
    elif (
        (source := assets.handler_source(function))
        and not re.search(r"\b(try|catch|rescue)\b", source)
        and _REPORTS.lower() in source.replace("_", "").lower()
    ):
        yield Fault(
            "hook-may-hang",
            "warning",
            "If this hook raises it reports nothing, and the deploy hangs for an hour.",
            "Catch every error, and report Failed.",
        )
    if functions.timeout(function) <= 3:
        yield Fault(
            "hook-may-hang",
            "warning",
            "If this hook outlasts its 3 s timeout it reports nothing, and the deploy hangs for an hour.",
            "Give it a timeout that covers a cold start of what it calls.",
        )
    if not role_allows(context.graph, function["Role"].symbol, f"codedeploy:{_REPORTS}", function):
        yield Fault(
            "hook-may-hang",
            "error",
            f"This hook's role may not report to CodeDeploy, so {hangs}.",
            f"Allow codedeploy:{_REPORTS}.",
        )


def no_bytecode(context: Context, function: Resource) -> Faults:
    """The same source should make the same version."""
    is_released = any(
        alias in releases(context.graph) for alias in context.graph.referrers("Lambda::Alias", "FunctionName", function)
    )
    folder = assets.code_folder(function) if is_released else None
    if folder and folder.name.startswith("asset.") and next(folder.rglob("__pycache__"), None):
        yield Fault(
            "bytecode-in-asset",
            "warning",
            "Its code holds __pycache__, so running it locally causes a needless release.",
            "Exclude __pycache__ from the asset.",
        )


@once_per_graph
def _hooks(graph: Graph) -> dict[Resource | None, list[AliasRelease]]:
    return index(releases(graph).values(), lambda release: [release.hook("Before"), release.hook("After")])
