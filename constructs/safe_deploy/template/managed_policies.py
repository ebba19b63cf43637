"""The AWS-managed policies that are known here, less their actions that no check asks about."""

from safe_deploy.template.values import Value, unknown

_LOGS = "logs:CreateLogGroup logs:CreateLogStream logs:PutLogEvents"
_MOVES_ALIASES = "cloudwatch:DescribeAlarms lambda:UpdateAlias lambda:GetAlias lambda:GetProvisionedConcurrencyConfig"
_CALLS_HOOKS = {"arn:*:lambda:*:*:function:CodeDeployHook_*": "lambda:InvokeFunction"}

# The actions that each allows, by resource.
_GRANTS: dict[str, dict[str, str]] = {
    "AdministratorAccess": {"*": "*"},
    "AmazonECSInfrastructureRolePolicyForLoadBalancers": {
        "*": "elasticloadbalancing:ModifyRule elasticloadbalancing:RegisterTargets"
    },
    "AmazonECSTaskExecutionRolePolicy": {
        "*": "ecr:GetAuthorizationToken ecr:BatchGetImage ecr:GetDownloadUrlForLayer logs:CreateLogStream "
        "logs:PutLogEvents"
    },
    "AmazonSNSFullAccess": {"*": "sns:*"},
    "AmazonSQSFullAccess": {"*": "sqs:*"},
    "AWSCodeDeployRoleForLambda": {"*": f"{_MOVES_ALIASES} sns:Publish", **_CALLS_HOOKS},
    "AWSCodeDeployRoleForLambdaLimited": {"*": _MOVES_ALIASES, **_CALLS_HOOKS},
    "AWSLambdaBasicExecutionRole": {"*": _LOGS},
    "AWSLambdaDynamoDBExecutionRole": {
        "*": f"{_LOGS} dynamodb:DescribeStream dynamodb:GetRecords dynamodb:GetShardIterator"
    },
    "AWSLambdaKinesisExecutionRole": {"*": f"{_LOGS} kinesis:GetRecords kinesis:GetShardIterator"},
    "AWSLambdaRole": {"*": "lambda:InvokeFunction"},
    "AWSLambdaSQSQueueExecutionRole": {"*": f"{_LOGS} sqs:ReceiveMessage sqs:DeleteMessage sqs:GetQueueAttributes"},
    "AWSLambdaVPCAccessExecutionRole": {"*": _LOGS},
    "AWSXRayDaemonWriteAccess": {},
    "AWSXrayWriteOnlyAccess": {},
    "CloudWatchLambdaInsightsExecutionRolePolicy": {"arn:*:logs:*:*:log-group:/aws/lambda-insights:*": _LOGS},
}


def statements(arn: str) -> list[Value]:
    """Those of a policy that is not in the templates. One that is not known is a statement that cannot be read."""
    name = arn.rpartition("/")[2]
    if ":iam::aws:policy/" not in arn or name not in _GRANTS:
        return [Value(unknown(f"the policy {name.strip('⟪⟫')}, which is not in the templates"), "what its role may do")]
    return [
        Value({"Effect": "Allow", "Action": actions.split(), "Resource": resource})
        for resource, actions in _GRANTS[name].items()
    ]
