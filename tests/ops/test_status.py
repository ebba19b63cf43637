"""`status`, `test-page` and `runbook`, on the example's template."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import aws_cdk as cdk
import pytest

from safe_deploy.ops import paging, status, status_tables
from safe_deploy.template.load import load
from stacks.checkout import CheckoutStack
from support import template

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def example():
    return template(CheckoutStack(cdk.App(), "Checkout", email="oncall@example.com"))


def test_burn_and_time_left_come_from_the_last_hour(aws, example):
    graph = load(example)
    up, fast = (each.name for each in graph.of_type("ApplicationSignals::ServiceLevelObjective"))
    query = [{"Id": "a", "Expression": "1"}]
    counts = {"TotalRequestCountMetric": query, "MonitoredRequestCountMetric": {"BadCountMetric": query}}
    report = {"Arn": "a" * 20, "Name": up, "BudgetStatus": "OK", "Attainment": 99.95}
    report |= {"TotalBudgetRequests": 1000, "BudgetRequestsRemaining": 500}
    report["RequestBasedSli"] = {"RequestBasedSliMetric": counts}
    missing = {"Arn": "a" * 20, "Name": fast, "ErrorCode": "Denied", "ErrorMessage": "no"}
    reply = {"Timestamp": NOW, "Reports": [report], "Errors": [missing]}
    aws.expect("application-signals", "batch_get_service_level_objective_budget_report", reply)
    aws.expect("cloudwatch", "get_metric_data", {"MetricDataResults": [{"Values": [6000]}], "NextToken": "more"})
    for values in ([4000], [30, 20]):
        aws.expect("cloudwatch", "get_metric_data", {"MetricDataResults": [{"Values": values}]})
    first, second = status.objectives(aws, graph, NOW)
    assert (first["budget_left"], first["burn_rate"], first["hours_left"]) == pytest.approx((0.5, 5, 10))
    assert (second["problem"], second["burn_rate"]) == ("Denied", None)
    assert status.needs_attention({"slos": [first, second], "alarms": [], "queues": [], "stack_status": ""})
    assert status.needs_attention({"stack_status": "UPDATE_ROLLBACK_COMPLETE"})


def test_a_firing_composite_is_listed_with_its_severity(aws, example):
    graph = load(example)
    page = graph.of_type("CloudWatch::CompositeAlarm")[0]
    aws.expect("cloudwatch", "describe_alarms", {"CompositeAlarms": [{"AlarmName": page.name, "StateValue": "ALARM"}]})
    assert list(status.firing(aws, graph)) == [{"name": page.title, "severity": "page", "since": None}]


def test_the_page_shows_names_as_text_and_no_account():
    alarm = {"name": "<script>prod-123456789012 arn:aws:sns:x", "severity": "page", "since": None}
    found = {
        "time": "now",
        "alarms": [alarm],
        "slos": [],
        "releases": [],
        "rollouts": [],
        "queues": [],
        "killed_flags": [],
    }
    assert "<td>&lt;script&gt;prod-… …</td>" in status_tables.page(found, "Bad")


@pytest.mark.parametrize("history", ["Successfully executed action", "Failed to execute action"])
def test_a_test_page_uses_an_alarm_of_its_own_and_removes_it(aws, example, history):
    graph = load(example)
    both = zip(graph.of_type("CloudWatch::CompositeAlarm"), ("OnCallPage", "OnCallTicket"), strict=False)
    live = [{"AlarmName": alarm.name, "AlarmActions": [f"arn:aws:sns:::{topic}"]} for alarm, topic in both]
    aws.expect("cloudwatch", "describe_alarms", {"CompositeAlarms": live})
    (topic,) = paging.topics(aws, graph, "page")
    waiting = {"SubscriptionArn": "PendingConfirmation", "Protocol": "https", "Endpoint": "https://example.com/SECRET"}
    aws.expect("sns", "list_subscriptions_by_topic", {"Subscriptions": [waiting]}, TopicArn=topic)
    for operation, reply in [
        ("put_metric_alarm", {}),
        ("set_alarm_state", {}),
        ("describe_alarm_history", {}),
        ("describe_alarm_history", {"AlarmHistoryItems": [{"HistorySummary": history}]}),
        ("set_alarm_state", {}),
        ("delete_alarms", {}),
    ]:
        aws.expect("cloudwatch", operation, reply)
    result = paging.send_test(aws, topic, sleep=lambda _: None)
    assert "OnCallPage" in topic
    assert (result["delivered"], result["unconfirmed"]) == (history[0] == "S", ["an https endpoint"])


def test_the_runbook_gives_budgets_commands_and_costs(command, example, tmp_path):
    hostile = json.dumps(example).replace("Owner: payments", "Owner: <b>[x](y)")
    (tmp_path / "t.json").write_text(hostile)
    code, said = command("runbook", tmp_path / "t.json", "--stack", "Prod")
    assert code == 0
    for expected in (
        "| 99.9% | 30 days | 43 min of total failure, or 25,920 requests |",
        "`safe-deploy dlq peek Prod CheckoutOrdersDeadLettersAC3A41A9`",
        "`safe-deploy rollback Prod PlaceOrder",
        "`safe-deploy abort Prod Fulfil",
        r"Owner: \<b\>\[x\](y)",
        "| Composite alarms | 4 | $0.50 | $2.00 |",
    ):
        assert expected in said


def test_missing_credentials_are_one_line_and_the_cdk_is_never_loaded():
    env = {name: value for name, value in os.environ.items() if "_KEY" not in name}
    env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:9"
    code = "import sys; from safe_deploy.cli import main; print(main(['status', 'A']), 'aws_cdk' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("\n"), "credentials" in done.stderr) == ("2 False\n", 1, True)
