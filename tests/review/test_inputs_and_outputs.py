import json

import aws_cdk as cdk
import pytest
from aws_cdk import (
    aws_cloudwatch as cloudwatch,
    aws_cloudwatch_actions as actions,
    aws_lambda as lambda_,
    aws_sns as sns,
)

from benchmarks.by_hand import ByHandStack
from safe_deploy import CanaryRelease, Review
from safe_deploy.cli import main
from stacks.checkout import CheckoutStack
from support import ROOT, function

SAM = """
Transform: AWS::Serverless-2016-10-31
Globals:
  Function: {Runtime: python3.13, Timeout: 20, CodeUri: src}
Resources:
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      Handler: app.handler
      Policies: [AmazonS3ReadOnlyAccess]
      AutoPublishAlias: live
      DeploymentPreference: {Type: Canary10Percent5Minutes, Alarms: [!Ref Errors]}
      Events:
        Jobs: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn}}
        Web: {Type: Api, Properties: {Path: /, Method: get}}
  Jobs: {Type: AWS::SQS::Queue}
  Library:
    Type: AWS::Serverless::Application
    Properties: {Location: {ApplicationId: "arn:aws:serverlessrepo:us-east-1:1:applications/a", SemanticVersion: 1.0.0}}
  Errors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions:
        - {Name: FunctionName, Value: !Ref Worker}
        - {Name: Resource, Value: !Sub "${Worker}:live"}
        - {Name: ExecutedVersion, Value: !GetAtt Worker.Version.Version}
      Statistic: Sum
      Period: 120
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
"""


@pytest.fixture
def review(capsys):
    def review(*arguments):
        code = main(["review", *map(str, arguments), "--format", "json"])
        return code, json.loads(capsys.readouterr().out)

    return review


def brief(report, *severities):
    return {(each["rule"], each["resource"]) for each in report["findings"] if each["severity"] in severities}


