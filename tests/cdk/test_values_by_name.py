"""A version is renewed when a value changes that the function reaches with no CDK reference."""

import aws_cdk as cdk
import pytest
from aws_cdk import aws_sqs as sqs

from support import function, new_stack, release, resources


def handed_to_a_nested_stack(stack, value):
    nested = cdk.NestedStack(stack, "Nested", parameters={"Given": sqs.Queue(stack, "Q", queue_name=value).queue_url})
    return nested, cdk.CfnParameter(nested, "Given").value_as_string


def chosen_by_a_condition(stack, value):
    is_a = cdk.Fn.condition_equals(cdk.CfnParameter(stack, "P", default=value).value_as_string, "a")
    return stack, cdk.Fn.condition_if(cdk.CfnCondition(stack, "IsA", expression=is_a).logical_id, "x", "y").to_string()


def substituted(stack, value):
    queue = sqs.Queue(stack, "Q", queue_name=value)
    return stack, cdk.Fn.sub("${" + stack.get_logical_id(queue.node.default_child) + ".Arn}")


def imported_from_the_same_app(stack, value):
    data = cdk.Stack(stack.node.scope, "Data")
    return stack, data.export_value(sqs.Queue(data, "Q", queue_name=value).queue_url, name="url")


def versions(way, value):
    home, setting = way(new_stack(), value)
    release(home, function(home, environment={"SETTING": setting}))
    return list(resources(home, "Lambda::Version"))


@pytest.mark.parametrize(
    "way", [handed_to_a_nested_stack, chosen_by_a_condition, substituted, imported_from_the_same_app]
)
def test_a_changed_value_makes_a_new_version(way):
    assert versions(way, "a") == versions(way, "a") != versions(way, "b")
