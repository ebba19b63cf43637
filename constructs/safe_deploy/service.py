"""One objective, one pager and one dashboard for the parts of a service."""

from collections.abc import Sequence
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch, aws_lambda as lambda_
from constructs import Construct

from safe_deploy import _dashboard
from safe_deploy._alarms import OnCall
from safe_deploy._names import physical_name, title
from safe_deploy.api import Api
from safe_deploy.async_function import AsyncFunction
from safe_deploy.budget import objective as objectives
from safe_deploy.budget.objective import Objective
from safe_deploy.pager import Pager
from safe_deploy.queues.work_queue import WorkQueue
from safe_deploy.release.canary import CanaryRelease
from safe_deploy.sli import Sli
from safe_deploy.slo import Slo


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
        self._show(api, api.release, [api.availability_slo, api.latency_slo])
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
        self._widget.rows += rows
