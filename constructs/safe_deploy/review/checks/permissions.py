"""May each sender use its target?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.review.findings import unchecked
from safe_deploy.template import permissions
from safe_deploy.template.stack import Resource

_RULES = {
    "trigger": rules.TRIGGER_NOT_PERMITTED,
    "source": rules.SOURCE_NOT_READABLE,
    "destination": rules.DESTINATION_NOT_PERMITTED,
    "release": rules.RELEASE_NOT_PERMITTED,
    "trust": rules.ROLE_NOT_ASSUMABLE,
    "runtime": rules.RUNTIME_NOT_PERMITTED,
    "probe": rules.PROBE_CANNOT_RUN,
}


@check(*permissions.NEEDS)
def may_use_its_targets(context: Context, resource: Resource) -> Faults:
    """What the templates do not settle is one note for the resource."""
    refusals, doubts = permissions.verdict(context.graph, resource)
    for kind, outcome, reason in refusals:
        if kind != "explained":
            yield _RULES[kind].fault(f"{outcome}: {reason}.")
    if doubts:
        yield unchecked(doubts[0])