@pytest.fixture
def sam(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/app.py").write_text("def handler(event, context): return {'batchItemFailures': []}")
    (tmp_path / "template.yaml").write_bytes(b"\xef\xbb\xbf" + SAM.replace("\n", "\r\n").encode())
    return tmp_path / "template.yaml"


def test_sam_is_expanded_offline_and_its_handler_is_read(review, sam, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "missing")
    code, report = review(sam)
    assert (code, brief(report, "error")) == (1, {("batch-failures-ignored", "WorkerJobs")})
    assert ("returned-failures-unwatched", "WorkerAliaslive") in brief(report, "warning")
    assert ("visibility-too-short", "Jobs") in {(each["rule"], each["resource"]) for each in report["advice"]}
    assert ("unchecked", "Library") in brief(report, "note")


def test_the_drill_takes_sam_too(sam, capsys):
    assert main(["drill", str(sam), "--runs", "10", "--format", "json"]) == 0
    verdicts = {
        each["name"]: each["verdict"]
        for target in json.loads(capsys.readouterr().out)["targets"]
        for each in target["incidents"]
    }
    assert (verdicts["crashing release"], verdicts["release returns HTTP 500"]) == ("ok", "absent")


def test_sarif_points_at_the_resources_line(sam, capsys, monkeypatch):
    monkeypatch.chdir(sam.parent)
    assert main(["review", "template.yaml", "--format", "sarif", "--notes"]) == 1
    (run,) = json.loads(capsys.readouterr().out)["runs"]
    (result,) = [each for each in run["results"] if each["ruleId"] == "visibility-too-short"]
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "template.yaml"
    assert SAM.splitlines()[place["region"]["startLine"] - 1] == "  Jobs: {Type: AWS::SQS::Queue}"
    assert {each["ruleId"] for each in run["results"]} == {each["id"] for each in run["tool"]["driver"]["rules"]}


@pytest.mark.parametrize(("kind", "severities"), [(CheckoutStack, ("error", "warning")), (ByHandStack, ("error",))])
def test_our_example_and_a_correct_hand_written_stack_are_clean(review, tmp_path, kind, severities):
    app = cdk.App(outdir=str(tmp_path))
    kind(app, "Checkout", email="oncall@example.com")
    app.synth()
    code, report = review(tmp_path, "--source", ROOT / "lambda_src")
    assert (code, brief(report, *severities)) == (0, set())


def deaf_app(outdir, *, acknowledge=False, plugin=False):
    """An alarm in a stage's nested stack, whose topic in another stack shuts CloudWatch out."""
    app = cdk.App(outdir=str(outdir))
    stage = cdk.Stage(app, "Prod")
    topic = sns.Topic(cdk.Stack(stage, "Shared"), "Pages", enforce_ssl=True)
    inner = cdk.NestedStack(cdk.Stack(stage, "Outer"), "Inner")
    alarm = cloudwatch.Alarm(inner, "Errors", metric=function(inner).metric_errors(), threshold=1, evaluation_periods=1)
    alarm.add_alarm_action(actions.SnsAction(topic))
    if acknowledge:
        cdk.Validations.of(topic).acknowledge(
            cdk.Acknowledgment(id="SafeDeploy::topic-policy-blocks-alarms", reason="on purpose")
        )
    if plugin:
        cdk.Validations.of(app).add_plugins(Review())
    return app.synth().directory


def test_an_alarm_is_followed_through_stages_and_nested_stacks(review, tmp_path):
    code, report = review(deaf_app(tmp_path))
    error = report["findings"][0]
    assert (code, error["rule"], error["construct_path"]) == (
        1,
        "topic-policy-blocks-alarms",
        "Prod/Shared/Pages/Resource",
    )
    assert "Prod/Outer/Inner/Errors" in error["message"]


def test_the_plugin_stops_the_synth_unless_the_error_is_acknowledged(review, tmp_path):
    with pytest.raises(RuntimeError, match="Nobody will hear"):
        deaf_app(tmp_path / "a", plugin=True)
    assert "topic-policy-blocks-alarms" in (tmp_path / "a/validation-report.json").read_text()
    code, report = review(deaf_app(tmp_path / "b", plugin=True, acknowledge=True))
    assert (code, [each["acknowledged"] for each in report["acknowledged"]]) == (0, ["on purpose"])


def test_the_plugin_lets_an_emergency_through(tmp_path):
    app = cdk.App(outdir=str(tmp_path), context={"safe-deploy:emergency": "all"})
    CheckoutStack(app, "Checkout", email="oncall@example.com")
    cdk.Validations.of(app).add_plugins(Review())
    assert app.synth().stacks


@pytest.mark.parametrize("exclude", [[], ["__pycache__"]])
def test_bytecode_in_a_released_asset(review, tmp_path, exclude):
    (tmp_path / "src/__pycache__").mkdir(parents=True)
    (tmp_path / "src/__pycache__/a.pyc").write_text("x")
    stack = cdk.Stack(cdk.App(outdir=str(tmp_path / "out")), "S")
    CanaryRelease(
        stack, "R", function=function(stack, code=lambda_.Code.from_asset(str(tmp_path / "src"), exclude=exclude))
    )
    rules = {rule for rule, _ in brief(review(stack.node.scope.synth().directory)[1], "warning")}
    assert rules == (set() if exclude else {"bytecode-in-asset"})


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: *a{n - 1}, x{n}: 1}}\n" for n in range(1, 1000))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no Resources"),
        (b"\x89PNG\x00\xff", "neither JSON nor YAML"),
        (b"a: [", "neither JSON nor YAML"),
        (b"Resources: {A: 1}", "A has no Type"),
        (b"[" * 100_000, "nested deeper"),
        (b"a: " + b"[" * 200, "nested deeper"),
        (b"&a [*a]", "nested deeper"),
        (BOMB.encode(), "over the limit"),
        (MERGE_BOMB.encode(), "over the limit"),
        (b" " * 10_000_001, "over the limit"),
        (b"Resources: {A: {Type: AWS::Serverless::Function}}", "SAM cannot expand"),
        (b"Resources: {A: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: t.yaml}}}", "nests itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_template_gets_one_line_and_exits_with_two(tmp_path, capsys, content, message):
    (tmp_path / "t.yaml").write_bytes(content)
    assert main(["review", str(tmp_path / "t.yaml")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


INCLUDING = """
Transform: AWS::Serverless-2016-10-31
Parameters: {Alias: {Type: String}}
Resources:
  Api:
    Type: AWS::Serverless::KIND
    Properties:
      StageName: prod
      Auth: {DefaultAuthorizer: Own, Authorizers: {Own: {FunctionArn: !GetAtt Fn.Arn, MORE}}}
      DefinitionBody: {Fn::Transform: {Name: AWS::Include, Parameters: {Location: api.yaml}}}
  Fn:
    Type: AWS::Serverless::Function
    Properties:
      <<: {Runtime: python3.13, Handler: app.handler, Timeout: 60}
      AutoPublishAlias: !Ref Alias
      Events: {Jobs: {Type: SQS, Properties: {Queue: !GetAtt Jobs.Arn}}}
  Jobs: {Type: AWS::SQS::Queue}
  Grant:
    Type: AWS::Lambda::Permission
    Properties: {FunctionName: !Ref Fn, Action: lambda:InvokeFunction, Principal: apigateway.amazonaws.com}
"""
DEFINITION = """
openapi: 3.0.1
paths:
  /: {get: {x-amazon-apigateway-integration: {uri: {Fn::Sub: "functions/${Fn.Arn}/invocations"}}}}
"""


@pytest.mark.parametrize("is_here", [True, False])
@pytest.mark.parametrize(("kind", "more"), [("Api", ""), ("HttpApi", "AuthorizerPayloadFormatVersion: 2.0")])
def test_sam_with_an_included_definition_a_merge_and_an_open_alias_is_reviewed(review, tmp_path, kind, more, is_here):
    (tmp_path / "t.yaml").write_text(INCLUDING.replace("KIND", kind).replace("MORE", more))
    if is_here:
        (tmp_path / "api.yaml").write_text(DEFINITION)
    _, report = review(tmp_path / "t.yaml")
    assert brief(report, "error") == {("visibility-too-short", "Jobs")}
    assert (("timeout-outlasts-gateway", "Fn") in brief(report, "warning")) == is_here
    assert any("included from a file" in each["message"] for each in report["findings"]) != is_here


@pytest.mark.parametrize(
    ("name", "value"), [("AWS::AccountId", "111111111111"), ("AWS::Region", "eu-west-1"), ("AWS::StackName", "shop")]
)
def test_a_pseudo_parameter_can_be_given(review, tmp_path, capsys, name, value):
    queue = {"Type": "AWS::SQS::Queue", "Condition": "Here", "Properties": {"DelaySeconds": 1e300}}
    file = tmp_path / "t.json"
    file.write_text(
        json.dumps({"Conditions": {"Here": {"Fn::Equals": [{"Ref": name}, value]}}, "Resources": {"Jobs": queue}})
    )
    assert review(file, "--parameter", f"{name}={value}")[0] == 1
    assert review(file, "--parameter", f"{name}={value[:-1]}2")[0] == 0
    assert main(["review", str(file), "--parameter", f"{name}=?"]) == 2
    assert "Pass a value such as" in capsys.readouterr().err


def test_the_plugins_report_carries_what_is_acknowledged_on_a_stage_or_the_app(review, tmp_path):
    app = cdk.App(outdir=str(tmp_path))
    stage = cdk.Stage(app, "Prod")
    stack = cdk.Stack(stage, "Shop")
    topic = sns.Topic(stack, "Pages", enforce_ssl=True)
    alarm = cloudwatch.Alarm(stack, "Errors", metric=function(stack).metric_errors(), threshold=1, evaluation_periods=1)
    alarm.add_alarm_action(actions.SnsAction(topic))
    for scope, id in (
        (app, "SafeDeploy::topic-policy-blocks-alarms"),
        (stage, "SafeDeploy::topic-has-no-subscriber"),
        (topic, "SafeDeploy::no-cannary"),
        (topic, "topic-is-fifo"),
        (topic, "AwsSolutions::SNS2"),
    ):
        cdk.Validations.of(scope).acknowledge(cdk.Acknowledgment(id=id, reason="On purpose."))
    cdk.Validations.of(app).add_plugins(Review())
    code, report = review(app.synth().directory)
    assert (code, {each["acknowledged"] for each in report["acknowledged"]}) == (0, {"On purpose."})
    assert [each["fix"] for each in report["findings"] if each["severity"] == "warning"] == [
        "The nearest is SafeDeploy::no-canary.",
        "The nearest is SafeDeploy::topic-is-fifo.",
    ]


@pytest.mark.parametrize(
    ("patterns", "stacks"),
    [
        ([], {"Prod-Shop", "Beta-Shop"}),
        (["Prod"], {"Prod-Shop"}),
        (["Beta-Shop"], {"Beta-Shop"}),
        (["*/Shop"], {"Prod-Shop", "Beta-Shop"}),
        (["Prod/*", "Beta"], {"Prod-Shop", "Beta-Shop"}),
        (["Pro"], None),
    ],
)
def test_stacks_are_chosen_by_name_or_stage_with_their_nested_stacks(review, tmp_path, capsys, patterns, stacks):
    app = cdk.App(outdir=str(tmp_path))
    for stage in ("Prod", "Beta"):
        inner = cdk.NestedStack(cdk.Stack(cdk.Stage(app, stage), "Shop"), "Inner")
        cloudwatch.Alarm(inner, "Errors", metric=function(inner).metric_throttles(), threshold=1, evaluation_periods=1)
        cdk.Validations.of(inner).acknowledge(cdk.Acknowledgment(id="SafeDeploy::typo", reason="None."))
    arguments = [app.synth().directory, *(f"--stack={each}" for each in patterns)]
    if stacks is None:
        assert main(["review", *arguments]) == 2
        assert "'Pro'. Choose from: Beta, Beta-Shop, Beta/Shop, Prod, Prod-Shop, Prod/Shop." in capsys.readouterr().err
    else:
        names = {each["stack"] for each in review(*arguments)[1]["findings"]}
        assert {name[:9] for name in names} == stacks
        assert len(names) == 2 * len(stacks)


@pytest.mark.parametrize(
    "more",
    [
        "AutoPublishAlias: !Sub 'v-${Open}'",
        "AutoPublishAlias: live, AutoPublishCodeSha256: !Ref Open",
        "Fn::Transform: {Name: AWS::Include, Parameters: {Location: 's3://shared/function.yaml'}}",
        "Events: {Fn::Transform: {Name: AWS::Include, Parameters: {Location: 's3://shared/events.yaml'}}}",
    ],
)
def test_sam_is_not_refused_for_what_only_a_deploy_settles(review, tmp_path, more):
    (tmp_path / "t.yaml").write_text(f"""
Parameters: {{Open: {{Type: String}}}}
Resources:
  Layer: {{Type: AWS::Serverless::LayerVersion, Properties: {{ContentUri: a, RetentionPolicy: !Ref Open}}}}
  Fn: {{Type: AWS::Serverless::Function, Properties: {{Runtime: python3.13, Handler: a.b, {more}}}}}
""")
    code, report = review(tmp_path / "t.yaml")
    assert (code, ("unchecked", "Fn") in brief(report, "note")) == (0, "Include" in more)
