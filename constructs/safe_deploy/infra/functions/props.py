"""The properties of `aws_lambda.Function`, as a type. The CDK has none that can describe keyword arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    import aws_cdk as cdk
    from aws_cdk import aws_codeguruprofiler, aws_ec2, aws_iam, aws_lambda, aws_logs, aws_sns, aws_sqs
    from aws_cdk.interfaces import aws_kms as kms_refs, aws_lambda as lambda_refs


class FunctionProps(TypedDict, total=False):
    """All but `code`, `handler` and those that configure a log group of the CDK's."""

    adot_instrumentation: aws_lambda.AdotInstrumentationConfig | dict[str, Any] | None
    allow_all_ipv6_outbound: bool | None
    allow_all_outbound: bool | None
    allow_public_subnet: bool | None
    application_log_level: str | None
    application_log_level_v2: aws_lambda.ApplicationLogLevel | None
    architecture: aws_lambda.Architecture | None
    code_signing_config: lambda_refs.ICodeSigningConfigRef | None
    current_version_options: aws_lambda.VersionOptions | dict[str, Any] | None
    dead_letter_queue: aws_sqs.IQueue | None
    dead_letter_queue_enabled: bool | None
    dead_letter_topic: aws_sns.ITopic | None
    description: str | None
    durable_config: aws_lambda.DurableConfig | dict[str, Any] | None
    environment: Mapping[str, str] | None
    environment_encryption: kms_refs.IKeyRef | None
    ephemeral_storage_size: cdk.Size | None
    events: Sequence[aws_lambda.IEventSource] | None
    filesystem: aws_lambda.FileSystem | None
    function_name: str | None
    initial_policy: Sequence[aws_iam.PolicyStatement] | None
    insights_version: aws_lambda.LambdaInsightsVersion | None
    ipv6_allowed_for_dual_stack: bool | None
    layers: Sequence[aws_lambda.ILayerVersion] | None
    log_format: str | None
    log_group: aws_logs.ILogGroup | None
    logging_format: aws_lambda.LoggingFormat | None
    max_event_age: cdk.Duration | None
    memory_size: float | None
    on_failure: aws_lambda.IDestination | None
    on_success: aws_lambda.IDestination | None
    params_and_secrets: aws_lambda.ParamsAndSecretsLayerVersion | None
    profiling: bool | None
    profiling_group: aws_codeguruprofiler.IProfilingGroup | None
    recursive_loop: aws_lambda.RecursiveLoop | None
    reserved_concurrent_executions: float | None
    retry_attempts: float | None
    role: aws_iam.IRole | None
    runtime: aws_lambda.Runtime | None
    runtime_management_mode: aws_lambda.RuntimeManagementMode | None
    security_groups: Sequence[aws_ec2.ISecurityGroup] | None
    snap_start: aws_lambda.SnapStartConf | None
    system_log_level: str | None
    system_log_level_v2: aws_lambda.SystemLogLevel | None
    tenancy_config: aws_lambda.TenancyConfig | None
    timeout: cdk.Duration | None
    tracing: aws_lambda.Tracing | None
    vpc: aws_ec2.IVpc | None
    vpc_subnets: aws_ec2.SubnetSelection | dict[str, Any] | None
