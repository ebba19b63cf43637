"""One objective, one pager and one dashboard for the parts of a service."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch, aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.names import physical_name, title
from safe_deploy.infra.oncall import dashboard as _dashboard
from safe_deploy.infra.oncall.alarms import OnCall
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.oncall.sli import Sli
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.parts.api import Api
from safe_deploy.infra.parts.async_function import AsyncFunction
from safe_deploy.infra.parts.limits import Limits
from safe_deploy.infra.parts.queue.work_queue import WorkQueue
from safe_deploy.infra.release.canary import CanaryRelease
from safe_deploy.model import objective as objectives
from safe_deploy.model.objective import Objective

if TYPE_CHECKING:  # their CDK modules are slow to load, so they wait until they are used
    from aws_cdk import aws_ecs as ecs

    from safe_deploy.infra.parts.fargate.fargate import Fargate
    from safe_deploy.infra.parts.flags import FeatureFlags


class Service(Construct):
    """Adds APIs, queues and functions that share these settings, and shows them on one dashboard.

    Each `add_` method takes the options of the construct that it returns, and they beat the service's.

    Args:
        pager: Who is told.
        owner: The team that answers for the service, named in every notification.
        runbook: The URL in every notification.
        objective: The percentage of requests that should succeed.
        period_days: The rolling period over which it holds, from 7 to 365.
        expected_rpm: The usual requests a minute. It sizes the no-traffic alarm, the throttle and the queue's limits.
    """

    dashboard: cloudwatch.Dashboard

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        pager: Pager,
        owner: str,
        runbook: str,
        objective: float = objectives.DEFAULT_PERCENT,
        period_days: int = objectives.DEFAULT_PERIOD_DAYS,
        expected_rpm: float | None = None,
    ) -> None:
        OnCall(pager, owner, runbook)
        Objective.checked(objective, period_days)
        objectives.checked_rpm(expected_rpm)
        super().__init__(scope, id)
        self._shared: dict[str, Any] = {
            "pager": pager,
            "owner": owner,
            "runbook": runbook,
            "objective": objective,
            "period_days": period_days,
            "expected_rpm": expected_rpm,
        }
        self._shown: list[CanaryRelease] = []
        self._slos: list[Slo] = []
        self._flags: list[FeatureFlags] = []
        self._limits: list[Limits] = []
        # Dashboard names are global to the account, so the same stack in two Regions would share one.
        self.dashboard = cloudwatch.Dashboard(
            self, "Dashboard", dashboard_name=f"{physical_name(self)}-{cdk.Aws.REGION}"
        )
        self._widget = _dashboard.Rows()
        self.dashboard.add_widgets(self._widget)
        self._widget.rows.append(_dashboard.header(title(self), owner, runbook))

    def add_api(self, id: str, *, function: lambda_.Function, **options: Any) -> Api:
        """A REST API with a canary, and availability and latency SLOs."""
        api = Api(self, id, function=function, **self._shared | options)
        self._show(api, api.release, [api.availability_slo, api.latency_slo], api.alarms)
        return api

    def add_queue(self, id: str, *, worker: lambda_.Function, **options: Any) -> WorkQueue:
        """A queue with a dead-letter queue, alarms, and a canary on its worker."""
        queue = WorkQueue(self, id, worker=worker, **self._shared | options)
        self._show(queue, queue.release, [*filter(None, [queue.freshness_slo])], queue.alarms)
        waiting = [*queue.shards, *filter(None, [queue.backlog_queue, queue.spillover_queue])]
        self._widget.rows.append(_dashboard.queue_row(title(queue), queue.dead_letter_queue, waiting))
        return queue

    def add_function(self, id: str, *, function: lambda_.Function, **options: Any) -> AsyncFunction:
        """A canary, an availability SLO and a failure queue, for a function that you give triggers."""
        added = AsyncFunction(self, id, function=function, **self._shared | options)
        self._show(added, added.release, [added.slo], added.alarms)
        self._widget.rows.append(_dashboard.queue_row(title(added), added.failure_queue))
        return added

    def add_fargate(self, id: str, *, image: "ecs.ContainerImage", **options: Any) -> "Fargate":
        """A container behind HTTPS with a canary, and availability and latency SLOs."""
        from safe_deploy.infra.parts.fargate.fargate import Fargate

        web = Fargate(self, id, image=image, **self._shared | options)
        self._show(web, None, [web.availability_slo, web.latency_slo])
        return web

    def add_flags(self, id: str, *, flags: Mapping[str, bool], **options: Any) -> "FeatureFlags":
        """Feature flags, whose changes any of the service's SLOs rolls back."""
        from safe_deploy.infra.parts.flags import FeatureFlags

        added = FeatureFlags(self, id, flags=flags, **options)
        self._flags.append(added)
        for slo in self._slos:
            added.watch(slo)
        return added

    def add_limits(self, id: str, *, account_concurrency: int) -> Limits:
        """Tickets for the account's concurrency, and for throttling of any of the service's functions."""
        contact = {name: self._shared[name] for name in ("pager", "owner", "runbook")}
        added = Limits(self, id, account_concurrency=account_concurrency, **contact)
        self._limits.append(added)
        for release in self._shown:
            added.watch(release.function)
        return added

    def add_slo(self, id: str, *, sli: Sli, **options: Any) -> Slo:
        """One more SLO with its pager."""
        slo = Slo(self, id, sli=sli, **self._shared | options)
        self._show(slo, None, [slo])
        return slo

    def _show(
        self,
        part: Construct,
        release: CanaryRelease | None,
        slos: Sequence[Slo] = (),
        alarms: Sequence[cloudwatch.CfnAlarm] = (),
    ) -> None:
        notifying = [*alarms, *(alarm for slo in slos for alarm in slo.notifying_alarms)]
        rows = [_dashboard.alarm_row(title(part), notifying), *map(_dashboard.slo_row, slos)]
        if release and release not in self._shown:
            self._shown.append(release)
            rows.append(_dashboard.release_row(release))
            for limits in self._limits:
                limits.watch(release.function)
        self._slos += slos
        for flags, slo in product(self._flags, slos):
            flags.watch(slo)
        self._widget.rows += rows
