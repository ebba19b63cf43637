"""Is the version that a `CanaryRelease` publishes still what it planned for? Findings are on its alias."""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.template import ours
from safe_deploy.template.graph import Graph, once_per_graph
from safe_deploy.template.stack import Resource, Stack


@check("Lambda::Alias", at_synth=True)
def timeout_is_as_planned(context: Context, alias: Resource) -> Faults:
    """The rollout, the alarms' windows and a queue's visibility were all worked out from the timeout."""
    if release := ours.own_releases(context.graph).get(alias):
        planned, timeout = ours.mark(alias, "Timeout").number(), release.function["Timeout"].symbol or "3"
        if not (timeout.isdecimal() and int(timeout) <= planned):
            yield rules.TIMEOUT_CHANGED.fault(
                f"The timeout of {release.function.title} became {timeout} s after its release was planned for "
                f"{planned:g} s, so hung calls would be missed and messages worked on twice."
            )


@check("Lambda::Alias", at_synth=True)
def version_is_not_provisioned(context: Context, alias: Resource) -> Faults:
    """On the alias, provisioned concurrency follows the traffic."""
    version = _version(context.graph, alias)
    if version and version["ProvisionedConcurrencyConfig"]:
        yield rules.PROVISIONED_VERSION.fault(
            f"{version.title} has provisioned concurrency, which would go on being billed after each release."
        )


@check("Lambda::Alias", at_synth=True)
def version_is_not_exported(context: Context, alias: Resource) -> Faults:
    """The version's stand-in shows in whatever is made from it, such as a rollback alarm's name."""
    if version := _version(context.graph, alias):
        for stack, output, value in _exports(context.graph):
            if version.name in value:
                yield rules.VERSION_EXPORTED.fault(
                    f"{stack.path or stack.name} exports {output}, which changes with each release. CloudFormation "
                    "cannot change an export that is in use, so every release would fail."
                )


def _version(graph: Graph, alias: Resource) -> Resource | None:
    release = ours.own_releases(graph).get(alias)
    return graph.find("Lambda::Version", release.version, alias) if release else None


@once_per_graph
def _exports(graph: Graph) -> list[tuple[Stack, str, str]]:
    """Each exported output's stack, name and value."""
    return [
        (stack, name, str(stack.output(name)))
        for stack in graph.stacks
        for name, output in stack.section("Outputs").items()
        if isinstance(output, dict) and "Export" in output
    ]
