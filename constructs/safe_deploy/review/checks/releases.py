"""Would a bad version be rolled back, and a fix get through? Findings are on the alias that CodeDeploy moves."""

from collections.abc import Callable
from functools import wraps

from safe_deploy.review.checks._context import Check, Context, Faults, span
from safe_deploy.review.findings import Fault
from safe_deploy.template import functions
from safe_deploy.template.alarms import Alarm
from safe_deploy.template.functions import AliasRelease, releases
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

_MOST_ALARMS = 10
_UNDO_SECONDS = 300
_DELAY_SECONDS = 60

CHECKS: list[Check] = []


def _on_releases(check: Callable[[AliasRelease], Faults]) -> Callable[[AliasRelease], Faults]:
    @wraps(check)
    def on_alias(context: Context, alias: Resource) -> Faults:
        if release := releases(context.graph).get(alias):
            yield from check(release)

    CHECKS.append(on_alias)
    return check


def _metric_alarms(release: AliasRelease) -> list[Alarm]:
    if missing := [name for name, alarm in release.alarms.items() if alarm is None]:
        raise UnresolvedError(f"its rollback alarm {missing[0].strip('⟪⟫')} is not in the templates")
    return [alarm for alarm in release.alarms.values() if alarm and not alarm.is_composite]


def _reads_version(alarm: Alarm, release: AliasRelease) -> bool:
    return any(release.version in value for metric in alarm.metrics for _, value in metric.dimensions)


@_on_releases
def _gets_the_traffic(release: AliasRelease) -> Faults:
    if release.version == "$LATEST":
        yield Fault(
            "alias-on-latest",
            "error",
            "It points at $LATEST, so new code serves all traffic at once, and no deployment ever starts.",
            "Point it at a published version.",
        )
    for trigger in release.bypasses:
        # A permission alone may be left over from a caller that has moved.
        yield Fault(
            "trigger-bypasses-canary",
            "warning" if trigger.resource.type.endswith("::Permission") else "error",
            f"{trigger.resource.title} calls {release.function.title} around this alias, so it gets new code at once, "
            "with no canary.",
            "Point the trigger at this alias.",
        )


@_on_releases
def _can_roll_back(release: AliasRelease) -> Faults:
    group, gradual = release.group.title, release.shift.length > 0
    if not gradual:
        yield Fault(
            "no-canary",
            "warning",
            f"{group} moves all traffic at once, so alarms have no time to stop a bad version.",
            "Use a canary or linear deployment configuration.",
        )
    elif not release.alarms:
        yield Fault(
            "no-rollback-alarms",
            "error",
            f"{group} reads no alarm, so a bad version waits out the canary and then gets all traffic.",
            "List alarms on the new version's failures, and enable them.",
        )
    if release.alarms and not release.rolls_back:
        yield Fault(
            "no-automatic-rollback",
            "error",
            f"An alarm stops {group}, but does not return the traffic.",
            "Enable AutoRollbackConfiguration with DEPLOYMENT_STOP_ON_ALARM.",
        )
    if len(release.alarms) > _MOST_ALARMS:
        yield Fault(
            "too-many-rollback-alarms",
            "error",
            f"The deploy will fail: {group} lists {len(release.alarms)} alarms, and CodeDeploy takes {_MOST_ALARMS}.",
            "Merge some with metric math.",
        )
    for alarm in release.alarms.values():
        if alarm and alarm.is_composite:
            yield Fault(
                "composite-rollback-alarm",
                "warning",
                f"CodeDeploy is not documented to read a composite such as {alarm.resource.title}.",
                "List metric alarms.",
            )


@_on_releases
def _judges_the_new_version(release: AliasRelease) -> Faults:
    name, found = release.function.name, _metric_alarms(release)
    for alarm in found:
        title, own = (
            alarm.resource.title,
            [each for each in alarm.metrics if dict(each.dimensions).get("FunctionName") == name],
        )
        if not _reads_version(alarm, release):
            if any(each.name == "Errors" and "ExecutedVersion" not in dict(each.dimensions) for each in own):
                yield Fault(
                    "rollback-alarm-diluted",
                    "warning",
                    f"{title} counts every version's errors. The old version's traffic dilutes a bad canary, and a "
                    "failing old version blocks its own fix.",
                    "Add the ExecutedVersion dimension, beside FunctionName and Resource.",
                )
        elif release.version not in alarm.resource.name:
            yield Fault(
                "rollback-alarm-keeps-state",
                "warning",
                f"{title} keeps its state when it is pointed at a new version, so a fix can inherit ALARM and be "
                "stopped.",
                "Put the version's number in the alarm's name.",
            )
        if _reads_version(alarm, release) and alarm.missing == "breaching":
            yield Fault(
                "rollback-alarm-fires-at-start",
                "warning",
                f"{title} treats missing data as a breach, and a new version has none, so good releases will be "
                "stopped.",
                "Set TreatMissingData to notBreaching.",
            )
    others = {dict(metric.dimensions).get("FunctionName") for alarm in found for metric in alarm.metrics}
    if others and all(
        each
        and not each.startswith("arn:")
        and each != name
        and release.graph.find("Lambda::Function", each, release.alias)
        for each in others
    ):
        yield Fault(
            "no-rollback-alarms",
            "error",
            f"Its rollback alarms all watch other functions, so a bad version of {release.function.title} gets "
            "through.",
            "List alarms on this function's new version.",
        )


