"""A policy's answer is yes, no, or that it cannot be told."""

import pytest
import yaml

from safe_deploy.template.load import load
from safe_deploy.template.roles import role_allows, trusts
from safe_deploy.template.values import UnresolvedError

SEND = "{Effect: Allow, Action: 'sqs:SendMessage', Resource: '*'}"
QUEUE = "{'Fn::GetAtt': Queue.Arn}"


def answer(*statements, role="{}", **others):
    """Whether the role may send to the queue. None if that cannot be told."""
    policies = [{"PolicyDocument": {"Statement": [yaml.safe_load(each) for each in statements]}}]
    resources = {
        "Role": {"Type": "AWS::IAM::Role", "Properties": {"Policies": policies, **yaml.safe_load(role)}},
        "Queue": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "orders"}},
        **{id: yaml.safe_load(text) for id, text in others.items()},
    }
    graph = load({"Parameters": {"Open": {"Type": "String"}}, "Resources": resources})
    found = graph.stacks[0].resources
    try:
        return role_allows(graph, found["Role"].arn(), "sqs:SendMessage", found["Role"], on=found["Queue"].arn())
    except UnresolvedError:
        return None


@pytest.mark.parametrize(
    ("expected", "rest"),
    [
        (True, f"Action: 'sqs:SendMessage', Resource: {QUEUE}"),
        (True, f"Action: ['SQS:sendmessage'], Resource: [{QUEUE}]"),
        (True, "Action: 'sqs:Send*', Resource: 'arn:aws:sqs:*:*:ord?rs'"),
        (True, "Action: '*', Resource: {'Fn::Sub': 'arn:aws:sqs:${AWS::Region}:${AWS::AccountId}:orders'}"),
        (True, "Action: '*', Resource: {'Fn::Join': [':', ['arn:aws:sqs:*:*', {'Fn::GetAtt': Queue.QueueName}]]}"),
        (True, "NotAction: 'iam:*', Resource: '*'"),
        (True, "Action: 'sqs:*', NotResource: 'arn:aws:sqs:*:*:other'"),
        (False, "NotAction: 'sqs:*', Resource: '*'"),
        (False, f"Action: 'sqs:*', NotResource: {QUEUE}"),
        (False, "Action: 'sqs:SendMessages', Resource: '*'"),
        (False, "Action: 'sqs:*', Resource: 'arn:aws:sqs:*:*:other-*'"),
        (False, "Action: 'sqs:*', Resource: 'arn:aws:sqs:eu-west-1:111111111111:other'"),
        (False, "Action: 'sqs:*', Resource: {'Fn::Sub': 'arn:aws:sns:*:*:${Open}'}"),
        (None, "Action: 'sqs:*', Resource: 'arn:aws:sqs:eu-west-1:111111111111:orders'"),
        (None, "Action: 'sqs:*', Resource: {Ref: Open}"),
        (None, "Action: 'sqs:*', Resource: 'arn:aws:sqs:*:*:${aws:PrincipalTag/queue}'"),
        (None, "Action: {Ref: Open}, Resource: '*'"),
    ],
)
def test_a_grant_covers_its_actions_and_resources(expected, rest):
    assert answer(f"{{Effect: Allow, {rest}}}") is expected


@pytest.mark.parametrize(
    ("holds", "condition"),
    [
        (True, "Bool: {'aws:SecureTransport': true}"),
        (False, "Bool: {'aws:SecureTransport': 'false'}"),
        (True, "StringEquals: {'AWS:PrincipalAccount': ['1', {Ref: 'AWS::AccountId'}]}"),
        (False, "StringNotEquals: {'aws:PrincipalAccount': {Ref: 'AWS::AccountId'}}"),
        (True, "ArnLike: {'aws:PrincipalArn': 'arn:aws:iam::*:role/*'}"),
        (False, "ArnLike: {'lambda:SourceFunctionArn': '*'}"),
        (True, "ArnNotLike: {'lambda:SourceFunctionArn': '*'}"),
        (True, "ArnLikeIfExists: {'lambda:SourceFunctionArn': other}"),
        (True, "'ForAllValues:StringEquals': {'lambda:SourceFunctionArn': other}"),
        (False, "'ForAnyValue:StringNotEquals': {'lambda:SourceFunctionArn': other}"),
        (True, "'Null': {'lambda:SourceFunctionArn': true}"),
        (False, "'Null': {'aws:PrincipalArn': true}"),
        (None, "StringEquals: {'aws:SourceVpc': vpc-1}"),
        (False, "StringEquals: {'aws:SourceVpc': vpc-1}, Bool: {'aws:SecureTransport': false}"),
    ],
)
def test_a_condition_limits_a_grant_and_a_denial(holds, condition):
    statement = f"Action: '*', Resource: '*', Condition: {{{condition}}}"
    assert answer(f"{{Effect: Allow, {statement}}}") is holds
    assert answer(SEND, f"{{Effect: Deny, {statement}}}") is (None if holds is None else not holds)


