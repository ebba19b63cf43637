"""Refuse the settings of a Fargate service with which it could not deploy or start."""

from collections.abc import Iterator, Sequence

from aws_cdk import aws_ec2 as ec2, aws_ecs as ecs, aws_elasticloadbalancingv2 as elb

from safe_deploy.infra.inventory import Inventory
from safe_deploy.model import options
from safe_deploy.model.rollout import Rollout
from safe_deploy.model.target_groups import LARGEST_CANARY

_LAST = 50_000  # the catch-all rule's priority, so that any rule added later comes before it
_LONGEST_CANARY_MINUTES = 1430  # ECS fails a stage at 24 hours, and the canary's stage also moves the traffic
_MEMORY = {
    256: (512, 1024, 2048),
    **{cpu: range(2 * cpu, min(8 * cpu, 30_720) + 1, 1024) for cpu in (512, 1024, 2048, 4096)},
    8192: range(16_384, 61_441, 4096),
    16_384: range(32_768, 122_881, 8192),
}


def canary(rollout: Rollout) -> Rollout:
    """`rollout`, if the alarms can judge it and ECS will wait for it."""
    if rollout.is_linear or rollout.percent > LARGEST_CANARY:
        raise options.OptionError("rollout", str(rollout), f"pass a Rollout.canary of up to {LARGEST_CANARY}%.")
    if rollout.minutes > _LONGEST_CANARY_MINUTES:
        raise options.OptionError(
            "rollout",
            str(rollout),
            f"ECS fails a stage that takes 24 hours. Make it last {_LONGEST_CANARY_MINUTES:,} minutes or less.",
        )
    return rollout


def memory_for(cpu: int, chosen: int | None) -> int:
    """`chosen`, or else the least that Fargate allows with `cpu`."""
    if cpu not in list(_MEMORY):
        raise options.OptionError("cpu", cpu, f"choose from {', '.join(map(str, _MEMORY))}.")
    allowed = list(_MEMORY[cpu])
    if chosen is not None and chosen not in allowed:
        raise options.OptionError("memory_mib", chosen, f"with this cpu, choose from {', '.join(map(str, allowed))}.")
    return chosen or allowed[0]


def network(vpc: ec2.IVpc | None, cluster: ecs.ICluster | None, subnets: ec2.SubnetSelection | None) -> ec2.IVpc:
    """The VPC that the tasks run in."""
    if cluster:
        options.refuse_together("cluster", "the cluster's is used.", vpc=vpc)
    found = cluster.vpc if cluster else vpc
    if found is None:
        raise options.OptionError("vpc", vpc, "pass a vpc, or your own cluster.")
    if subnets is None and not found.private_subnets:
        raise options.OptionError(
            "subnets",
            subnets,
            "the VPC has no private subnet with a way out, so tasks could not pull their image. "
            "Choose public ones, or isolated ones that have endpoints.",
        )
    return found


def rule_priority(
    listener: elb.ApplicationListener | None,
    certificate: object,
    public: bool,
    conditions: Sequence[elb.ListenerCondition] | None,
    priority: int | None,
) -> int:
    """The priority of the service's rule, if the options of its listener go together."""
    if listener:
        options.instance("listener", listener, elb.ApplicationListener, "pass a listener that this app defines.")
        options.refuse_together("listener", "set it on yours.", certificate=certificate, public=public or None)
        if not conditions or priority is None:
            raise options.OptionError("listener", listener, "pass the conditions and priority of its rule too.")
    elif not hasattr(certificate, "certificate_arn"):
        raise options.OptionError("certificate", certificate, "pass an ICertificate for HTTPS, or your own listener.")
    return _LAST if priority is None else options.whole("priority", priority, 1, _LAST)


def priority_taken(inventory: Inventory, listener: elb.ApplicationListener, priority: int) -> Iterator[str]:
    """No two rules of a listener may share one."""
    rules = inventory.where(elb.CfnListenerRule, "listener_arn", listener.listener_arn)
    if len(paths := [each.node.path for each in rules if each.priority == priority]) > 1:
        yield f"{' and '.join(paths)} have the same priority, {priority}. Give each its own."
