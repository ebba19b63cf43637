"""The table behind `safe_deploy_runtime.Idempotency`."""

from collections.abc import Sequence

from aws_cdk import aws_dynamodb as dynamodb, aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.functions.kit import add_kit, can_take_kit, own_function
from safe_deploy.infra.functions.plan import plan_of
from safe_deploy.model import options
from safe_deploy_runtime import contract


class IdempotencyTable(Construct):
    """A DynamoDB table of results by idempotency key, which expire by themselves. It is kept on removal.

    Args:
        functions: Those to `grant` it to.
    """

    table: dynamodb.Table

    def __init__(self, scope: Construct, id: str, *, functions: Sequence[lambda_.Function] = ()) -> None:
        users = options.items("functions", functions)
        super().__init__(scope, id)
        self.table = dynamodb.Table(
            self,
            "Table",
            partition_key=dynamodb.Attribute(name="id", type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            time_to_live_attribute="expiration",
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
        )
        for function in users:
            self.grant(function)

    def grant(self, function: lambda_.Function) -> None:
        """Let `function` use the table, tell it the name, and give it the kit."""
        remedy = "Grant it one, and reach the other through its table and Idempotency(table_name=...)."
        plan_of(own_function(function)).tell(self, {contract.IDEMPOTENCY_TABLE: self.table.table_name}, remedy)
        if can_take_kit(function):
            add_kit(function)
        self.table.grant(function, "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:UpdateItem")
