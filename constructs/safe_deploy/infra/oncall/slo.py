"""A service level objective with its burn-rate pager."""

from typing import Any

from aws_cdk import aws_applicationsignals as signals, aws_cloudwatch as cloudwatch
from constructs import Construct

from safe_deploy.infra.adapters import declare_traffic
from safe_deploy.infra.names import short_name
from safe_deploy.infra.oncall.alarms import OnCall, metric_alarm, warm_up
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.oncall.sli import Sli
from safe_deploy.model import objective as objectives, options, paging
from safe_deploy.model.metric_math import literal, prefixed, render
from safe_deploy.model.objective import TIERS, Objective, Tier, Urgency

_WARM_UP_MINUTES = 60  # before a new service's silence counts


class Slo(Construct):
    """An Application Signals SLO, a page and a ticket for burning its budget, and an alarm for no traffic.

    Args:
        sli: What is measured.
        pager: Who is told.
        owner: The team that answers for it, named in every notification.
        runbook: The URL in every notification.
        objective: The percentage of requests that should be good.
        period_days: The rolling period over which it holds, from 7 to 365.
        expected_rpm: The usual requests a minute, which sizes the no-traffic alarm. If it is not given, a silent day
            opens a ticket. 0 means that silence is normal.
        on_silence: Whether silence, at a known `expected_rpm`, is a "page" or a "ticket".
    """

    sli: Sli
    objective: Objective
    pager: Pager
    resource: signals.CfnServiceLevelObjective
    page_alarm: cloudwatch.CfnCompositeAlarm
    ticket_alarm: cloudwatch.CfnCompositeAlarm
    no_traffic_alarm: cloudwatch.CfnAlarm | None

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        sli: Sli,
        pager: Pager,
        owner: str,
        runbook: str,
        objective: float = objectives.DEFAULT_PERCENT,
        period_days: int = objectives.DEFAULT_PERIOD_DAYS,
        expected_rpm: float | None = None,
        on_silence: Urgency = "page",
    ) -> None:
        self.sli = options.instance("sli", sli, Sli, "pass an Sli, such as Sli.rest_api(api).")
        self.objective = Objective.checked(objective, period_days)
        self._on_call = OnCall(pager, owner, runbook)
        expected_rpm = objectives.checked_rpm(expected_rpm)
        if on_silence not in ("page", "ticket"):
            raise options.OptionError("on_silence", on_silence, 'pass "page" or "ticket".')
        super().__init__(scope, id)

        self.pager = pager
        self._short_windows: list[cloudwatch.CfnAlarm] = []
        self._promise = f"{literal(self.objective.percent)}% over {self.objective.period_days} days"
        self.resource = self._application_signals()
        declare_traffic(self.resource, expected_rpm)
        self.page_alarm = self._burn_alarm("Page", "page")
        self.ticket_alarm = self._burn_alarm("Ticket", "ticket")
        self.no_traffic_alarm = None if expected_rpm == 0 else self._no_traffic(expected_rpm, on_silence)

    @property
    def notifying_alarms(self) -> list[cloudwatch.CfnAlarm | cloudwatch.CfnCompositeAlarm]:
        """The alarms that reach a person."""
        return [self.page_alarm, self.ticket_alarm, *filter(None, [self.no_traffic_alarm])]

    @property
    def quickest_alarm(self) -> cloudwatch.CfnAlarm:
        """The fast burn's short window, which fires first and tells nobody."""
        return self._short_windows[0]

    def _application_signals(self) -> signals.CfnServiceLevelObjective:
        resource = signals.CfnServiceLevelObjective(
            self,
            "Resource",
            name=short_name(self, 128),
            description=(
                f"Bad requests {self.sli.what_is_bad}. Owner: {self._on_call.owner}. Runbook: {self._on_call.runbook}"
            ),
        )
        windows = sorted({minutes for tier in TIERS for minutes in (tier.long_minutes, tier.short_minutes)})
        interval = {"RollingInterval": {"Duration": self.objective.period_days, "DurationUnit": "DAY"}}
        counts = {
            "TotalRequestCountMetric": self._count("total"),
            "MonitoredRequestCountMetric": {"BadCountMetric": self._count("bad")},
        }
        resource.add_property_override("Goal", {"AttainmentGoal": self.objective.percent, "Interval": interval})
        resource.add_property_override("RequestBasedSli", {"RequestBasedSliMetric": counts})
        resource.add_property_override("BurnRateConfigurations", [{"LookBackWindowMinutes": each} for each in windows])
        return resource

    def _count(self, name: str) -> list[dict[str, Any]]:
        return render(prefixed(self.sli.counts, f"{name}_"), f"{name}_{name}", period=60)

    def _burn_alarm(self, id: str, severity: Urgency) -> cloudwatch.CfnCompositeAlarm:
        tiers = [tier for tier in TIERS if tier.severity == severity]
        rates = " or ".join(
            f"{literal(round(self.objective.error_ratio(tier) * 100, 5))}% for {_span(tier.long_minutes)}"
            for tier in tiers
        )
        problem = f"over {rates} of requests {self.sli.what_is_bad}, which endangers the objective of {self._promise}."
        return self._on_call.composite(self, id, " OR ".join(self._burning(tier) for tier in tiers), severity, problem)

    def _burning(self, tier: Tier) -> str:
        windows = {
            "Long": paging.long_window(self.sli.counts, self.objective, tier),
            "Short": paging.short_window(self.sli.counts, self.objective, tier),
        }
        alarms = [
            metric_alarm(
                self,
                f"{tier.name}Burn{name}",
                rule,
                f"Feeds the {tier.severity} alarm: the share of bad requests over {_span(rule.period // 60)}.",
            )
            for name, rule in windows.items()
        ]
        self._short_windows.append(alarms[1])
        return "(" + " AND ".join(f'ALARM("{alarm.attr_arn}")' for alarm in alarms) + ")"

    def _no_traffic(self, expected_rpm: float | None, severity: Urgency) -> cloudwatch.CfnAlarm:
        rule = paging.silence(self.sli.arrivals or self.sli.counts, expected_rpm)
        minutes = rule.period * rule.periods // 60
        usual = f", where {expected_rpm:g} a minute are expected" if expected_rpm else ""
        return self._on_call.alarm(
            self,
            "NoTraffic",
            rule,
            severity if expected_rpm else "ticket",
            f"no request has arrived for {_span(minutes)}{usual}. Callers may be unable to reach it.",
            warm_up_configuration=warm_up(min(max(minutes, _WARM_UP_MINUTES), 2880)),
        )


def _span(minutes: int) -> str:
    return f"{minutes} min" if minutes % 60 else f"{minutes // 60} h"
