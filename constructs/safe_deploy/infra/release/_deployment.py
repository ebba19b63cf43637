"""The CodeDeploy resources that move an alias."""

import aws_cdk as cdk
from aws_cdk import aws_codedeploy as codedeploy, aws_iam as iam, aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.adapters import acknowledge, resource_of, singleton, stack_of
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.release._hooks import any_version_finding
from safe_deploy.model.rollout import Rollout


class Deployment:
    """A deployment group for `function`. With `rollout` None, traffic moves at once and no alarm is read."""

    def __init__(self, scope: Construct, function: lambda_.Function, rollout: Rollout | None) -> None:
        self._scope, self._watched = scope, rollout is not None
        self._role = _role(scope, function)
        application = codedeploy.CfnApplication(scope, "Application", compute_platform="Lambda")
        self.group = codedeploy.CfnDeploymentGroup(
            scope,
            "Group",
            application_name=application.ref,
            service_role_arn=self._role.role_arn,
            deployment_config_name=_config_name(scope, rollout) if rollout else "CodeDeployDefault.LambdaAllAtOnce",
            deployment_style=codedeploy.CfnDeploymentGroup.DeploymentStyleProperty(
                deployment_type="BLUE_GREEN", deployment_option="WITH_TRAFFIC_CONTROL"
            ),
            auto_rollback_configuration=codedeploy.CfnDeploymentGroup.AutoRollbackConfigurationProperty(
                enabled=True, events=["DEPLOYMENT_FAILURE", "DEPLOYMENT_STOP_ON_ALARM", "DEPLOYMENT_STOP_ON_REQUEST"]
            ),
        )
        self.group_arn = cdk.Stack.of(scope).format_arn(
            service="codedeploy",
            resource="deploymentgroup",
            resource_name=f"{application.ref}/{self.group.ref}",
            arn_format=cdk.ArnFormat.COLON_RESOURCE_NAME,
        )

    def stop_on(self, alarm_names: list[str]) -> None:
        """Set the whole list of alarms that roll a deployment back."""
        kind = codedeploy.CfnDeploymentGroup
        self.group.alarm_configuration = kind.AlarmConfigurationProperty(
            enabled=self._watched, alarms=[kind.AlarmProperty(name=name) for name in alarm_names]
        )

    def notify(self, pager: Pager) -> None:
        """Open a ticket for a deployment that is stopped or fails, and for any under the emergency override."""
        topic_arn = pager._topic_arn_for(stack_of(self._scope), "ticket")
        # One trigger, since CodeDeploy refuses two on one topic.
        name, events = "Release-stopped", ["DeploymentFailure", "DeploymentStop"]
        if not self._watched:
            name, events = "EMERGENCY-OVERRIDE-no-canary-or-freeze", ["DeploymentStart", *events]
        self.group.trigger_configurations = [
            codedeploy.CfnDeploymentGroup.TriggerConfigProperty(
                trigger_name=name, trigger_events=events, trigger_target_arn=topic_arn
            )
        ]
        policy = iam.Policy(self._scope, "Notices", roles=[self._role], statements=pager._ticket_statements())
        self.group.node.add_dependency(policy)

    def move(self, alias: lambda_.Alias, before: lambda_.Function | None, after: lambda_.Function | None) -> None:
        """Have CloudFormation hand every change of the alias's version to this group."""
        resource = resource_of(alias, lambda_.CfnAlias)
        resource.cfn_options.update_policy = cdk.CfnUpdatePolicy(
            code_deploy_lambda_alias_update=cdk.CfnCodeDeployLambdaAliasUpdate(
                application_name=str(self.group.application_name),
                deployment_group_name=self.group.ref,
                before_allow_traffic_hook=before.function_name if before else None,
                after_allow_traffic_hook=after.function_name if after else None,
            )
        )
        if hooks := [hook.function_arn for hook in (before, after) if hook]:
            grant = self._role.add_to_principal_policy(
                iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=hooks)
            )
            if grant.policy_dependable:
                resource.node.add_dependency(grant.policy_dependable)


def _role(scope: Construct, function: lambda_.Function) -> iam.Role:
    """What AWS's managed policy for Lambda deployments allows, on this function alone."""
    statements = [
        iam.PolicyStatement(
            actions=["lambda:GetAlias", "lambda:GetProvisionedConcurrencyConfig", "lambda:UpdateAlias"],
            resources=[function.function_arn, f"{function.function_arn}:*"],
        ),
        iam.PolicyStatement(actions=["cloudwatch:DescribeAlarms"], resources=["*"]),
    ]
    role = iam.Role(
        scope,
        "Role",
        assumed_by=iam.ServicePrincipal("codedeploy.amazonaws.com"),
        inline_policies={"MoveAlias": iam.PolicyDocument(statements=statements)},
    )
    acknowledge(
        resource_of(role, iam.CfnRole),
        {
            "AwsSolutions-IAM5[Resource::*]": "CodeDeploy reads the alarms with DescribeAlarms, which changes nothing.",
            any_version_finding(function): "A deployment spans the old and new versions of this one function.",
        },
    )
    return role


def _config_name(scope: Construct, rollout: Rollout) -> str:
    if rollout.predefined_config:
        return rollout.predefined_config
    interval, percent = cdk.Duration.minutes(rollout.step_minutes), rollout.percent
    routing = (
        codedeploy.TrafficRouting.time_based_linear(interval=interval, percentage=percent)
        if rollout.is_linear
        else codedeploy.TrafficRouting.time_based_canary(interval=interval, percentage=percent)
    )
    # An account may have only 50 custom configurations, so releases in a stack share theirs.
    return singleton(
        cdk.Stack.of(scope),
        f"SafeDeploy{'Linear' if rollout.is_linear else 'Canary'}{percent}Percent{rollout.step_minutes}Minutes",
        lambda stack, id: codedeploy.LambdaDeploymentConfig(stack, id, traffic_routing=routing),
    ).deployment_config_name
