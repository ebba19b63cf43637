"""What AWS answers, where the emulator does not."""

import json
import re
from datetime import UTC, datetime


def script_history(cloud, *deployments):
    """Oldest first, each is its versions, or None if it names none, or the error that it answers with."""
    by_id = {f"d-{number}": each for number, each in enumerate(deployments, 1)}

    def info(id):
        status = "Succeeded" if isinstance(by_id[id], tuple) else "Stopped"
        return {"deploymentId": id, "status": status, "createTime": datetime.fromtimestamp(int(id[2:]), UTC)}

    def targets(**call):
        return each if isinstance(each := by_id[call["deploymentId"]], str) else {"targetIds": ["shop:live"]}

    def listed(**call):
        """AppConfig has a call of the same name."""
        return {"deployments": [*by_id]} if "Failed" in call.get("includeOnlyStatuses", []) else {}

    def target(**call):
        found = dict(zip(("currentVersion", "targetVersion"), by_id[call["deploymentId"]] or (), strict=False))
        return {"deploymentTarget": {"lambdaTarget": {"lambdaFunctionInfo": found}}}

    cloud.answers |= {
        "ListDeployments": listed,
        "BatchGetDeployments": lambda **call: {"deploymentsInfo": [info(id) for id in call["deploymentIds"]]},
        "ListDeploymentTargets": targets,
        "GetDeploymentTarget": target,
    }


def script_quiet_stack(cloud, graph):
    """Every alarm is OK, every budget whole, every queue empty, and each alias on version 2."""
    alarms = [
        {"AlarmName": each.name, "StateValue": "OK", "AlarmActions": [arn.symbol for arn in each["AlarmActions"]]}
        for each in graph.of_type("CloudWatch::Alarm", "CloudWatch::CompositeAlarm")
    ]
    reports = [
        {"Arn": "a" * 20, "Name": each.name, "BudgetStatus": "OK", "Attainment": 100.0}
        for each in graph.of_type("ApplicationSignals::ServiceLevelObjective")
    ]
    cloud.answers |= {
        "DescribeAlarms": {"MetricAlarms": alarms},
        "BatchGetServiceLevelObjectiveBudgetReport": {"Timestamp": 0, "Reports": reports, "Errors": []},
        "GetMetricData": {},
        "GetQueueAttributes": lambda **call: {"Attributes": dict.fromkeys(call["AttributeNames"], "0")},
        "ListDeadLetterSourceQueues": {"queueUrls": []},
        "ReceiveMessage": {},
        "GetAlias": {"FunctionVersion": "2"},
        "GetFunctionConfiguration": {},
        "ListVersionsByFunction": {"Versions": [{"Version": "1"}, {"Version": "2"}]},
        "ListAliases": {},
        "ListDeployments": {},
    }


def mangled(reply):
    """GetTemplate's reply as AWS gives it, which the emulator does not imitate."""
    text = json.dumps(reply["TemplateBody"], ensure_ascii=False)
    return reply | {"TemplateBody": json.loads(re.sub(r"[^\x00-\x7f]", "?", text))}
