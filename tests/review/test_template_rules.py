"""Each rule passes on correct.yaml, and fails once one thing in it is broken."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from review.edits import CORRECT, edited, found
from safe_deploy.template.values import TemplateError


def test_the_correct_stack_has_nothing_to_find():
    assert found(edited()) == set()


SLI = "Slo.RequestBasedSli.RequestBasedSliMetric"
DAYS = "Slo.Goal.Interval.RollingInterval.Duration"
BREAKS = [
    ("error topic-key-blocks-alarms Topic", "Topic.KmsMasterKeyId = alias/aws/sns"),
    ("error topic-key-blocks-alarms Topic", "Key.KeyPolicy.Statement.1 = ~"),
    ("error topic-key-blocks-alarms Topic", "Key.KeyPolicy.Statement.1.Action = kms:Decrypt"),
    ("error topic-policy-blocks-alarms Topic", "TopicPolicy.PolicyDocument.Statement.1 = ~"),
    (
        "error topic-policy-blocks-alarms Topic",
        "TopicPolicy.PolicyDocument.Statement.1.Principal.Service = events.amazonaws.com",
    ),
    ("error topic-is-fifo Topic", "Topic.FifoTopic = true"),
    ("warning topic-has-no-subscriber Topic", "Topic.Subscription = ~"),
    ("warning alarm-notifies-nobody Age", "Age.AlarmActions = ~"),
    ("warning alarm-notifies-nobody Page", "Page.ActionsEnabled = false"),
    ("warning pages-on-a-cause Age", "Age.Namespace = AWS/EC2", "Age.MetricName = CPUUtilization"),
    ("error name-collides Twin", "Twin = @Page"),
    ("error name-collides Twin", "Twin = @Live"),
    ("warning name-collides Twin", "Twin = @Api"),
    ("warning name-collides Page", "Page.AlarmName = Page"),
    ("error name-too-long Page", f"Page.AlarmName = {'x' * 256}"),
    ("error token-arithmetic Age", "Age.Threshold = 2.7e+288"),
    ("error metric-never-published Crashes", "Crashes.MetricName = Error"),
    ("error metric-never-published Crashes", "Crashes.Namespace = aws/lambda"),
    ("error metric-never-published Crashes", "Crashes.Dimensions.1 = ~"),
    ("error metric-never-published Crashes", "Crashes.Dimensions.0.Value = {'Fn::GetAtt': Fn.Arn}"),
    (
        "error metric-never-published Crashes",
        "Crashes.Dimensions = [{Name: FunctionName, Value: {'Fn::Sub': '${Fn}:${Version.Version}'}}]",
    ),
    ("error metric-never-published Crashes", "Crashes.Dimensions.1.Value = {'Fn::Sub': '${Fn}:prod'}"),
    ("error metric-never-published Crashes", "Crashes.Unit = Percent"),
    ("error metric-never-published Age", "Age.Dimensions.0.Value = {Ref: Queue}"),
    ("error metric-never-published Silence", "Silence.Dimensions.0.Value = {Ref: Api}"),
    ("error metric-never-published Silence", "Silence.Dimensions.1.Value = dev"),
    ("error metric-never-published WebPage", "WebPage.Metrics.0.MetricStat.Metric.Dimensions.0.Value = {Ref: Alb}"),
    ("error metric-never-published Slo", f"{SLI}.TotalRequestCountMetric.0.MetricStat.Metric.MetricName = count"),
    ("error burn-window-not-published SlowBurn", "SlowBurn.Dimensions.1.Value = 60"),
    ("error alarm-over-limit FastBurn", "FastBurn.EvaluationPeriods = 169"),
    ("error alarm-over-limit FastBurn", "FastBurn.Metrics.0.MetricStat.Period = 300"),
    ("error alarm-over-limit Age", "Age.Period = 10"),
    ("error alarm-cannot-fire FastBurn", "FastBurn.Threshold = 144"),
    ("error alarm-cannot-fire Crashes", "Crashes.Statistic = Average"),
    (
        "error alarm-cannot-fire Crashes",
        "Crashes.MetricName = Duration",
        "Crashes.Statistic = Maximum",
        "Crashes.Threshold = 30000",
    ),
    ("error alarm-cannot-fire Age", "Age.Threshold = 600000"),
    ("error alarm-fires-when-healthy Crashes", "Crashes.ComparisonOperator = LessThanThreshold"),
    ("error alarm-notifies-nobody Age", "Age.AlarmActions = [{'Fn::GetAtt': Topic.TopicName}]"),
    ("error metric-never-published Crashes", "Crashes.Dimensions.2.Value = $LATEST"),
    (
        "error metric-never-published WebPage",
        "WebPage.Metrics.0.MetricStat.Metric.Dimensions.0.Value = {'Fn::GetAtt': Alb.LoadBalancerName}",
    ),
    (
        "error trigger-bypasses-canary Live",
        "Flow = {Type: 'AWS::StepFunctions::StateMachine', Properties: {Definition: {Resource: {'Fn::GetAtt': "
        "Fn.Arn}}}}",
    ),
    ("error alarm-cannot-fire Answers", "Answers.Threshold = 5"),
    ("error alarm-cannot-fire SlowBurn", "Slo.Goal.AttainmentGoal = 90", "SlowBurn.Threshold = 14.4"),
    ("error silence-reads-as-healthy Silence", "Silence.TreatMissingData = ~"),
    ("warning no-traffic-unwatched Slo", "Silence = ~"),
    ("error not-a-count Slo", f"{SLI}.MonitoredRequestCountMetric.BadCountMetric.0.MetricStat.Stat = Average"),
    ("warning not-a-count FastBurn", "FastBurn.Metrics.1.MetricStat.Stat = Average"),
    ("warning mean-of-ratios WebErrors", "WebErrors.Metrics.2.Expression = AVG([blue / green, green / blue])"),
    ("error blind-without-targets WebPage", "WebPage.Metrics.2.Expression = own / total"),
    ("error slo-goal-invalid Slo", "Slo.Goal.AttainmentGoal = 0.999"),
    ("error slo-goal-invalid Slo", "Slo.Goal.AttainmentGoal = 100"),
    ("warning burn-threshold-mismatch FastBurn", f"{DAYS} = 28"),
    ("warning burn-threshold-mismatch SlowBurn", f"{DAYS} = 7"),
    ("warning burn-threshold-mismatch FastBurn", "Slo.Goal.AttainmentGoal = 99.99"),
    ("warning burn-threshold-mismatch FastBurn", "Slo.Goal.AttainmentGoal = 99"),
    ("warning slo-has-no-pager Slo", "Page = ~"),
    ("warning slo-lacks-owner-or-runbook Slo", "Slo.Description = ~"),
    ("advice api-has-no-slo Api", "Slo = ~"),
    ("advice api-not-throttled Api", "ApiStage.MethodSettings = ~"),
    ("warning first-limit Api", "ApiStage.MethodSettings.0.ThrottlingRateLimit = 1"),
    ("note first-limit Api", "ApiStage.MethodSettings.0.ThrottlingRateLimit = 5"),
    ("advice timeout-outlasts-gateway Fn", "Fn.Timeout = 30"),
    ("warning timeout-outlasts-gateway Fn", "Fn.Timeout = 60"),
    ("warning timeout-outlasts-gateway Fn", "Method.Integration.TimeoutInMillis = 5000"),
    ("error trigger-bypasses-canary Live", "Mapping.FunctionName = {Ref: Fn}"),
    ("error trigger-bypasses-canary Live", "Nightly.Targets.0.Arn = {'Fn::GetAtt': [Fn, Arn]}"),
    ("error trigger-bypasses-canary Live", "Method.Integration.Uri = {'Fn::Sub': 'functions/${Version}/invocations'}"),
    (
        "error trigger-bypasses-canary Live",
        "Old = @Live",
        "Old.Name = old",
        "Old.^UpdatePolicy = ~",
        "Mapping.FunctionName = {Ref: Old}",
    ),
    ("error alias-on-latest Live", "Live.FunctionVersion = $LATEST"),
    ("warning no-canary Fn", "Live.^UpdatePolicy = ~"),
    ("warning no-canary Group", "Live.^UpdatePolicy = ~"),
    ("error no-rollback-alarms Live", "Group.AlarmConfiguration.Enabled = false"),
    (
        "error no-rollback-alarms Live",
        "Group.AlarmConfiguration.Alarms.1 = ~",
        "Crashes.Dimensions = [{Name: FunctionName, Value: {Ref: Hook}}]",
    ),
    ("warning no-rollback-alarms Live", "Group.AlarmConfiguration = ~"),
    ("error no-rollback-alarms Web", "Web.DeploymentConfiguration.Alarms = ~"),
    ("error no-automatic-rollback Live", "Group.AutoRollbackConfiguration.Events = [DEPLOYMENT_FAILURE]"),
    ("error no-automatic-rollback Web", "Web.DeploymentConfiguration.Alarms.Rollback = false"),
    (
        "error too-many-rollback-alarms Live",
        f"Group.AlarmConfiguration.Alarms = {[{'Name': f'a{n}'} for n in range(11)]}",
    ),
    ("warning composite-rollback-alarm Live", "Group.AlarmConfiguration.Alarms.1.Name = {Ref: Page}"),
    ("warning rollback-alarm-diluted Live", "Crashes.Dimensions.2 = ~"),
    ("warning rollback-alarm-keeps-state Live", "Crashes.AlarmName = ~"),
    ("warning rollback-alarm-fires-at-start Live", "Crashes.TreatMissingData = breaching"),
    ("warning rollback-alarm-fires-at-start Web", "WebErrors.AlarmActions = [{Ref: Topic}]"),
    ("warning returned-failures-unwatched Live", "Group.AlarmConfiguration.Alarms.1 = ~"),
    ("error rollback-alarm-too-slow Live", "Crashes.Period = 300", "Crashes.DatapointsToAlarm = 3"),
    ("advice slow-to-undo Live", "Crashes.Period = 300", "Answers.Period = 300"),
    ("advice slow-to-undo Live", "Version.^DeletionPolicy = ~"),
    ("warning timeout-outlasts-canary Live", "Fn.Timeout = 900"),
    ("warning timeout-outlasts-canary Live", "Fn.Timeout = 300"),
    ("error dependency-cycle Live", "Answers.Dimensions.1.Value = {Ref: ApiStage}"),
    ("error dependency-cycle Live", "Hook.Environment.Variables.TARGET = {Ref: Live}"),
    ("warning version-not-renewed Version", "Version.CodeSha256 = ~"),
    ("warning version-not-renewed Version", "Fn.Environment.Variables.LEVEL = {Ref: Secret}"),
    (
        "warning version-not-renewed Version",
        "Layer = {Type: 'AWS::Lambda::LayerVersion'}",
        "Fn.Layers = [{Ref: Layer}]",
    ),
    ("error async-settings-miss-alias Async", "Async.Qualifier = $LATEST"),
    ("advice async-failures-lost Fn", "Async = ~"),
    ("error hook-may-hang Hook", "Role.Policies = ~"),
    ("error hook-may-hang Hook", "Hook.Code.ZipFile = check()"),
    ("warning hook-may-hang Hook", "Hook.Code.ZipFile = check(); put_lifecycle_event_hook_execution_status()"),
    ("warning hook-may-hang Hook", "Hook.Timeout = ~"),
    ("error visibility-too-short Queue", "Queue.VisibilityTimeout = 5"),
    ("advice visibility-too-short Queue", "Mapping.MaximumBatchingWindowInSeconds = 1"),
    ("warning visibility-too-short Queue", "Queue.VisibilityTimeout = 10"),
    ("warning no-dead-letter-queue Queue", "Queue.RedrivePolicy = ~"),
    ("error retries-outlast-retention Queue", "Queue.MessageRetentionPeriod = 200"),
    ("warning dead-letters-expire-early Dead", "Dead.MessageRetentionPeriod = ~"),
    ("error dead-letters-expire-early Dead", "Dead.MessageRetentionPeriod = 60"),
    ("error dead-letter-type-mismatch Dead", "Queue.FifoQueue = true"),
    ("error dead-letter-alarm-blind DeadDepth", "DeadDepth.MetricName = NumberOfMessagesSent"),
    ("warning failure-queue-unwatched Dead", "DeadDepth.AlarmActions = ~"),
    ("warning failure-queue-unwatched Failures", "FailuresSent = ~"),
    ("advice backlog-unwatched Queue", "Age = ~"),
    ("note queue-not-retained Queue", "Queue.^DeletionPolicy = ~"),
    ("error batch-failures-ignored Mapping", "Mapping.FunctionResponseTypes = ~"),
    ("advice batch-failures-ignored Mapping", "Mapping.FunctionResponseTypes = ~", "Fn.Code.ZipFile = pass"),
    ("warning worker-will-be-throttled Mapping", "Fn.ReservedConcurrentExecutions = 5"),
    ("warning ecs-update-cannot-release Web", "Web.DeploymentController.Type = CODE_DEPLOY"),
    ("error ecs-alarm-on-one-group Web", "WebErrors.Metrics.1 = ~", "WebErrors.Metrics.1.Expression = blue"),
]


@pytest.mark.parametrize("case", BREAKS, ids=lambda case: f"{case[0]}: {case[1][:40]}")
def test_one_mistake_is_found(case):
    assert tuple(case[0].split()) in found(edited(*case[1:]))


@pytest.mark.parametrize(
    "edits",
    [
        [f"{DAYS} = 7", "FastBurn.Threshold = 0.336", "SlowBurn.Threshold = 1.4"],
        ["Slo.Goal.Interval = {CalendarInterval: {Duration: 1, DurationUnit: MONTH}}"],
        ["TopicPolicy = ~", "Topic.KmsMasterKeyId = ~"],
        [
            "Key.KeyPolicy.Statement.1.Action = 'kms:*'",
            "Topic.KmsMasterKeyId = {Ref: Name}",
            "Name = {Type: 'AWS::KMS::Alias', Properties: {AliasName: alias/a, TargetKeyId: {Ref: Key}}}",
        ],
        [
            "Topic.Subscription = ~",
            "Sub = {Type: 'AWS::SNS::Subscription', Properties: {TopicArn: {Ref: Topic}, Protocol: email}}",
        ],
        [
            "Fn.FunctionName = {'Fn::Sub': 'shop-${Secret}'}",
            "Crashes.Dimensions.0.Value = {'Fn::Sub': 'shop-${Secret}'}",
        ],
        ["Twin = @Page", "Twin.^Condition = Never"],
        [
            "Queue.VisibilityTimeout = '60'",
            'Queue.RedrivePolicy = {\'Fn::Sub\': \'{"deadLetterTargetArn": "${Dead.Arn}", "maxReceiveCount": 5}\'}',
        ],
        [
            "Answers.MetricName = Declined",
            "Answers.Namespace = Shop",
            "Answers.Dimensions = ~",
            "Filter = {Type: 'AWS::Logs::MetricFilter', Properties: {MetricTransformations: [{MetricNamespace: Shop, "
            "MetricName: Declined}]}}",
        ],
    ],
)
def test_another_correct_way_is_not_faulted(edits):
    assert found(edited(*edits)) == set()


@pytest.mark.parametrize(
    ("edit", "resource"),
    [
        ("Queue.VisibilityTimeout = {Ref: Secret}", "Queue"),
        ("Topic.KmsMasterKeyId = {'Fn::ImportValue': key}", "Topic"),
        ("Age.AlarmActions = ['arn:aws:sns:us-east-1:111111111111:elsewhere']", "Age"),
        ("Answers.Namespace = Mine", "Answers"),
        ("Group.AlarmConfiguration.Alarms.1.Name = elsewhere", "Live"),
        ("Slo.Goal.AttainmentGoal = '{{resolve:ssm:goal}}'", "Slo"),
        ("Inner = {Type: 'AWS::CloudFormation::Stack', Properties: {TemplateURL: 'https://example.com/t'}}", "Inner"),
        ("Fn::ForEach::Queues = [Name, [a], {}]", "Fn::ForEach::Queues"),
    ],
)
def test_what_cannot_be_resolved_is_unchecked_and_no_error(edit, resource):
    findings = found(edited(edit))
    assert ("note", "unchecked", resource) in findings
    assert "error" not in {severity for severity, _, _ in findings}


def test_a_parameter_decides_a_condition():
    assert ("advice", "no-canary", "Live") in found(edited(), Stage="dev")


@pytest.mark.parametrize(("reason", "stands"), [("It is a test queue.", False), ("''", True)])
def test_an_acknowledgement_needs_a_reason(reason, stands):
    template = edited(
        "Queue.VisibilityTimeout = 5", f"Queue.^Metadata.SafeDeploy.Acknowledge.visibility-too-short = {reason}"
    )
    assert bool(found(template)) == stands


def paths(value, above=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [found for key, child in children for found in [(*above, key), *paths(child, (*above, key))]]


ODD = [
    None,
    0,
    -1,
    1e308,
    "",
    "x",
    [],
    [[]],
    {},
    {"a": 1},
    True,
    {"Ref": "Secret"},
    {"Ref": "Live"},
    {"Fn::Select": [9, []]},
    {"Fn::If": ["No", 1, 2]},
]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(paths(json.loads(CORRECT))), st.sampled_from(ODD)), min_size=1, max_size=6))
def test_no_malformed_template_crashes_it(changes):
    template = json.loads(CORRECT)
    for path, value in sorted(changes, key=lambda change: -len(change[0])):
        parent = template
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
    try:
        assert all(severity in ("error", "warning", "note", "advice") for severity, _, _ in found(template))
    except TemplateError as refusal:
        assert "\n" not in str(refusal)  # noqa: PT017
