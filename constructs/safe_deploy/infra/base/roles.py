"""Roles for AWS's services."""

from collections.abc import Sequence
from functools import cache

from aws_cdk import aws_iam as iam
from constructs import Construct

from safe_deploy.infra.base.adapters import acknowledge, document, resource_of


@cache
def principal(service: str) -> iam.ServicePrincipal:
    """A service, such as "lambda"."""
    return iam.ServicePrincipal(f"{service}.amazonaws.com")


def service_role(
    scope: Construct,
    id: str,
    service: str,
    policy_name: str,
    statements: Sequence[object],
    wildcards: dict[str, str] | None = None,
) -> iam.Role:
    """A role with one policy. `wildcards` has the reason for each of its findings."""
    policies = {policy_name: iam.PolicyDocument.from_json(document(*statements))}
    role = iam.Role(scope, id, assumed_by=principal(service), inline_policies=policies)
    if wildcards:
        acknowledge(resource_of(role, iam.CfnRole), wildcards)
    return role
