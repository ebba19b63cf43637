"""Taking away a grant that the examples' safety rests on is an error."""

import copy

import aws_cdk as cdk
import pytest

from safe_deploy.review.templates import review_templates
from safe_deploy.template.alarms import alarms
from safe_deploy.template.catalog import why_absent
from safe_deploy.template.load import load
from stacks.checkout import CheckoutStack
from stacks.storefront import StorefrontStack
from support import CERTIFICATE, template


@pytest.fixture(scope="module")
def examples():
    return {
        "checkout": template(CheckoutStack(cdk.App(), "Checkout", email="a@example.com")),
        "shop": template(StorefrontStack(cdk.App(), "Storefront", email="a@example.com", certificate_arn=CERTIFICATE)),
    }


def without(example, prefix, action):
    """The template, less the statements that allow `action` in the resources whose ids start so."""

    def prune(value):
        if isinstance(value, dict):
            return {key: prune(each) for key, each in value.items()}
        return [prune(each) for each in value if not grants(each)] if isinstance(value, list) else value

    def grants(item):
        return isinstance(item, dict) and item.get("Effect") == "Allow" and action in str(item["Action"])

    resources = {id: prune(each) if id.startswith(prefix) else each for id, each in example["Resources"].items()}
    return {**example, "Resources": resources}


def errors(example):
    return {each.rule for each in review_templates(load(example)) if each.severity == "error"}


@pytest.mark.parametrize(
    ("name", "prefix", "action", "rule"),
    [
        ("checkout", "PlaceOrderRole", "logs:PutLogEvents", "wrapper-metrics-lost"),
        ("checkout", "PlaceOrderRole", "sts:AssumeRole", "role-not-assumable"),
        ("checkout", "PlaceOrderRole", "sqs:SendMessage", "runtime-not-permitted"),
        ("checkout", "PlaceOrderRole", "dynamodb:PutItem", "runtime-not-permitted"),
        ("checkout", "FulfilReleasePolicy", "lambda:UpdateAlias", "release-not-permitted"),
        ("checkout", "SafeDeployReleases", "cloudwatch:DescribeAlarms", "release-not-permitted"),
        ("checkout", "SafeDeployReleases", "lambda:InvokeFunction", "release-not-permitted"),
        ("checkout", "SafeDeployReleases", "kms:Decrypt", "rollout-notice-blocked"),
        ("checkout", "CheckoutApiAccessLogsRole", "s3:PutObject", "trigger-not-permitted"),
        ("shop", "SafeDeployReleases", "cloudwatch:GetMetricData", "freeze-never-lifts"),
        ("shop", "ShopFlagsRole", "cloudwatch:DescribeAlarms", "release-not-permitted"),
        ("shop", "ShopFlagsKillHandlerPolicy", "appconfig:StartDeployment", "runtime-not-permitted"),
        ("shop", "ShopWebTaskTaskRole", "appconfig:GetLatestConfiguration", "runtime-not-permitted"),
        ("shop", "ShopWebTaskExecutionRole", "ecr:BatchGetImage", "runtime-not-permitted"),
        ("shop", "ShopWebTrafficRole", "sts:AssumeRole", "role-not-assumable"),
        ("shop", "ShopWebNoticesRole", "kms:Decrypt", "trigger-not-permitted"),
        ("shop", "ShopWebAccessLogsPolicy", "s3:PutObject", "trigger-not-permitted"),
        ("shop", "ShopApiProbeRole", "execute-api:Invoke", "probe-cannot-run"),
        ("shop", "ShopApiReleaseProbeRole", "lambda:GetAlias", "probe-cannot-run"),
    ],
)
def test_a_lost_grant_is_an_error(examples, name, prefix, action, rule):
    assert errors(without(examples[name], prefix, action)) == {rule}


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [("Layers", [], "has lost the wrapper's layer"), ("LoggingConfig", {"LogGroup": "other"}, "cannot write logs")],
)
def test_a_silenced_wrapper_publishes_no_metrics(examples, key, value, reason):
    example = copy.deepcopy(examples["checkout"])
    for each in example["Resources"].values():
        if each["Properties"].get("Layers"):
            each["Properties"][key] = value
    graph = load(example)
    reasons = [
        why_absent(graph, metric, alarm.resource)
        for alarm in alarms(graph).values()
        for metric in alarm.metrics
        if (metric.namespace, metric.name) == ("SafeDeploy", "Requests")
    ]
    assert reasons
    assert all(reason in each for each in reasons)
