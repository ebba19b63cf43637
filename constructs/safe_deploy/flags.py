"""Feature flags that roll out gradually and roll themselves back."""

import json
import re
from collections.abc import Mapping

import aws_cdk as cdk
from aws_cdk import aws_appconfig as appconfig, aws_cloudwatch as cloudwatch, aws_iam as iam
from constructs import Construct

from safe_deploy import options
from safe_deploy._cdk import acknowledge, resource_of, stack_of
from safe_deploy._inventory import check_at_synth
from safe_deploy._names import physical_name, short_name
from safe_deploy.kit import tell
from safe_deploy.release._emergency import is_emergency
from safe_deploy.slo import Slo
from safe_deploy_runtime.flags import variable_for


class FeatureFlags(Construct):
    """AppConfig flags. A change reaches 10% more of the processes at a time, and an SLO that burns takes it back.

    `safe-deploy kill` turns one off through a second environment, which no alarm or rollout can hold up.

    Args:
        flags: Whether each is on, by name. Off must be the safe side.
        minutes: How long a change takes to reach everyone. It is watched for ten more.
    """

    application: appconfig.CfnApplication
    environment: dict[str, str]
    """What a container needs in its environment to read them."""

    def __init__(self, scope: Construct, id: str, *, flags: Mapping[str, bool], minutes: int = 20) -> None:
        for name, value in options.instance("flags", flags, dict, 'pass a dict, such as {"new_cart": True}.').items():
            if not re.fullmatch(r"[a-z][\w-]{0,63}", str(name), re.A):
                raise options.OptionError("flags", name, "start a name with a small letter, and use no spaces.")
            options.flag(f"flags[{name!r}]", value)
        options.whole("minutes", minutes, 10, 1440)
        super().__init__(scope, id)

        self.application = appconfig.CfnApplication(self, "Application", name=short_name(self, 64))
        self.environment = {variable_for(id): self.application.ref}
        # A composite never lacks data, on which AppConfig would roll back.
        self._burning: list[str] = []
        self._monitor = cloudwatch.CfnCompositeAlarm(
            self,
            "Monitor",
            alarm_name=physical_name(self, "Monitor"),
            alarm_description="Rolls a change of flags back: an SLO is burning fast.",
            alarm_rule="FALSE",
        )
        read = iam.PolicyStatement(actions=["cloudwatch:DescribeAlarms"], resources=["*"])
        role = iam.Role(
            self,
            "Role",
            assumed_by=iam.ServicePrincipal("appconfig.amazonaws.com"),
            inline_policies={"Read": iam.PolicyDocument(statements=[read])},
        )
        reason = "Reading a composite alarm takes DescribeAlarms on every resource."
        acknowledge(resource_of(role, iam.CfnRole), {"AwsSolutions-IAM5[Resource::*]": reason})
        monitor = appconfig.CfnEnvironment.MonitorsProperty(
            alarm_arn=self._monitor.attr_arn, alarm_role_arn=role.role_arn
        )
        # Under the override an SLO is likely to be burning, and a flag that rolled back would take the fix with it.
        pace = (0, None) if is_emergency(self) else (minutes, monitor)
        self._arns = [self._deploy("flags", dict(flags), *pace), self._deploy("kill", {}, 0, None)]
        problem = f"{self.node.path} watches no SLO, so nothing would roll a flag back. Call watch(slo) on it."
        check_at_synth(self, lambda _: [] if self._burning else [problem])

    def watch(self, slo: Slo) -> None:
        """Roll a change back when `slo` burns fast."""
        options.instance("slo", slo, Slo, "pass an Slo, such as api.availability_slo.")
        self._burning.append(f'ALARM("{slo.quickest_alarm.attr_arn}")')
        self._monitor.alarm_rule = " OR ".join(self._burning)

    def grant_read(self, grantee: iam.IGrantable) -> None:
        """Let `grantee` read them. A function is also given the kit, and what its `Flags` needs to know."""
        actions = ["appconfig:GetLatestConfiguration", "appconfig:StartConfigurationSession"]
        iam.Grant.add_to_principal(grantee=grantee, actions=actions, resource_arns=self._arns)
        tell(grantee, self, self.environment, with_kit=True)

    def _deploy(
        self, part: str, content: object, minutes: int, monitor: appconfig.CfnEnvironment.MonitorsProperty | None
    ) -> str:
        """Deploy `content` to an environment of its own, and return the ARN that a reader needs."""
        scope, application = Construct(self, part.title()), self.application.ref
        environment = appconfig.CfnEnvironment(
            scope, "Environment", application_id=application, name=part, monitors=[monitor] if monitor else None
        )
        profile = appconfig.CfnConfigurationProfile(
            scope, "Profile", application_id=application, name=part, location_uri="hosted"
        )
        version = appconfig.CfnHostedConfigurationVersion(
            scope,
            "Version",
            application_id=application,
            configuration_profile_id=profile.ref,
            content=json.dumps(content, sort_keys=True),
            content_type="application/json",
        )
        strategy = appconfig.CfnDeploymentStrategy(
            scope,
            "Strategy",
            name=short_name(scope, 64),
            deployment_duration_in_minutes=minutes,
            growth_factor=10 if minutes else 100,
            final_bake_time_in_minutes=10 if minutes else 0,
            replicate_to="NONE",
        )
        appconfig.CfnDeployment(
            scope,
            "Deployment",
            application_id=application,
            environment_id=environment.ref,
            configuration_profile_id=profile.ref,
            configuration_version=version.ref,
            deployment_strategy_id=strategy.ref,
        )
        return stack_of(self).format_arn(
            service="appconfig",
            resource="application",
            resource_name=f"{application}/environment/{environment.ref}/configuration/{profile.ref}",
            arn_format=cdk.ArnFormat.SLASH_RESOURCE_NAME,
        )