@pytest.mark.parametrize(
    ("kind", "properties", "role"),
    [
        ("Policy", "Roles: [{Ref: Role}]", "{}"),
        ("RolePolicy", "RoleName: {Ref: Role}", "{}"),
        ("ManagedPolicy", "Roles: [{Ref: Role}]", "{}"),
        ("ManagedPolicy", "Path: /", "{ManagedPolicyArns: [{Ref: Extra}]}"),
        ("ManagedPolicy", "ManagedPolicyName: send", "{ManagedPolicyArns: ['arn:aws:iam::1:policy/send']}"),
    ],
)
def test_a_policy_counts_however_it_is_attached(kind, properties, role):
    extra = f"{{Type: 'AWS::IAM::{kind}', Properties: {{{properties}, PolicyDocument: {{Statement: {SEND}}}}}}}"
    assert answer(role=role, Extra=extra) is True


@pytest.mark.parametrize(
    ("expected", "name"), [(True, "AmazonSQSFullAccess"), (False, "AWSLambdaRole"), (None, "PowerUserAccess")]
)
def test_only_some_of_awss_policies_are_known(expected, name):
    assert answer(role=f"{{ManagedPolicyArns: ['arn:aws:iam::aws:policy/{name}']}}") is expected


@pytest.mark.parametrize(("expected", "action"), [(True, "sqs:*"), (False, "s3:*")])
def test_a_boundary_limits_a_role(expected, action):
    document = f"{{Statement: {{Effect: Allow, Action: '{action}', Resource: '*'}}}}"
    limit = f"{{Type: 'AWS::IAM::ManagedPolicy', Properties: {{PolicyDocument: {document}}}}}"
    assert answer(SEND, role="{PermissionsBoundary: {Ref: Limit}}", Limit=limit) is expected


@pytest.mark.parametrize(
    ("expected", "own", "statement"),
    [
        (True, [], "Effect: Allow, Principal: {AWS: {'Fn::GetAtt': Role.Arn}}"),
        (False, [], "Effect: Allow, Principal: {AWS: {Ref: 'AWS::AccountId'}}"),
        (False, [SEND], "Effect: Deny, Principal: '*'"),
        (True, [SEND], "Effect: Deny, NotPrincipal: {AWS: {'Fn::GetAtt': Role.Arn}}"),
        (False, [SEND], "Effect: Deny, NotPrincipal: {Service: sns.amazonaws.com}"),
    ],
)
def test_the_targets_own_policy_counts(expected, own, statement):
    document = f"{{Statement: [{{{statement}, Action: 'sqs:*', Resource: '*'}}]}}"
    policy = f"{{Type: 'AWS::SQS::QueuePolicy', Properties: {{Queues: [{{Ref: Queue}}], PolicyDocument: {document}}}}}"
    assert answer(*own, Policy=policy) is expected


@pytest.mark.parametrize(
    ("expected", "service"),
    [
        (True, "codedeploy.amazonaws.com"),
        (True, "codedeploy.eu-west-1.amazonaws.com"),
        (True, "codedeploy.amazonaws.com.cn"),
        (False, "codedeploy.amazonaws.org"),
        (False, "lambda.amazonaws.com"),
    ],
)
def test_a_role_trusts_the_services_that_it_names(expected, service):
    document = {"Statement": {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": [service]}}}
    graph = load({"Resources": {"R": {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": document}}}})
    assert trusts(graph.stacks[0].resources["R"], "codedeploy") is expected
