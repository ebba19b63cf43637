"""A container behind a load balancer, with ECS's own canary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import aws_cdk as cdk
from aws_cdk import (
    aws_certificatemanager as acm,
    aws_cloudwatch as cloudwatch,
    aws_ec2 as ec2,
    aws_ecs as ecs,
    aws_elasticloadbalancingv2 as elb,
    aws_iam as iam,
    aws_logs as logs,
)
from constructs import Construct

from safe_deploy.infra.adapters import acknowledge, declare_traffic, resource_of, seconds
from safe_deploy.infra.inventory import check_at_synth
from safe_deploy.infra.oncall.alarms import OnCall, metric_alarm
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.oncall.sli import Sli
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.parts.fargate import _balancer, _checks, _notices
from safe_deploy.infra.parts.fargate._rule import GuardedRule
from safe_deploy.infra.parts.fargate._service import CanaryService, attach
from safe_deploy.infra.release._emergency import is_emergency
from safe_deploy.model import objective as objectives, options, sources
from safe_deploy.model.objective import Objective
from safe_deploy.model.rollout import Rollout
from safe_deploy.model.target_groups import GroupJudge
from safe_deploy_runtime.health import LIVE

_IDLE_SECONDS = 60  # for which a balancer waits for an answer


class Fargate(Construct):
    """A Fargate service behind HTTPS, with a canary that rolls back, and availability and latency SLOs.

    Args:
        image: It must answer /livez and /readyz on `port`, as the kit's middleware does.
        vpc: For a new cluster. Or pass `cluster`.
        certificate: For a new load balancer. Or pass `listener`.
        public: Whether a new balancer faces the internet. By default only the VPC can reach it.
        listener: Your own, with the `conditions` and `priority` of this service's rule on it.
        subnets: Where tasks run, from which they must reach the image and the logs. By default the private ones.
        tasks: How many run. A release runs as many again.
        liveness_command: The container's health check. By default curl, wget or python3 gets /livez.
        rollout: A canary of up to 20% and 1,430 minutes. By default 10% for 10 minutes.
        latency: A request slower than this is slow. By default 1 second. The others are those of `Slo`.
    """

    service: ecs.FargateService
    container: ecs.ContainerDefinition
    listener: elb.ApplicationListener
    alarms: list[cloudwatch.CfnAlarm]
    """The alarms that judge a canary. Add your own with `service.enable_deployment_alarms`."""
    availability_slo: Slo
    latency_slo: Slo

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        image: ecs.ContainerImage,
        pager: Pager,
        owner: str,
        runbook: str,
        objective: float = objectives.DEFAULT_PERCENT,
        period_days: int = objectives.DEFAULT_PERIOD_DAYS,
        expected_rpm: float | None = None,
        vpc: ec2.IVpc | None = None,
        cluster: ecs.ICluster | None = None,
        certificate: acm.ICertificate | None = None,
        public: bool = False,
        listener: elb.ApplicationListener | None = None,
        conditions: Sequence[elb.ListenerCondition] | None = None,
        priority: int | None = None,
        subnets: ec2.SubnetSelection | None = None,
        port: int = 8080,
        cpu: int = 256,
        memory_mib: int | None = None,
        tasks: int = 2,
        environment: Mapping[str, str] | None = None,
        liveness_command: Sequence[str] | None = None,
        rollout: Rollout | None = None,
        latency: cdk.Duration | None = None,
        latency_objective: float = objectives.DEFAULT_LATENCY_PERCENT,
    ) -> None:
        OnCall(pager, owner, runbook)
        availability = Objective.checked(objective, period_days)
        speed = Objective.checked(latency_objective, period_days, "latency_objective")
        expected_rpm = objectives.checked_rpm(expected_rpm)
        latency = cdk.Duration.seconds(1) if latency is None else latency
        slow_seconds = seconds("latency", latency, 0.001, _IDLE_SECONDS)
        rollout = _checks.canary(Rollout.for_timeout(_IDLE_SECONDS, rollout))
        options.whole("port", port, 1, 65_535)
        options.whole("tasks", tasks, 1, 5000)
        memory_mib = _checks.memory_for(cpu, memory_mib)
        if not hasattr(image, "bind"):
            raise options.OptionError("image", image, "pass an aws_ecs.ContainerImage.")
        network = _checks.network(vpc, cluster, subnets)
        priority = _checks.rule_priority(listener, certificate, options.flag("public", public), conditions, priority)
        super().__init__(scope, id)

        self.listener = listener or _balancer.new_listener(
            self, network, certificate.certificate_arn if certificate else "", public
        )
        groups = [_balancer.target_group(self, name, network, port) for name in ("Blue", "Green")]
        rule = GuardedRule(self, self.listener, groups, conditions, priority)
        check_at_synth(self, lambda inventory: _checks.priority_taken(inventory, self.listener, priority))
        emergency = is_emergency(self)
        balancer = self.listener.load_balancer
        balancer_name = dict(balancer.metrics.target_response_time().dimensions or {})["LoadBalancer"]
        arrivals = sources.group_requests(balancer_name, [group.target_group_full_name for group in groups])
        sli = replace(Sli.load_balancer(balancer), arrivals=arrivals)  # another service's traffic must not hide silence
        self.alarms = []
        description = "Rolls the release back: the canary does worse than the rest."
        for group, other in (groups, groups[::-1]):
            judge = GroupJudge(balancer_name, group.target_group_full_name, other.target_group_full_name, rollout)
            rules = judge.rules(availability, speed, slow_seconds)
            self.alarms += [metric_alarm(self, group.node.id + name, each, description) for name, each in rules.items()]
        self.service = CanaryService(
            self,
            "Service",
            cluster=cluster
            or ecs.Cluster(self, "Cluster", vpc=network, container_insights_v2=ecs.ContainerInsights.ENABLED),
            task_definition=self._task(image, port, cpu, memory_mib, environment, liveness_command),
            desired_count=tasks,
            vpc_subnets=subnets,
            assign_public_ip=subnets is not None and subnets.subnet_type == ec2.SubnetType.PUBLIC,
            min_healthy_percent=100,
            health_check_grace_period=cdk.Duration.minutes(2),
            circuit_breaker=ecs.DeploymentCircuitBreaker(enable=True, rollback=True),
            rollout=None if emergency else rollout,
            alarm_names=[alarm.ref for alarm in self.alarms],
        )
        attach(self, self.service, groups, rule.ref)
        rule.watch(resource_of(self.service, ecs.CfnService))
        declare_traffic(resource_of(self.service, ecs.CfnService), expected_rpm)
        _notices.notify(self, pager, self.service.service_arn, self.alarms, emergency)

        shared: dict[str, Any] = {"pager": pager, "owner": owner, "runbook": runbook, "period_days": period_days}
        self.availability_slo = Slo(
            self, "Availability", sli=sli, objective=objective, expected_rpm=expected_rpm, **shared
        )
        slow = Sli.load_balancer(balancer, slower_than=latency)
        self.latency_slo = Slo(self, "Latency", sli=slow, objective=latency_objective, expected_rpm=0, **shared)

    def _task(
        self,
        image: ecs.ContainerImage,
        port: int,
        cpu: int,
        memory_mib: int,
        environment: Mapping[str, str] | None,
        liveness_command: Sequence[str] | None,
    ) -> ecs.FargateTaskDefinition:
        task = ecs.FargateTaskDefinition(self, "Task", cpu=cpu, memory_limit_mib=memory_mib)
        url = f"http://127.0.0.1:{port}{LIVE}"
        by_python = f"python3 -c \"import urllib.request as r; r.urlopen('{url}')\""
        command = liveness_command or ["CMD-SHELL", f"curl -fs {url} || wget -qO- {url} || {by_python} || exit 1"]
        log_group = logs.LogGroup(self, "Logs", retention=logs.RetentionDays.THREE_MONTHS)
        self.container = task.add_container(
            "App",
            image=image,
            environment=environment,
            port_mappings=[ecs.PortMapping(container_port=port)],
            logging=ecs.LogDrivers.aws_logs(stream_prefix="app", log_group=log_group),
            health_check=ecs.HealthCheck(
                command=options.items("liveness_command", command), start_period=cdk.Duration.minutes(2)
            ),
        )
        if policy := task.obtain_execution_role().node.try_find_child("DefaultPolicy"):
            reason = "Pulling an image takes ecr:GetAuthorizationToken, which has no resource."
            acknowledge(resource_of(policy, iam.CfnPolicy), {"AwsSolutions-IAM5[Resource::*]": reason})
        return task
