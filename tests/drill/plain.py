"""Small hand-written templates, and the drill's summary of one."""

from safe_deploy.drill.scene import Settings
from safe_deploy.drill.summary import summarize
from safe_deploy.drill.verdicts import drill
from safe_deploy.template.load import load

PAGER = {"Pager": {"Type": "AWS::SNS::Topic", "Properties": {"Subscription": [{"Protocol": "email", "Endpoint": "a"}]}}}


def summary_of(resources, *, handler_ms=100, **options):
    graph = load(resources if "Resources" in resources else {"Resources": resources})
    return summarize(drill(graph, None, Settings(runs=24, handler_ms=handler_ms), **options))


def verdicts(summary, name):
    (target,) = [each for each in summary["targets"] if each["name"] == name]
    return {each["name"]: each["verdict"] for each in target["incidents"]}


def ref(id):
    return {"Ref": id}


def arn(id):
    return {"Fn::GetAtt": [id, "Arn"]}


def resource(kind, rpm=None, **properties):
    declared = {} if rpm is None else {"Metadata": {"SafeDeploy": {"ExpectedRpm": rpm}}}
    return {"Type": f"AWS::{kind}", "Properties": properties, **declared}


def metric(namespace, name, **dimensions):
    pairs = [{"Name": key, "Value": value} for key, value in dimensions.items()]
    return {"Namespace": namespace, "MetricName": name, "Dimensions": pairs}


def alarm(on, **changes):
    usual = {
        "Statistic": "Sum",
        "Period": 300,
        "EvaluationPeriods": 1,
        "Threshold": 20,
        "ComparisonOperator": "GreaterThanThreshold",
        "TreatMissingData": "notBreaching",
        "AlarmActions": [ref("Pager")],
    }
    return resource("CloudWatch::Alarm", **on | usual | changes)


def released(name, *alarms, rpm=None):
    """A Node function with a canary of 10% for ten minutes."""
    policy = {"CodeDeployLambdaAliasUpdate": {"DeploymentGroupName": ref(f"{name}Group")}}
    version = {"Fn::GetAtt": [f"{name}Version", "Version"]}
    return {
        "App": resource("CodeDeploy::Application", ComputePlatform="Lambda"),
        name: resource("Lambda::Function", Runtime="nodejs22.x", Handler="a.b", Timeout=10),
        f"{name}Version": resource("Lambda::Version", FunctionName=ref(name)),
        f"{name}Alias": resource("Lambda::Alias", FunctionName=ref(name), Name="live", FunctionVersion=version)
        | {"UpdatePolicy": policy},
        f"{name}Group": resource(
            "CodeDeploy::DeploymentGroup",
            rpm,
            ApplicationName=ref("App"),
            DeploymentConfigName="CodeDeployDefault.LambdaCanary10Percent10Minutes",
            AlarmConfiguration={"Enabled": True, "Alarms": [{"Name": ref(each)} for each in alarms]},
            AutoRollbackConfiguration={"Enabled": True, "Events": ["DEPLOYMENT_STOP_ON_ALARM"]},
        ),
    }


def permitted(service, target):
    return resource(
        "Lambda::Permission",
        Action="lambda:InvokeFunction",
        Principal=f"{service}.amazonaws.com",
        FunctionName=ref(target),
    )


def queue():
    """A queue with a dead-letter queue and a worker, and no alarm."""
    return {
        "Dead": resource("SQS::Queue"),
        "Jobs": resource("SQS::Queue", RedrivePolicy={"deadLetterTargetArn": arn("Dead"), "maxReceiveCount": 3}),
        "Worker": resource("Lambda::Function", Handler="a.b", Timeout=5),
        "Mapping": resource("Lambda::EventSourceMapping", FunctionName=ref("Worker"), EventSourceArn=arn("Jobs")),
    }


def depth(id, name="ApproximateNumberOfMessagesVisible"):
    return metric("AWS/SQS", name, QueueName={"Fn::GetAtt": [id, "QueueName"]})
