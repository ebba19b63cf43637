"""Settings with which a release would break a working service, fail to deploy, or be blind."""

from functools import reduce

import aws_cdk as cdk
import pytest
from aws_cdk import aws_dynamodb as dynamodb, aws_lambda as lambda_, aws_sqs as sqs, aws_ssm as ssm

from safe_deploy import OptionError, Rollout
from safe_deploy.review.templates import review_templates
from safe_deploy.template.load import load
from safe_deploy.template.replacements import FILE
from support import function, new_stack, props, release, resources, seconds, service, template
from tools import replacements

WRAPPER = "safe_deploy_runtime.wrapper.handler"
WEB_ADAPTER = {"AWS_LAMBDA_EXEC_WRAPPER": "/opt/bootstrap"}


def acknowledge(construct, rule):
    cdk.Validations.of(construct).acknowledge(cdk.Acknowledgment(id=f"SafeDeploy::{rule}", reason="We know."))


@pytest.mark.parametrize(
    ("settings", "is_wrapped"),
    [
        ({"handler": "run.sh", "environment": WEB_ADAPTER}, False),
        ({"handler": "start.bash", "environment": WEB_ADAPTER}, False),
        ({"handler": "run.sh"}, False),
        ({"handler": "bootstrap"}, False),
        ({"handler": "main:app"}, False),
        ({"runtime": lambda_.Runtime.PYTHON_3_8}, False),
        ({"environment": {"AWS_LAMBDA_EXEC_WRAPPER": "/opt/otel-instrument"}}, True),
        ({"handler": "src/my-app/api.handler"}, True),
    ],
)
def test_only_what_is_known_to_be_safe_is_wrapped(stack, settings, is_wrapped):
    service(stack).add_api("Api", function=function(stack, **settings))
    assert props(stack, "Lambda::Function", "Fn")["Handler"] == (
        WRAPPER if is_wrapped else settings.get("handler", "index.handler")
    )
    assert bool(resources(stack, "CloudWatch::Alarm", "ShopApiReleaseDoor")) != is_wrapped


def test_the_user_can_vouch_for_an_exec_wrapper_but_not_for_a_script(stack):
    release(stack, function(stack, environment={"AWS_LAMBDA_EXEC_WRAPPER": "/opt/secrets"}), wrapper=True)
    assert props(stack, "Lambda::Function", "Fn")["Handler"] == WRAPPER
    with pytest.raises(OptionError, match=r"the handler 'run\.sh'"):
        release(other := new_stack(), function(other, handler="run.sh"), wrapper=True)


def override(*arguments):
    return lambda fn: fn.node.default_child.add_property_override(*arguments)


@pytest.mark.parametrize("in_a_stage", [False, True])
@pytest.mark.parametrize(
    ("change", "says"),
    [
        (override("Handler", "other.handler"), "takes the wrapper away"),
        (lambda fn: fn.node.default_child.add_property_deletion_override("Environment"), "environment variables"),
        (override("Layers", []), "lost the wrapper's layer"),
        (override("Runtime", "provided.al2023"), "is not Python"),
        (override("Environment.Variables.AWS_LAMBDA_EXEC_WRAPPER", "/opt/bootstrap"), "/opt/bootstrap"),
    ],
)
def test_an_override_that_undoes_the_wrapper_or_makes_it_unsafe_is_refused(change, says, in_a_stage):
    app = cdk.App()
    stack = cdk.Stack(cdk.Stage(app, "Prod") if in_a_stage else app, "Test")
    change(release(cdk.NestedStack(stack, "Inner") if in_a_stage else stack).function)
    with pytest.raises(RuntimeError, match=says):
        app.synth() if in_a_stage else template(stack)


@pytest.mark.parametrize("timeout", [900, "900"])
def test_a_timeout_that_is_raised_after_the_release_is_refused(stack, timeout):
    override("Timeout", timeout)(release(stack).function)
    with pytest.raises(RuntimeError, match="became 900 s after its release was planned for 10 s"):
        template(stack)


def test_a_function_can_read_the_flags_that_its_own_slo_rolls_back(stack):
    shop, fn = service(stack), function(stack)
    shop.add_function("Mail", function=fn)
    shop.add_flags("Flags", flags={"sale": True}).grant_read(fn)
    (policy,) = resources(stack, "IAM::Policy", "FnServiceRoleDefaultPolicy").items()
    assert "appconfig:GetLatestConfiguration" in str(policy)
    assert policy[0] in resources(stack, "Lambda::Function", "Fn").popitem()[1]["DependsOn"]
    assert "dependency-cycle" not in [each.rule for each in review_templates(load(template(stack)))]


