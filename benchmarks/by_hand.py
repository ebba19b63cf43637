"""The checkout service in plain CDK, as a careful person would write it. Synth time is compared against it."""

from typing import Any

import aws_cdk as cdk
from aws_cdk import (
    aws_apigateway as apigateway,
    aws_applicationsignals as signals,
    aws_cloudwatch as cloudwatch,
    aws_cloudwatch_actions as actions,
    aws_codedeploy as codedeploy,
    aws_dynamodb as dynamodb,
    aws_iam as iam,
    aws_kms as kms,
    aws_lambda as lambda_,
    aws_lambda_event_sources as sources,
    aws_logs as logs,
    aws_sns as sns,
    aws_sns_subscriptions as subscriptions,
    aws_sqs as sqs,
)
from constructs import Construct

from stacks.checkout import CODE, RUNBOOK

minutes = cdk.Duration.minutes

_TIERS: dict[str, list[Any]] = {"Page": [(60, 5, 14.4), (360, 30, 6)], "Ticket": [(4320, 360, 1)]}


class ByHandStack(cdk.Stack):
    """It has no wrapper, so its canaries see crashes and slow calls, but no returned failures."""

    def __init__(self, scope: Construct, id: str, *, email: str) -> None:
        super().__init__(scope, id)
        self.topics = self._topics(email)
        self.dashboard = cloudwatch.Dashboard(self, "Dashboard")
        table = dynamodb.Table(
            self,
            "Orders",
            partition_key=dynamodb.Attribute(name="id", type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            point_in_time_recovery_specification={"point_in_time_recovery_enabled": True},
        )
        checkout, fulfil = (
            self._function("PlaceOrder", "checkout.api.handler"),
            self._function("Fulfil", "checkout.worker.handler"),
        )
        queue = self._queue(self._release(fulfil))
        self._api(self._release(checkout))
        for function in (checkout, fulfil):
            function.add_environment("TABLE_NAME", table.table_name)
            table.grant_read_write_data(function)
        checkout.add_environment("QUEUE_URL", queue.queue_url)
        queue.grant_send_messages(checkout)

    def _topics(self, email: str) -> dict[str, sns.Topic]:
        alarms = iam.ServicePrincipal("cloudwatch.amazonaws.com")
        key = kms.Key(self, "Key", enable_key_rotation=True)
        key.grant(alarms, "kms:Decrypt", "kms:GenerateDataKey*")
        topics = {name: sns.Topic(self, name, master_key=key, enforce_ssl=True) for name in _TIERS}
        for topic in topics.values():
            topic.grant_publish(alarms)
            topic.add_subscription(subscriptions.EmailSubscription(email))
        return topics

    def _function(self, id: str, handler: str) -> lambda_.Function:
        return lambda_.Function(
            self,
            id,
            runtime=lambda_.Runtime.PYTHON_3_14,
            architecture=lambda_.Architecture.ARM_64,
            code=lambda_.Code.from_asset(str(CODE["code"]), exclude=["__pycache__"]),
            handler=handler,
            timeout=cdk.Duration.seconds(10),
            tracing=lambda_.Tracing.ACTIVE,
            log_group=logs.LogGroup(self, f"{id}Logs", retention=logs.RetentionDays.THREE_MONTHS),
            current_version_options=lambda_.VersionOptions(removal_policy=cdk.RemovalPolicy.RETAIN),
        )

    def _alarm(self, id: str, metric: Any, threshold: float, to: str | None = None, **props: Any) -> cloudwatch.Alarm:
        defaults: dict[str, Any] = {
            "evaluation_periods": 1,
            "comparison_operator": cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
            "treat_missing_data": cloudwatch.TreatMissingData.NOT_BREACHING,
            "alarm_description": f"{id} is over its threshold. Owner: payments. Runbook: {RUNBOOK}",
        }
        alarm = cloudwatch.Alarm(self, id, metric=metric, threshold=threshold, **defaults | props)
        if to:
            self._notify(alarm, to)
        return alarm

    def _notify(self, alarm: cloudwatch.AlarmBase, to: str) -> None:
        alarm.add_alarm_action(actions.SnsAction(self.topics[to]))
        alarm.add_ok_action(actions.SnsAction(self.topics[to]))

    def _release(self, function: lambda_.Function) -> lambda_.Alias:
        id, name, version, alias = (
            function.node.id,
            function.function_name,
            function.current_version,
            function.add_alias("live"),
        )
        new = {"FunctionName": name, "Resource": f"{name}:live", "ExecutedVersion": version.version}
        counts = {
            "fc": alias.metric_errors(dimensions_map=new),
            "nc": alias.metric_invocations(dimensions_map=new),
            "fa": alias.metric_errors(),
            "na": alias.metric_invocations(),
        }
        excess = "IF(fc > 2, fc / nc - 2 * (fa - fc) / (na - nc + 1), 0)"
        rules: dict[str, tuple[Any, float]] = {
            f"Errors{window}": (
                cloudwatch.MathExpression(expression=excess, using_metrics=counts, period=minutes(window)),
                limit,
            )
            for window, limit in ((2, 0.05), (10, 0.01))
        }
        rules["Slow"] = alias.metric_duration(dimensions_map=new, statistic="p90", period=minutes(2)), 5000
        alarms = [
            self._alarm(f"{id}{rule}", metric, limit, alarm_name=f"{cdk.Aws.STACK_NAME}-{id}{rule}-{version.version}")
            for rule, (metric, limit) in rules.items()
        ]
        hook = self._function(f"{id}Hook", "hook.handler")
        hook.add_environment("VERSION_ARN", version.function_arn)
        version.grant_invoke(hook)
        config = codedeploy.LambdaDeploymentConfig.CANARY_10_PERCENT_10_MINUTES
        codedeploy.LambdaDeploymentGroup(
            self, f"{id}Group", alias=alias, alarms=alarms, pre_hook=hook, deployment_config=config
        )
        self.dashboard.add_widgets(*(cloudwatch.GraphWidget(left=[metric]) for metric, _ in rules.values()))
        return alias

    def _queue(self, worker: lambda_.Alias) -> sqs.Queue:
        kept: dict[str, Any] = {"enforce_ssl": True, "removal_policy": cdk.RemovalPolicy.RETAIN}
        dead = sqs.Queue(self, "DeadLetters", retention_period=cdk.Duration.days(14), **kept)
        redrive = sqs.DeadLetterQueue(queue=dead, max_receive_count=5)
        queue = sqs.Queue(self, "Queue", visibility_timeout=minutes(1), dead_letter_queue=redrive, **kept)
        worker.add_event_source(sources.SqsEventSource(queue, report_batch_item_failures=True, max_concurrency=10))
        levels = {
            "Age": (queue.metric_approximate_age_of_oldest_message(), 600, "Page"),
            "Depth": (queue.metric_approximate_number_of_messages_visible(), 3000, "Ticket"),
            "DeadLetterDepth": (dead.metric_approximate_number_of_messages_visible(), 0, "Ticket"),
        }
        for id, (metric, limit, to) in levels.items():
            self._alarm(id, metric, limit, to)
        self.dashboard.add_widgets(*(cloudwatch.GraphWidget(left=[metric]) for metric, _, _ in levels.values()))
        return queue

    def _api(self, handler: lambda_.Alias) -> None:
        api = apigateway.LambdaRestApi(
            self,
            "Api",
            handler=handler,
            rest_api_name=f"{self.stack_name}-checkout",
            default_method_options=apigateway.MethodOptions(authorization_type=apigateway.AuthorizationType.IAM),
            deploy_options=apigateway.StageOptions(
                access_log_destination=apigateway.LogGroupLogDestination(logs.LogGroup(self, "AccessLogs")),
                throttling_rate_limit=100,
                throttling_burst_limit=200,
                tracing_enabled=True,
            ),
        )
        self._slo("Availability", 99.9, api.metric_server_error(), api.metric_count())
        self._slo("Latency", 99, api.metric_latency(statistic="TC(1000:)"), api.metric_count())
        silent = {
            "comparison_operator": cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
            "treat_missing_data": cloudwatch.TreatMissingData.BREACHING,
        }
        self._alarm("NoTraffic", api.metric_count(), 1, "Page", **silent)

    def _slo(self, id: str, goal: float, bad: cloudwatch.Metric, total: cloudwatch.Metric) -> None:
        kind = signals.CfnServiceLevelObjective

        def query(name: str, metric: cloudwatch.Metric) -> list[Any]:
            dimensions = [
                kind.DimensionProperty(name=key, value=value) for key, value in (metric.dimensions or {}).items()
            ]
            which = kind.MetricProperty(
                namespace=metric.namespace, metric_name=metric.metric_name, dimensions=dimensions
            )
            return [
                kind.MetricDataQueryProperty(
                    id=name,
                    return_data=True,
                    metric_stat=kind.MetricStatProperty(metric=which, period=60, stat=metric.statistic),
                )
            ]

        def ratio(window: int) -> cloudwatch.MathExpression:
            return cloudwatch.MathExpression(
                expression="bad / total", using_metrics={"bad": bad, "total": total}, period=minutes(window)
            )

        counts = kind.RequestBasedSliMetricProperty(
            total_request_count_metric=query("total", total),
            monitored_request_count_metric=kind.MonitoredRequestCountMetricProperty(bad_count_metric=query("bad", bad)),
        )
        interval = kind.IntervalProperty(
            rolling_interval=kind.RollingIntervalProperty(duration=30, duration_unit="DAY")
        )
        kind(
            self,
            id,
            name=f"{self.stack_name}-{id}",
            description=f"Owner: payments. Runbook: {RUNBOOK}",
            goal=kind.GoalProperty(attainment_goal=goal, interval=interval),
            request_based_sli=kind.RequestBasedSliProperty(request_based_sli_metric=counts),
        )
        for to, tiers in _TIERS.items():
            burning = [
                cloudwatch.AlarmRule.all_of(
                    *(
                        self._alarm(f"{id}{to}{window}", ratio(window), factor * (100 - goal) / 100)
                        for window in windows
                    )
                )
                for *windows, factor in tiers
            ]
            composite = cloudwatch.CompositeAlarm(
                self,
                f"{id}{to}",
                composite_alarm_name=f"{self.stack_name}-{id}{to}",
                alarm_description=f"{id} is burning its budget. Owner: payments. Runbook: {RUNBOOK}",
                alarm_rule=cloudwatch.AlarmRule.any_of(*burning),
            )
            self._notify(composite, to)
        self.dashboard.add_widgets(*(cloudwatch.GraphWidget(left=[metric]) for metric in (ratio(60), ratio(5), total)))
