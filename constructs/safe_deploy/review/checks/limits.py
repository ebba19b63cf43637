"""Do limits, probes, freezes and rollout notices do what they seem to?"""

from safe_deploy.review.checks._context import Context, Faults
from safe_deploy.review.findings import Fault
from safe_deploy.template import announcements, apis, functions
from safe_deploy.template.stack import Resource


def plan_is_enforced(context: Context, plan: Resource) -> Faults:
    """A usage plan binds only requests that must carry a key."""
    for stage in plan["ApiStages"]:
        api = context.graph.find(apis.REST, stage["ApiId"].symbol, plan)
        methods = context.graph.referrers("ApiGateway::Method", "RestApiId", api) if api else []
        if api and methods and not any(each["ApiKeyRequired"].flag() for each in methods):
            yield Fault(
                "usage-plan-unenforced",
                "warning",
                f"No method of {api.title} requires a key, so a caller escapes the plan by leaving it out.",
                "Set ApiKeyRequired on the methods.",
            )


def probes_stay_out_of_slos(context: Context, alias: Resource) -> Faults:
    """Calls to the alias are counted with the users' own."""
    release = (
        functions.releases(context.graph).get(alias) if functions.probers(context.graph, "during_rollout") else None
    )
    if release and release.probes_per_minute:
        for slo in context.slos_with(("FunctionName", release.function.name)):
            yield Fault(
                "probes-flatter-slo",
                "warning",
                f"{slo.resource.title} counts the rollout's probes as requests.",
                "Measure the API in front of the function instead.",
            )


def freeze_can_lift(context: Context, alias: Resource) -> Faults:
    """A freeze refuses a release when it cannot read the budget."""
    release = functions.releases(context.graph).get(alias)
    if release and announcements.freeze_is_stuck(release):
        yield Fault(
            "freeze-never-lifts",
            "error",
            "Its hook may not read the SLO's budget, so every release is refused.",
            "Allow the hook's role application-signals:BatchGetServiceLevelObjectiveBudgetReport.",
        )


def notices_arrive(context: Context, alias: Resource) -> Faults:
    """CodeDeploy publishes as its own role."""
    release = functions.releases(context.graph).get(alias)
    for topic, obstacle in announcements.stop_notices(release) if release else ():
        if obstacle:
            yield Fault(
                "rollout-notice-blocked",
                "error",
                f"{topic.title} will not hear of a rollback: {obstacle}.",
                "Allow that role to publish to the topic, and to use its key.",
            )
