"""Do limits and synthetic traffic do what they seem to?"""

from safe_deploy.review.checks._context import Context, Faults
from safe_deploy.review.findings import Fault
from safe_deploy.template import apis, functions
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
