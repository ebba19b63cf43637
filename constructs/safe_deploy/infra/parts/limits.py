"""Alarms on Lambda's concurrency limits."""

from collections.abc import Iterator

from aws_cdk import aws_cloudwatch as cloudwatch, aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.adapters import stack_of
from safe_deploy.infra.inventory import Inventory, check_at_synth
from safe_deploy.infra.names import label
from safe_deploy.infra.oncall.alarms import OnCall
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.model import options
from safe_deploy.model.metric_math import Rule, Series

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
        self._on_call = OnCall(pager, owner, runbook)
        super().__init__(scope, id)
        claimed = Series("AWS/Lambda", "ClaimedAccountConcurrency", {}, "Maximum")
        rule = Rule({"value": claimed}, 60, 0.8 * self._quota, breaches=3, periods=5)
        problem = (
            f"over 80% of the account's Lambda concurrency of {self._quota:,} is in use or reserved. Ask for more."
        )
        self.alarms = [self._on_call.alarm(self, "Account", rule, "ticket", problem)]
        check_at_synth(self, self._check_reservations)

    def _check_reservations(self, inventory: Inventory) -> Iterator[str]:
        wanted = (
            each.reserved_concurrent_executions for each in inventory.in_stack(stack_of(self), lambda_.CfnFunction)
        )
        reserved = sum(each for each in wanted if each and not options.is_token(each))
        if reserved and reserved > min(self._quota - _UNRESERVED, 0.8 * self._quota):
            yield (
                f"the stack reserves {reserved:g} of the account's {self._quota:,}. Lambda keeps {_UNRESERVED} back, "
                "and the alarm fires at 80%. Reserve less, or raise the quota."
            )

    def watch(self, function: lambda_.Function) -> None:
        """Add an alarm on its throttles."""
        options.instance("function", function, lambda_.Function, "pass an aws_lambda.Function that this app defines.")
        throttles = Series("AWS/Lambda", "Throttles", {"FunctionName": function.function_name})
        problem = "Lambda is throttling it. Raise its reserved concurrency, or the account's."
        rule = Rule({"value": throttles}, 60, 0, breaches=2, periods=5)
        self.alarms.append(self._on_call.alarm(self, f"{label(function)}Throttles", rule, "ticket", problem))
