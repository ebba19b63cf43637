"""Feature flags that roll out gradually and roll themselves back."""

import json
import re
from collections.abc import Mapping

import aws_cdk as cdk
from aws_cdk import aws_appconfig as appconfig, aws_cloudwatch as cloudwatch, aws_iam as iam
from constructs import Construct

from safe_deploy.infra.adapters import acknowledge, resource_of, singleton, stack_of
from safe_deploy.infra.inventory import check_at_synth
from safe_deploy.infra.kit import tell
from safe_deploy.infra.names import physical_name, short_name
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.parts.kill_list import add_kill_list
from safe_deploy.infra.release._emergency import is_emergency
from safe_deploy.model import options
from safe_deploy_runtime.flags import variable_for

_BAKE_MINUTES = 10
_LONGEST_MINUTES = 1430  # with the bake, five short of the 1,445 that CloudFormation waits for a deployment


class FeatureFlags(Construct):
    """AppConfig flags. A change reaches 10% more of the processes at a time, and an SLO that burns takes it back.

    `safe-deploy kill` turns one off through a second environment, which no alarm or rollout can hold up.

    Args:
        flags: Whether each is on, by name. Off must be the safe side.
        minutes: How long a change takes to reach everyone, from 10 to 1,430. It is watched for ten more.
    """

    application: appconfig.CfnApplication
    environment: dict[str, str]
    """What a container needs in its environment to read them."""

    def __init__(self, scope: Construct, id: str, *, flags: Mapping[str, bool], minutes: int = 20) -> None:
        for name, value in options.instance("flags", flags, dict, 'pass a dict, such as {"new_cart": True}.').items():
            if not re.fullmatch(r"[a-z][\w-]{0,63}", str(name), re.A):
                raise options.OptionError("flags", name, "start a name with a small letter, and use no spaces.")
            options.flag(f"flags[{name!r}]", value)
        minutes = options.whole("minutes", minutes, 10, _LONGEST_MINUTES)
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
        emergency = is_emergency(self)
        if emergency:
            reason = "The emergency override sets it aside for this deploy only."
            acknowledge(self._monitor, {"SafeDeploy::alarm-notifies-nobody": reason})
        pace = (0, None) if emergency else (minutes, monitor)
        values, kills = _Document(self, self.application, "flags", *pace), _Document(self, self.application, "kill")
        values.deploy(dict(flags))
        add_kill_list(kills, self.application, kills.environment, kills.profile, kills.strategy)
        self._arns = [values.arn, kills.arn]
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
        role, read = grantee.grant_principal, iam.PolicyStatement(actions=actions, resources=self._arns)
        if isinstance(role, iam.Role):
            # Beside the role: a function waits for all that is under it, and the flags wait for alarms on the function.
            id = f"{cdk.Names.unique_id(role)}Reads{cdk.Names.unique_id(self)}"
            singleton(stack_of(role), id, lambda scope, id: iam.Policy(scope, id, roles=[role], statements=[read]))
        else:
            role.add_to_principal_policy(read)
        tell(grantee, self, self.environment, with_kit=True)


class _Document(Construct):
    """A JSON document with an environment of its own. With no `minutes`, a change reaches everyone at once."""

    def __init__(
        self,
        scope: Construct,
        application: appconfig.CfnApplication,
        name: str,
        minutes: int = 0,
        monitor: appconfig.CfnEnvironment.MonitorsProperty | None = None,
    ) -> None:
        super().__init__(scope, name.title())
        self._application_id = application.ref
        self.environment = appconfig.CfnEnvironment(
            self, "Environment", application_id=application.ref, name=name, monitors=[monitor] if monitor else None
        )
        self.profile = appconfig.CfnConfigurationProfile(
            self, "Profile", application_id=application.ref, name=name, location_uri="hosted"
        )
        self.strategy = appconfig.CfnDeploymentStrategy(
            self,
            "Strategy",
            name=short_name(self, 64),
            deployment_duration_in_minutes=minutes,
            growth_factor=10 if minutes else 100,
            final_bake_time_in_minutes=_BAKE_MINUTES if minutes else 0,
            replicate_to="NONE",
        )
        self.arn = stack_of(self).format_arn(
            service="appconfig",
            resource="application",
            resource_name=f"{application.ref}/environment/{self.environment.ref}/configuration/{self.profile.ref}",
            arn_format=cdk.ArnFormat.SLASH_RESOURCE_NAME,
        )

    def deploy(self, content: object) -> None:
        """Have CloudFormation deploy `content`, and again whenever it changes."""
        version = appconfig.CfnHostedConfigurationVersion(
            self,
            "Version",
            application_id=self._application_id,
            configuration_profile_id=self.profile.ref,
            content=json.dumps(content, sort_keys=True),
            content_type="application/json",
        )
        appconfig.CfnDeployment(
            self,
            "Deployment",
            application_id=self._application_id,
            environment_id=self.environment.ref,
            configuration_profile_id=self.profile.ref,
            configuration_version=version.ref,
            deployment_strategy_id=self.strategy.ref,
        )
