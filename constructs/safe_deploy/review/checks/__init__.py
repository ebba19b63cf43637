"""The checks on templates, by resource type. A check raises `UnresolvedError` where the template does not settle it."""

from safe_deploy.review.checks import (
    alarms,
    ecs,
    flags,
    functions,
    general,
    limits,
    pager,
    queues,
    readiness,
    releases,
    slos,
)
from safe_deploy.review.checks._context import Check, Context

__all__ = ["CHECKS", "Context"]

_DOORS = [readiness.has_an_slo, readiness.first_limit]

CHECKS: dict[str, list[Check]] = {
    "*": [general.token_arithmetic, general.cycle],
    "ApiGateway::RestApi": [*_DOORS, readiness.is_throttled, general.unique_api_name],
    "ApiGateway::UsagePlan": [limits.plan_is_enforced],
    "AppConfig::Deployment": [flags.is_watched],
    "AppConfig::Environment": [flags.monitors_work],
    "ApiGatewayV2::Api": [*_DOORS, readiness.is_throttled],
    "ApplicationSignals::ServiceLevelObjective": [
        slos.goal,
        slos.counts,
        slos.has_a_pager,
        slos.notices_silence,
        alarms.metrics_exist,
        general.physical_name,
    ],
    "CloudWatch::Alarm": [
        alarms.metrics_exist,
        alarms.limits,
        alarms.can_fire,
        alarms.is_quiet_when_healthy,
        alarms.within_reach,
        alarms.fires_on_silence,
        alarms.sums_over_sums,
        alarms.sees_no_targets,
        slos.burn_threshold,
        pager.reaches_someone,
        pager.pages_on_a_symptom,
        queues.sees_dead_letters,
        general.physical_name,
    ],
    "CloudWatch::CompositeAlarm": [pager.reaches_someone, pager.children_exist, general.physical_name],
    "CodeDeploy::DeploymentGroup": [releases.is_attached],
    "ECS::Service": [ecs.can_release, ecs.rolls_back, ecs.watches_both_groups, ecs.quiet_between_deploys],
    "ElasticLoadBalancingV2::LoadBalancer": [readiness.has_an_slo],
    "Lambda::Alias": [
        *releases.CHECKS,
        functions.unique_alias,
        limits.probes_stay_out_of_slos,
        limits.freeze_can_lift,
        limits.notices_arrive,
    ],
    "Lambda::EventInvokeConfig": [functions.async_settings_apply],
    "Lambda::EventSourceMapping": [queues.reports_failures, queues.fits_concurrency, readiness.first_limit],
    "Lambda::Function": [
        functions.has_a_canary,
        functions.keeps_async_failures,
        functions.fits_the_gateway,
        functions.hook_reports,
        functions.no_bytecode,
    ],
    "Lambda::Version": [functions.version_is_renewed],
    "SNS::Topic": [pager.topic_delivers],
    "SQS::Queue": [
        queues.visibility,
        queues.retries_fit,
        queues.dead_letters_keep,
        queues.is_watched,
        queues.is_retained,
    ],
}