def test_a_setting_that_comes_after_the_release_still_keeps_the_wrapper_off(stack):
    api = service(stack).add_api("Api", function=function(stack))
    api.release.function.node.default_child.environment  # noqa: B018 - jsii then hides the variables from Python
    api.release.function.add_environment(*next(iter(WEB_ADAPTER.items())))
    assert props(stack, "Lambda::Function", "Fn")["Handler"] == "index.handler"
    assert resources(stack, "CloudWatch::Alarm", "ShopApiReleaseDoor")
    assert "SafeDeploy" not in str(props(stack, "CloudWatch::Alarm", "ShopApiReleaseGross"))


def test_another_vendors_wrapper_goes_inside_ours(stack):
    fn = release(stack).function
    fn.add_environment("DD_LAMBDA_HANDLER", fn.node.default_child.handler)
    fn.node.default_child.handler = "datadog_lambda.handler.handler"
    found = props(stack, "Lambda::Function", "Fn")
    chain = [found["Environment"]["Variables"][name] for name in ("SAFE_DEPLOY_HANDLER", "DD_LAMBDA_HANDLER")]
    assert [found["Handler"], *chain] == [WRAPPER, "datadog_lambda.handler.handler", "index.handler"]


def test_a_function_with_five_layers_is_refused_with_the_remedy(stack):
    arns = [f"arn:aws:lambda:us-east-1:111111111111:layer:l{n}:1" for n in range(5)]
    layers = [lambda_.LayerVersion.from_layer_version_arn(stack, arn, arn) for arn in arns]
    release(stack, function(stack, layers=layers))
    with pytest.raises(RuntimeError, match=r"sixth layer\. Drop one, or pass wrapper=False"):
        template(stack)


def test_a_release_that_comes_after_the_function_is_settled_is_refused(stack):
    fn = release(stack).function
    template(stack)
    with pytest.raises(OptionError, match="settled it already"):
        service(stack).add_api("Api", function=fn)


def test_a_durable_function_is_refused_until_its_failures_are_answered_for():
    def durable():
        stack = new_stack()
        return release(stack, function(stack, durable_config={"execution_timeout": seconds(60)})).function

    with pytest.raises(RuntimeError, match="durable function"):
        template(durable().stack)
    acknowledge(fn := durable(), "returned-failures-unwatched")
    assert props(fn.stack, "Lambda::Function", "Fn")["Handler"] == "index.handler"


def test_the_override_has_one_trigger_on_the_ticket_topic():
    stack = new_stack(context={"safe-deploy:emergency": "all"})
    service(stack).add_api("Api", function=function(stack))
    (trigger,) = props(stack, "CodeDeploy::DeploymentGroup")["TriggerConfigurations"]
    assert set(trigger["TriggerEvents"]) == {"DeploymentStart", "DeploymentFailure", "DeploymentStop"}


@pytest.mark.parametrize(
    "arguments", [(90, 10, False), (0, 10, True), (10, 0, False), (10, 1.5, False), (10, 10, "no")]
)
def test_a_rollout_is_checked_however_it_is_made(arguments):
    with pytest.raises(OptionError):
        Rollout(*arguments)


def test_a_rollout_and_its_hooks_must_end_before_cloudformation_gives_up(stack):
    assert release(new_stack(), rollout=Rollout.canary(minutes=115)).rollout.minutes == 115
    with pytest.raises(OptionError, match=r"takes 135 minutes.*115 minutes or less"):
        release(new_stack(), rollout=Rollout.linear(every_minutes=15))
    with pytest.raises(OptionError, match="105 minutes or less"):
        release(stack, rollout=Rollout.canary(minutes=110), post_traffic_hook=function(stack, "Post", timeout=600))


def test_provisioned_concurrency_moves_from_the_version_to_the_alias(stack):
    release(stack, function(stack, current_version_options={"provisioned_concurrent_executions": 3}))
    assert "ProvisionedConcurrencyConfig" not in props(stack, "Lambda::Version")
    assert props(stack, "Lambda::Alias")["ProvisionedConcurrencyConfig"] == {"ProvisionedConcurrentExecutions": 3}


def test_provisioned_concurrency_that_is_put_on_the_version_later_is_refused(stack):
    override("ProvisionedConcurrencyConfig.ProvisionedConcurrentExecutions", 3)(release(stack).version)
    with pytest.raises(RuntimeError, match="go on being billed"):
        template(stack)


def test_async_settings_on_the_version_are_refused(stack):
    release(stack, function(stack, current_version_options={"retry_attempts": 0}))
    with pytest.raises(RuntimeError, match="to one version"):
        template(stack)


@pytest.mark.parametrize(
    "use",
    [
        lambda made: made.version.function_arn,
        lambda made: made.metric("Errors").dimensions["ExecutedVersion"],
        lambda made: made.alarms[0].alarm_name,
    ],
)
@pytest.mark.parametrize("depth", [0, 2])
def test_another_stack_may_not_use_what_changes_with_each_release(stack, use, depth):
    home = reduce(cdk.NestedStack, ["Inner"] * depth, stack)
    ssm.StringParameter(cdk.Stack(stack.node.root, "Other"), "Used", string_value=use(release(home)))
    with pytest.raises(RuntimeError, match="changes with each release"):
        template(stack)


