"""Alarms on Lambda's concurrency limits."""

from aws_cdk import aws_cloudwatch as cloudwatch, aws_lambda as lambda_
from constructs import Construct

from safe_deploy import options
from safe_deploy._alarms import OnCall
from safe_deploy._cdk import resource_of
from safe_deploy._names import label
from safe_deploy.budget.metric_math import Rule, Series
from safe_deploy.pager import Pager

_UNRESERVED = 100  # what Lambda keeps back from reservations


class Limits(Construct):
    """Opens a ticket at 80% of the account's concurrency, and when a watched function is throttled.

    Args:
        account_concurrency: The Region's quota, from `aws lambda get-account-settings`. No metric gives it.
    """

    alarms: list[cloudwatch.CfnAlarm]

    def __init__(
        self, scope: Construct, id: str, *, account_concurrency: int, pager: Pager, owner: str, runbook: str
    ) -> None:
        self._quota = options.whole("account_concurrency", account_concurrency, 1, 10**7)
        self._on_call, self._reserved = OnCall(pager, owner, runbook), 0.0
        super().__init__(scope, id)
        claimed = Series("AWS/Lambda", "ClaimedAccountConcurrency", {}, "Maximum")
        rule = Rule({"value": claimed}, 60, 0.8 * self._quota, breaches=3, periods=5)
        problem = (
            f"over 80% of the account's Lambda concurrency of {self._quota:,} is in use or reserved. Ask for more."
        )
        self.alarms = [self._on_call.alarm(self, "Account", rule, "ticket", problem)]

    def watch(self, function: lambda_.Function) -> None:
        """Add an alarm on its throttles, and check that the account has room for what it reserves."""
        options.instance("function", function, lambda_.Function, "pass an aws_lambda.Function that this app defines.")
        reserved = resource_of(function, lambda_.CfnFunction).reserved_concurrent_executions
        if reserved and not options.is_token(reserved):
            self._reserved += reserved
            if self._reserved > self._quota - _UNRESERVED:
                raise options.OptionError(
                    "account_concurrency",
                    self._quota,
                    f"{self._reserved:g} are reserved, and Lambda keeps {_UNRESERVED} back. Reserve less.",
                )
        throttles = Series("AWS/Lambda", "Throttles", {"FunctionName": function.function_name})
        problem = "Lambda is throttling it. Raise its reserved concurrency, or the account's."
        rule = Rule({"value": throttles}, 60, 0, breaches=2, periods=5)
        self.alarms.append(self._on_call.alarm(self, f"{label(function)}Throttles", rule, "ticket", problem))
