"""The ECS service of a `Fargate`, whose methods work together with its canary."""

from collections.abc import Sequence
from typing import Any

import aws_cdk as cdk
import jsii
from aws_cdk import aws_ecs as ecs, aws_elasticloadbalancingv2 as elb, aws_iam as iam
from constructs import Construct, IConstruct

from safe_deploy.infra.base.adapters import acknowledge, resource_of
from safe_deploy.model import options
from safe_deploy.model.rollout import Rollout

_BAKE_MINUTES = 10
_TRAFFIC_POLICY = "AmazonECSInfrastructureRolePolicyForLoadBalancers"


class CanaryService(ecs.FargateService):
    """With `rollout` None, as in an emergency or in development, traffic moves at once and nothing can stop it."""

    def __init__(
        self, scope: Construct, id: str, *, rollout: Rollout | None, alarm_names: Sequence[str], **props: Any
    ) -> None:
        self._at_once, self._tasks = rollout is None, props["desired_count"]
        self._alarm_names: list[str] = []
        super().__init__(scope, id, **_strategy(rollout), **props)
        self._list_alarms(alarm_names)

    def enable_deployment_alarms(
        self, alarm_names: Sequence[str], *, behavior: ecs.AlarmBehavior | None = None
    ) -> None:
        """Add alarms that roll a release back. The CDK's own method drops all but the first call's."""
        if not options.items("alarm_names", alarm_names) or not all(isinstance(each, str) for each in alarm_names):
            raise options.OptionError("alarm_names", alarm_names, "pass one name or more, such as [alarm.alarm_name].")
        if behavior not in (None, ecs.AlarmBehavior.ROLLBACK_ON_ALARM):
            raise options.OptionError(
                "behavior", behavior, "a service's alarms share one, and the canary's must roll back. Leave it out."
            )
        self._list_alarms(alarm_names)

    def _list_alarms(self, alarm_names: Sequence[str]) -> None:
        self._alarm_names = list(dict.fromkeys([*self._alarm_names, *alarm_names]))
        # With no rollout they are listed as disabled, because ECS keeps alarms that an update leaves out.
        alarms = {"AlarmNames": self._alarm_names, "Enable": not self._at_once, "Rollback": not self._at_once}
        resource_of(self, ecs.CfnService).add_property_override("DeploymentConfiguration.Alarms", alarms)

    def add_lifecycle_hook(self, target: ecs.IDeploymentLifecycleHookTarget) -> None:
        """Add a hook to each release, except one with no rollout."""
        if self._at_once:
            resource_of(self, ecs.CfnService).add_property_override("DeploymentConfiguration.LifecycleHooks", [])
        else:
            super().add_lifecycle_hook(target)

    def auto_scale_task_count(
        self, *, max_capacity: int | float, min_capacity: int | float | None = None
    ) -> ecs.ScalableTaskCount:
        """Scale from `min_capacity`, by default `tasks`. The template drops its count, which a deploy would restore."""
        if min_capacity is None:
            min_capacity = self._tasks if options.is_token(max_capacity) else min(self._tasks, max_capacity)
        resource_of(self, ecs.CfnService).desired_count = None
        return super().auto_scale_task_count(max_capacity=max_capacity, min_capacity=min_capacity)


def attach(
    scope: Construct, service: CanaryService, groups: Sequence[elb.ApplicationTargetGroup], rule_arn: str
) -> None:
    """Put `service` behind the first of `groups`, and let ECS move the rule's traffic between the two."""
    role = iam.Role(
        scope,
        "TrafficRole",
        assumed_by=iam.ServicePrincipal("ecs.amazonaws.com"),
        managed_policies=[iam.ManagedPolicy.from_aws_managed_policy_name(_TRAFFIC_POLICY)],
    )
    finding = f"AwsSolutions-IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/{_TRAFFIC_POLICY}]"
    acknowledge(resource_of(role, iam.CfnRole), {finding: "ECS moves the traffic with the policy that AWS prescribes."})
    alternate = ecs.AlternateTargetConfig(
        alternate_target_group_arn=groups[1].target_group_arn, production_listener_rule=rule_arn, role_arn=role.role_arn
    )
    groups[0].add_target(service.load_balancer_target(container_name="App", alternate_target=_Alternate(alternate)))


@jsii.implements(ecs.IAlternateTarget)
class _Alternate:
    """The CDK's `AlternateTarget` takes only the CDK's own kind of rule."""

    def __init__(self, config: ecs.AlternateTargetConfig) -> None:
        self._config = config

    def bind(self, scope: IConstruct) -> ecs.AlternateTargetConfig:
        return self._config


def _strategy(rollout: Rollout | None) -> dict[str, Any]:
    if rollout is None:
        return {"deployment_strategy": ecs.DeploymentStrategy.BLUE_GREEN, "bake_time": cdk.Duration.minutes(0)}
    return {
        "deployment_strategy": ecs.DeploymentStrategy.CANARY,
        "canary_configuration": ecs.TrafficShiftConfig(
            step_percent=rollout.percent, step_bake_time=cdk.Duration.minutes(rollout.minutes)
        ),
        "bake_time": cdk.Duration.minutes(_BAKE_MINUTES),
    }
