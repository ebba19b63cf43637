"""The table behind `safe_deploy_runtime.Idempotency`."""

from collections.abc import Sequence

from aws_cdk import aws_dynamodb as dynamodb, aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.kit import add_kit, can_take_kit
from safe_deploy.model import options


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
        options.instance("function", function, lambda_.Function, "pass an aws_lambda.Function that this app defines.")
        if can_take_kit(function.runtime):
            add_kit(function)
        function.add_environment("SAFE_DEPLOY_IDEMPOTENCY_TABLE", self.table.table_name)
        self.table.grant(function, "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:UpdateItem")
