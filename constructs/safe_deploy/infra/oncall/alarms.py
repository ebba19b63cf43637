"""The one path by which every alarm is built."""

from dataclasses import dataclass
from typing import Any, TypeVar

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from safe_deploy.infra.adapters import stack_of
from safe_deploy.infra.names import physical_name, title
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.model import options
from safe_deploy.model.metric_math import Rule, Series, render, render_metric
from safe_deploy.model.objective import Urgency

A = TypeVar("A", bound=cdk.CfnResource)


def metric_alarm(
    scope: Construct, id: str, rule: Rule, description: str, name_suffix: str = "", **more: Any
) -> cloudwatch.CfnAlarm:
    """An alarm on `rule`, named after its place in the stack."""
    value = rule.queries["value"]
    alarm = cloudwatch.CfnAlarm(
        scope,
        id,
        alarm_name=physical_name(scope, id) + name_suffix,
        alarm_description=description,
        comparison_operator="LessThanOrEqualToThreshold" if rule.on_silence else "GreaterThanThreshold",
        threshold=rule.threshold,
        evaluation_periods=rule.periods,
        datapoints_to_alarm=rule.breaches,
        treat_missing_data="breaching" if rule.on_silence else "notBreaching",
        **(_single_metric(value, rule.period) if isinstance(value, Series) else {}),
        **more,
    )
    if not isinstance(value, Series):
        # One override costs one call to Node; typed properties would cost a type check for every field.
        alarm.add_property_override("Metrics", render(rule.queries, "value", rule.period))
    return alarm


def warm_up(minutes: int) -> cloudwatch.CfnAlarm.WarmUpConfigurationProperty:
    """Keeps a new alarm quiet for all of `minutes`. By default one request, or a probe's zero, would end that."""
    return cloudwatch.CfnAlarm.WarmUpConfigurationProperty(
        warm_up_period_duration_in_minutes=minutes, only_start_evaluating_after_warm_up_period_ends=True
    )


def _single_metric(series: Series, period: int) -> dict[str, Any]:
    dimensions = render_metric(series).get("Dimensions", [])
    return {
        "namespace": series.namespace,
        "metric_name": series.name,
        "dimensions": [{"name": each["Name"], "value": each["Value"]} for each in dimensions] or None,
        "statistic": series.stat,
        "period": period,
    }


@dataclass(frozen=True)
class OnCall:
    """Builds the alarms that reach a person. Each says what is wrong, who owns it and where the runbook is."""

    pager: Pager
    owner: str
    runbook: str

    def __post_init__(self) -> None:
        options.instance(
            "pager", self.pager, Pager, 'pass a safe_deploy.Pager, such as Pager(self, "OnCall", emails=[...]).'
        )
        # Together with our own words these must fit an alarm's description of 1,024 characters.
        options.line("owner", self.owner, 100)
        options.url("runbook", self.runbook, ("https", "http"), 400)

    def alarm(
        self, scope: Construct, id: str, rule: Rule, severity: Urgency, problem: str, **more: Any
    ) -> cloudwatch.CfnAlarm:
        """An alarm on `rule` that announces the problem and the recovery."""
        alarm = metric_alarm(scope, id, rule, self._describe(scope, problem), **self._actions(scope, severity), **more)
        return _marked(alarm, severity)

    def composite(
        self, scope: Construct, id: str, rule: str, severity: Urgency, problem: str
    ) -> cloudwatch.CfnCompositeAlarm:
        """The same for a rule over other alarms."""
        alarm = cloudwatch.CfnCompositeAlarm(
            scope,
            id,
            alarm_name=physical_name(scope, id),
            alarm_description=self._describe(scope, problem),
            alarm_rule=rule,
            **self._actions(scope, severity),
        )
        return _marked(alarm, severity)

    def _describe(self, scope: Construct, problem: str) -> str:
        return f"{title(scope)[-120:]}: {problem}\nOwner: {self.owner}\nRunbook: {self.runbook}"

    def _actions(self, scope: Construct, severity: Urgency) -> dict[str, Any]:
        arn = self.pager._topic_arn_for(stack_of(scope), severity)
        return {"alarm_actions": [arn], "ok_actions": [arn]}


def _marked(alarm: A, severity: Urgency) -> A:
    """Record the severity in the template, since a topic's name need not give it away."""
    alarm.add_metadata("SafeDeploy", {"Severity": severity})
    return alarm
