"""Do limits, probes, freezes and rollout notices do what they seem to?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.template import announcements, apis, functions
from safe_deploy.template.stack import Resource


@check("ApiGateway::UsagePlan")
def plan_is_enforced(context: Context, plan: Resource) -> Faults:
    """A usage plan binds only requests that must carry a key."""
    for stage in plan["ApiStages"]:
        api = context.graph.find(apis.REST, stage["ApiId"].symbol, plan)
        methods = context.graph.referrers("ApiGateway::Method", "RestApiId", api) if api else []
        if api and methods and not any(each["ApiKeyRequired"].flag() for each in methods):
            yield rules.USAGE_PLAN_UNENFORCED.fault(
                f"No method of {api.title} requires a key, so a caller escapes the plan by leaving it out."
            )


@check("Lambda::Alias")
def probes_stay_out_of_slos(context: Context, alias: Resource) -> Faults:
    """Calls to the alias are counted with the users' own."""
    release = (
        functions.releases(context.graph).get(alias) if functions.probers(context.graph, "during_rollout") else None
    )
    if release and release.probes_per_minute:
        for slo in context.slos_with(("FunctionName", release.function.name)):
            yield rules.PROBES_FLATTER_SLO.fault(f"{slo.resource.title} counts the rollout's probes as requests.")


@check("Lambda::Alias")
def freeze_can_lift(context: Context, alias: Resource) -> Faults:
    """A freeze refuses a release when it cannot read the budget."""
    release = functions.releases(context.graph).get(alias)
    if release and announcements.freeze_is_stuck(release):
        yield rules.FREEZE_NEVER_LIFTS.fault("Its hook may not read the SLO's budget, so every release is refused.")


@check("Lambda::Alias")
def notices_arrive(context: Context, alias: Resource) -> Faults:
    """CodeDeploy publishes as its own role."""
    release = functions.releases(context.graph).get(alias)
    for topic, obstacle in announcements.stop_notices(release) if release else ():
        if obstacle:
            yield rules.ROLLOUT_NOTICE_BLOCKED.fault(f"{topic.title} will not hear of a rollback: {obstacle}.")