@_on_releases
def _sees_returned_failures(release: AliasRelease) -> Faults:
    kinds = {
        each.kind
        for each in functions.triggers(release.graph, release.function)
        if each.kind != "queue" or each.resource["FunctionResponseTypes"]
    }
    metrics = [metric for alarm in _metric_alarms(release) for metric in alarm.metrics]
    only_crashes = metrics and all(
        each.namespace == "AWS/Lambda" and each.name not in ("Url5xxCount", "FailedInvokeEventCount")
        for each in metrics
    )
    if only_crashes and kinds & {"rest", "http", "alb", "url", "queue"}:
        yield Fault(
            "returned-failures-unwatched",
            "warning",
            "Lambda's Errors stays 0 when a handler "
            f"{'fails its records' if 'queue' in kinds else 'returns HTTP 500'}, so such a version will not be rolled "
            "back.",
            "Add a rollback alarm on the API's 5xx, or on failures that the handler counts by version.",
        )


@_on_releases
def _is_in_time(release: AliasRelease) -> Faults:
    length, found = release.shift.length * 60, _metric_alarms(release)
    if not length or not found:
        return
    for alarm in found:
        if (alarm.datapoints - 1) * alarm.period >= length:
            yield Fault(
                "rollback-alarm-too-slow",
                "error",
                f"{alarm.resource.title} needs {alarm.datapoints} periods of {span(alarm.period)}, and the rollout is "
                f"over after {span(length)}.",
                "Use fewer or shorter periods, or a longer rollout. A MathExpression's period is 300 s unless it is "
                "set.",
            )
    quickest = min(alarm.datapoints * alarm.period for alarm in found) + _DELAY_SECONDS
    if quickest > _UNDO_SECONDS:
        yield Fault(
            "slow-to-undo",
            "warning",
            f"Its quickest rollback alarm needs {span(quickest)} for a full verdict, so a bad release may not be "
            "undone in five minutes.",
            "Use periods of 60 or 120 s. A MathExpression's period is 300 s unless it is set.",
        )
    timeout, window = functions.timeout(release.function), max(alarm.periods * alarm.period for alarm in found)
    if timeout >= length or timeout > window:
        yield Fault(
            "timeout-outlasts-canary",
            "error" if timeout >= length else "warning",
            f"A hung call is reported only after its timeout of {span(timeout)}, when "
            + (
                f"the rollout of {span(length)} is over."
                if timeout >= length
                else f"it has left the alarms' window of {span(window)}."
            ),
            "Shorten the timeout, or lengthen the rollout and the alarms' window.",
        )


@_on_releases
def _keeps_old_versions(release: AliasRelease) -> Faults:
    version = release.graph.find("Lambda::Version", release.version, release.alias)
    if version and not version.attribute("DeletionPolicy").text().startswith("Retain"):
        yield Fault(
            "slow-to-undo",
            "warning",
            "The old version is deleted after each release, so undoing one takes a whole new deploy.",
            f"Set DeletionPolicy to Retain on {version.title}.",
        )


def is_attached(context: Context, group: Resource) -> Faults:
    """A Lambda deployment group does nothing unless an alias's update policy names it."""
    graph = context.graph
    application = graph.find("CodeDeploy::Application", group["ApplicationName"].symbol, group)
    if application and application["ComputePlatform"].symbol == "Lambda" and group not in _attached(graph):
        yield Fault(
            "no-canary",
            "warning",
            "No alias has an update policy that names it, so a stack update moves all traffic at once.",
            "Give the alias a CodeDeployLambdaAliasUpdate policy.",
        )


@once_per_graph
def _attached(graph: Graph) -> dict[Resource, list[AliasRelease]]:
    return index(releases(graph).values(), lambda release: [release.group])
