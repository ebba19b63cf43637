"""A released function for triggers that call it asynchronously, such as SNS, S3 and EventBridge."""

from typing import Unpack

import aws_cdk as cdk
from aws_cdk import (
    aws_cloudwatch as cloudwatch,
    aws_lambda as lambda_,
    aws_lambda_destinations as destinations,
    aws_sqs as sqs,
)
from constructs import Construct

from safe_deploy.infra.adapters import seconds
from safe_deploy.infra.oncall.alarms import OnCall
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.oncall.sli import Sli
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.parts.queue.durable import holds_messages, last_stop
from safe_deploy.infra.release.canary import CanaryRelease, timeout_of
from safe_deploy.infra.release.sharing import ReleaseOptions, check_release_options, release_of
from safe_deploy.model import objective as objectives, options
from safe_deploy.model.metric_math import Rule, Series
from safe_deploy.model.objective import Objective

_LONGEST_EVENT_AGE = 21_600


class AsyncFunction(Construct):
    """A canary release with an availability SLO, whose failed asynchronous events are kept in a watched queue.

    Point your triggers at `alias`. Synchronous ones work too.

    Args:
        function: The handler.
        retries: How often Lambda retries a failed event, from 0 to 2.
        max_event_age: How long Lambda keeps trying, from 1 minute to the default of 6 hours.
        failure_queue: Your own standard queue for failed events. By default one is created, and kept on removal.
        on_success: Where the results of successful events go. By default nowhere.
        release: Options of `CanaryRelease`. The others are those of `Slo`; silence opens a ticket.
    """

    release: CanaryRelease
    alias: lambda_.Alias
    slo: Slo
    failure_queue: sqs.IQueue
    alarms: list[cloudwatch.CfnAlarm]

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        function: lambda_.Function,
        pager: Pager,
        owner: str,
        runbook: str,
        objective: float = objectives.DEFAULT_PERCENT,
        period_days: int = objectives.DEFAULT_PERIOD_DAYS,
        expected_rpm: float | None = None,
        retries: int = 2,
        max_event_age: cdk.Duration | None = None,
        failure_queue: sqs.IQueue | None = None,
        on_success: lambda_.IDestination | None = None,
        **release: Unpack[ReleaseOptions],
    ) -> None:
        check_release_options(release, AsyncFunction.__init__)
        timeout_of("function", function, scope)
        on_call = OnCall(pager, owner, runbook)
        availability = Objective.checked(objective, period_days)
        expected_rpm = objectives.checked_rpm(expected_rpm)
        retries = options.whole("retries", retries, 0, 2)
        age = (
            _LONGEST_EVENT_AGE
            if max_event_age is None
            else seconds("max_event_age", max_event_age, 60, _LONGEST_EVENT_AGE)
        )
        if failure_queue is not None and getattr(failure_queue, "fifo", True):
            raise options.OptionError(
                "failure_queue",
                failure_queue,
                "Lambda delivers only to standard queues. Pass an aws_sqs.IQueue that is not FIFO.",
            )
        super().__init__(scope, id)

        self.release = release_of(self, function, availability, expected_rpm, release)
        self.release.notify(pager)
        self.alias = self.release.alias
        if any(each.node.try_find_child("EventInvokeConfig") for each in (function, self.alias)):
            raise options.OptionError(
                "function",
                function,
                "it has retry or destination settings of its own. Move them here, as retries, max_event_age, "
                "failure_queue and on_success.",
            )
        self.failure_queue = last_stop(self, "Failures", failure_queue)
        self.alias.configure_async_invoke(
            retry_attempts=retries,
            max_event_age=cdk.Duration.seconds(round(age)),
            on_success=on_success,
            on_failure=destinations.SqsDestination(self.failure_queue),
        )
        self.slo = Slo(
            self,
            "Availability",
            sli=Sli.function(function),
            pager=pager,
            owner=owner,
            runbook=runbook,
            objective=objective,
            period_days=period_days,
            expected_rpm=expected_rpm,
            on_silence="ticket",
        )

        def any_of(name: str) -> Rule:
            return Rule({"value": Series("AWS/Lambda", name, {"FunctionName": function.function_name})}, 300, 0)

        self.alarms = [
            on_call.alarm(
                self,
                "FailureDepth",
                holds_messages(self.failure_queue),
                "ticket",
                "failed events are in the failure queue. Replay them before they expire.",
            ),
            on_call.alarm(
                self,
                "Dropped",
                any_of("AsyncEventsDropped"),
                "ticket",
                "Lambda gave up on events that kept failing or waited too long. Look in the failure queue.",
            ),
            on_call.alarm(
                self,
                "Lost",
                any_of("DestinationDeliveryFailures"),
                "page",
                "failed events could not be written to the failure queue, and are lost.",
            ),
        ]
