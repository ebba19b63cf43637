"""What an API, rule, schedule, topic, bucket or other sender needs in order to reach its target."""

from collections.abc import Iterator
from functools import partial

from safe_deploy.template import access, api_calls, arns, resource_policies, subscriptions
from safe_deploy.template.graph import Graph
from safe_deploy.template.needs import Need
from safe_deploy.template.policies import permits
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, Value

_BUCKET_TARGETS = {"LambdaConfigurations": "Function", "QueueConfigurations": "Queue", "TopicConfigurations": "Topic"}


def of_api(graph: Graph, resource: Resource) -> Iterator[Need]:
    """A method, an integration, an authorizer, or an API with an OpenAPI body."""
    for call in api_calls.calls(graph, resource):
        route = call.route.replace("⟪", "<").replace("⟫", ">")
        yield Need("trigger", f"Requests to {route} will get a 500", partial(_why_call_fails, graph, resource, call))


def _why_call_fails(graph: Graph, resource: Resource, call: api_calls.Call) -> str | None:
    if "${" in call.uri or call.role.endswith(":user/*"):
        raise UnresolvedError("a stage variable or the caller's own credentials decide what it may call")
    function = arns.function_arn(call.uri, resource)
    if call.role:
        return _why_not_as_role(graph, call.role, "apigateway", function, resource)
    return access.why_service_may_not_send(graph, "apigateway", call.sources, function, resource)


def of_rule(graph: Graph, rule: Resource) -> Iterator[Need]:
    """An EventBridge rule."""
    for target in rule["Targets"] if rule["State"].symbol != "DISABLED" else ():
        yield Need("trigger", "Its events will not arrive", partial(why_rule_may_not_send, graph, rule, target))
        if queue := target["DeadLetterConfig"]["Arn"].symbol:
            question = partial(access.why_service_may_not_send, graph, "events", arns.spellings(rule), queue, rule)
            yield Need("destination", "Events that cannot be delivered will be lost", question)


def why_rule_may_not_send(graph: Graph, rule: Resource, target: Value) -> str | None:
    """A rule sends as its target's role if that has one, and else as EventBridge."""
    to = target["Arn"].symbol
    if role := target["RoleArn"].symbol:
        return _why_not_as_role(graph, role, "events", to, rule)
    if arns.service_of(graph, to, rule) not in ("lambda", "sns", "sqs"):
        return None
    as_service = access.why_service_may_not_send(graph, "events", arns.spellings(rule), to, rule)
    if as_service and rule["RoleArn"]:
        raise UnresolvedError("its target has no role of its own, and may or may not be sent to as the rule's")
    return as_service


def of_schedule(graph: Graph, schedule: Resource) -> Iterator[Need]:
    """A schedule of EventBridge Scheduler."""
    target = schedule["Target"]
    if (role := target["RoleArn"].symbol) and schedule["State"].symbol != "DISABLED":
        question = partial(_why_not_as_role, graph, role, "scheduler", target["Arn"].symbol, schedule)
        yield Need("trigger", "Its target will never run", question)
        if queue := target["DeadLetterConfig"]["Arn"].symbol:
            question = partial(access.why_role_may_not_send, graph, role, queue, schedule)
            yield Need("destination", "Runs that cannot be started will be lost", question)


def of_subscriptions(graph: Graph, resource: Resource) -> Iterator[Need]:
    """A subscription, or a topic with subscriptions of its own."""
    is_topic = resource.type == "AWS::SNS::Topic"
    topic = resource.arn() if is_topic else resource["TopicArn"].symbol
    found: list[subscriptions.Subscription] = [*resource["Subscription"]] if is_topic else [resource]
    for each in found:
        question = partial(subscriptions.why_unreachable, graph, each, topic, resource)
        yield Need("trigger", "The topic's messages will not arrive", question)


def of_bucket(graph: Graph, bucket: Resource) -> Iterator[Need]:
    """A bucket with notifications."""
    for key, target in _BUCKET_TARGETS.items():
        for each in bucket["NotificationConfiguration"][key]:
            yield _as_service(graph, "s3", each[target].symbol, bucket, "Its notifications will not arrive")


def of_target_group(graph: Graph, group: Resource) -> Iterator[Need]:
    """A load balancer's target group, if its target is a function."""
    for target in group["Targets"]:
        if ":function:" in (function := target["Id"].symbol):
            yield _as_service(graph, "elasticloadbalancing", function, group, "Its requests will fail")


def of_balancer(graph: Graph, balancer: Resource) -> Iterator[Need]:
    """A load balancer that writes access logs to a bucket."""
    settings = {each["Key"].symbol: each["Value"] for each in balancer["LoadBalancerAttributes"]}
    name, is_on = (settings.get(f"access_logs.s3.{key}", Value(None)) for key in ("bucket", "enabled"))
    if (bucket := graph.find("S3::Bucket", name.symbol, balancer)) and is_on.flag():
        prefix = settings.get("access_logs.s3.prefix", Value(None)).symbol
        key = "/".join(filter(None, [prefix, "AWSLogs", balancer.stack.account, "elasticloadbalancing", "1.log.gz"]))
        yield Need("trigger", "Its access logs will not be stored", partial(_why_no_access_logs, graph, bucket, key))


def _why_no_access_logs(graph: Graph, bucket: Resource, key: str) -> str | None:
    service = "logdelivery.elasticloadbalancing"
    statements = resource_policies.statements(graph, bucket)
    objects = tuple(f"{each}/{key}" for each in arns.spellings(bucket))
    if permits(statements, access.request_from(service, (), "s3:PutObject", objects, bucket)):
        return None
    if any(each["Effect"].raw == "Allow" and each["Principal"]["AWS"] for each in statements):
        return None  # older Regions also deliver from an account of AWS's own
    return f"no policy of {bucket.title} allows {service}.amazonaws.com s3:PutObject"


def of_alarm(graph: Graph, alarm: Resource) -> Iterator[Need]:
    """An alarm whose action is a function."""
    for action in alarm["AlarmActions"]:
        if ":function:" in action.symbol:
            yield _as_service(graph, "lambda.alarms.cloudwatch", action.symbol, alarm, "Its action will fail")


def of_delivery_stream(graph: Graph, stream: Resource) -> Iterator[Need]:
    """A Firehose stream that writes to a bucket, as an API's access logs do."""
    for key in ("ExtendedS3DestinationConfiguration", "S3DestinationConfiguration"):
        if role := stream[key]["RoleARN"].symbol:
            question = partial(_why_not_as_role, graph, role, "firehose", stream[key]["BucketARN"].symbol, stream)
            yield Need("trigger", "Its records will not be stored", question)


def _as_service(graph: Graph, service: str, to: str, sender: Resource, outcome: str) -> Need:
    question = partial(access.why_service_may_not_send, graph, service, arns.spellings(sender), to, sender)
    return Need("trigger", outcome, question)


def _why_not_as_role(graph: Graph, role: str, service: str, to: str, near: Resource) -> str | None:
    return access.first_reason(
        [
            partial(access.why_not_assumed, graph, role, service, near),
            partial(access.why_role_may_not_send, graph, role, to, near),
        ]
    )