def test_another_stack_may_use_the_alias(stack):
    ssm.StringParameter(cdk.Stack(stack.node.root, "Other"), "Used", string_value=release(stack).alias.function_arn)
    assert len(template(stack)["Outputs"]) == 1


def table(stack, key="id", kind="STRING", **settings):
    return dynamodb.Table(stack, "Table", partition_key={"name": key, "type": dynamodb.AttributeType[kind]}, **settings)


def named_after_a_queue(stack, name):
    return table(stack, table_name=sqs.Queue(stack, "Jobs", queue_name=name).queue_name).table_arn


def with_a_stream(stack, setting):
    return table(
        stack, stream=dynamodb.StreamViewType["KEYS_ONLY" if setting == "one" else "NEW_IMAGE"]
    ).table_stream_arn


def with_an_index(stack, name):
    made = table(stack)
    made.add_global_secondary_index(
        index_name=name, partition_key={"name": name, "type": dynamodb.AttributeType.STRING}
    )
    return made.table_name


CHANGES = {
    "a queue's name": (lambda stack, x: sqs.Queue(stack, "Jobs", queue_name=x).queue_url, True),
    "a table's key": (lambda stack, x: table(stack, x).table_name, True),
    "its key's type": (lambda stack, x: table(stack, kind="STRING" if x == "one" else "NUMBER").table_name, True),
    "its stream's view": (with_a_stream, True),
    "its index": (with_an_index, False),
    "in another stack": (lambda stack, x: table(cdk.Stack(stack.node.root, "Data"), x).table_name, True),
    "at one remove": (named_after_a_queue, True),
    "inside JSON": (lambda stack, x: stack.to_json_string([sqs.Queue(stack, "Jobs", queue_name=x).queue_arn]), True),
    "a value that is read": (lambda stack, x: ssm.StringParameter(stack, "Mode", string_value=x).string_value, True),
    "a parameter's default": (lambda stack, x: cdk.CfnParameter(stack, "Mode", default=x).value_as_string, True),
    "a list's item": (
        lambda stack, x: cdk.Fn.select(
            0, cdk.CfnParameter(stack, "L", type="CommaDelimitedList", default=x).value_as_list
        ),
        True,
    ),
    "a custom resource's input": (
        lambda stack, x: cdk.CustomResource(stack, "C", service_token="t", properties={"In": x}).get_att_string("Out"),
        True,
    ),
    "no replacement": (lambda stack, x: sqs.Queue(stack, "Jobs", delivery_delay=seconds(len(x))).queue_url, False),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_replaced_resource_releases_the_functions_that_read_it(name):
    value, releases = CHANGES[name]

    def versions(setting):
        stack = new_stack()
        release(stack).function.add_environment("VALUE", value(stack, setting))
        return list(resources(stack, "Lambda::Version"))

    assert versions("one") == versions("one")
    assert (versions("one") != versions("other")) == releases


def test_a_number_that_a_parameter_sets_releases_the_function_when_its_default_changes():
    def versions(default):
        stack = new_stack()
        size = cdk.CfnParameter(stack, "Size", type="Number", default=default).value_as_number
        release(stack, function(stack, memory_size=size))
        return list(resources(stack, "Lambda::Version"))

    assert versions(128) == versions(128) != versions(256)


def test_what_replaces_a_resource_agrees_with_cloudformations_schemas():
    assert FILE.read_text() == replacements.text()


def test_a_new_api_with_a_probe_is_quiet_for_the_whole_warm_up(stack):
    service(stack, expected_rpm=600).add_api("Api", function=function(stack), probe_path="/health")
    alarms = [each["Properties"] for each in resources(stack, "CloudWatch::Alarm").values()]
    on_silence = [each["WarmUpConfiguration"] for each in alarms if each["TreatMissingData"] == "breaching"]
    assert [each["OnlyStartEvaluatingAfterWarmUpPeriodEnds"] for each in on_silence] == [True, True]


def test_fifo_batches_are_refused_unless_they_are_acknowledged():
    def jobs():
        stack = new_stack()
        return service(stack).add_queue("Jobs", worker=function(stack), fifo=True, batch_size=10)

    with pytest.raises(RuntimeError, match="without an attempt"):
        template(cdk.Stack.of(jobs()))
    for queue in (jobs(), jobs().queue):
        acknowledge(queue, "fifo-batch-spends-receives")
        assert props(cdk.Stack.of(queue), "Lambda::EventSourceMapping")["BatchSize"] == 10
