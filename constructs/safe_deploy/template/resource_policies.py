"""The policy that a topic, queue, bucket, key or function has of its own."""

from safe_deploy.template.arns import function_arn
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.identity import split_function
from safe_deploy.template.policies import statements_of
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import Value, is_unknown, unknown

# By the type of the target: each type that gives it a policy, and the property that names the target.
_HOLDERS = {
    "AWS::S3::Bucket": {"S3::BucketPolicy": "Bucket"},
    "AWS::SNS::Topic": {"SNS::TopicPolicy": "Topics", "SNS::TopicInlinePolicy": "TopicArn"},
    "AWS::SQS::Queue": {"SQS::QueuePolicy": "Queues", "SQS::QueueInlinePolicy": "Queue"},
}


def holders(graph: Graph, target: Resource) -> list[Resource]:
    """The resources that set the policy of a topic, queue or bucket."""
    return [each for kind, key in _HOLDERS.get(target.type, {}).items() for each in graph.referrers(kind, key, target)]


def statements(graph: Graph, target: Resource) -> list[Value]:
    """Every statement that the templates give it."""
    if target.type == "AWS::KMS::Key":
        default = {"Effect": "Allow", "Principal": {"AWS": target.stack.account}, "Action": "kms:*"}
        return statements_of(target["KeyPolicy"]) if target["KeyPolicy"] else [Value(default)]
    if target.type == "AWS::Lambda::Function":
        return _function_statements(graph, target)
    if target.type == "AWS::DynamoDB::Table":
        return statements_of(target["ResourcePolicy"]["PolicyDocument"])
    found = [each for holder in holders(graph, target) for each in statements_of(holder["PolicyDocument"])]
    for kind, key in _HOLDERS.get(target.type, {}).items():
        found += undecided(graph, kind, key)
    return found


def undecided(graph: Graph, kind: str, key: str) -> list[Value]:
    """A statement that cannot be read, if a condition decides what a resource of this kind is attached to."""
    entry = (undecided, kind, key)
    if entry not in graph.cache:
        loose = [each for each in graph.of_type(kind) if "⟪the condition" in each[key].symbol]
        graph.cache[entry] = [Value(unknown(f"what {each.id} is attached to"), "a policy") for each in loose[:1]]
    return list(graph.cache[entry])


def _function_statements(graph: Graph, function: Resource) -> list[Value]:
    by_name = _permissions(graph)
    permissions = [*by_name.get(function.name, []), *by_name.get(None, [])]
    whole = [
        each
        for each in graph.of_type("Lambda::ResourcePolicy")
        if split_function(each["ResourceArn"].symbol)[0] == function.name
    ]
    return [*map(_as_statement, permissions), *(one for each in whole for one in statements_of(each["PolicyDocument"]))]


@once_per_graph
def _permissions(graph: Graph) -> dict[str | None, list[Resource]]:
    """By the function's name. Under None are those that may be for any function."""

    def names(permission: Resource) -> list[str | None]:
        name = split_function(permission["FunctionName"].symbol)[0]
        return [None if is_unknown(name) and not graph.find("Lambda::Function", name, permission) else name]

    return index(graph.of_type("Lambda::Permission"), names)


def _as_statement(permission: Resource) -> Value:
    principal = permission["Principal"].symbol
    is_service = "amazonaws.com" in principal or is_unknown(principal)
    conditions = {"ArnLike": "SourceArn", "StringEquals": "SourceAccount"}
    return Value(
        {
            "Effect": "Allow",
            "Action": permission["Action"].raw,
            "Resource": function_arn(permission["FunctionName"].symbol, permission),
            "Principal": {"Service" if is_service else "AWS": principal},
            "Condition": {
                test: {f"aws:{key}": [permission[key].raw]} for test, key in conditions.items() if permission[key]
            },
        }
    )
