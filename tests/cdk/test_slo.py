import re

import pytest
from aws_cdk import (
    aws_apigatewayv2 as apigatewayv2,
    aws_cloudwatch as cloudwatch,
    aws_ec2 as ec2,
    aws_elasticloadbalancingv2 as elb,
)

from safe_deploy import CanaryRelease, Sli, Slo
from support import contact, function, metrics_read, new_stack, props, resources, seconds, text

TIERS = ("Fast", "Slow", "Leak")
SLO = "ApplicationSignals::ServiceLevelObjective"


def count(name):
    return cloudwatch.Metric(namespace="Shop", metric_name=name, statistic="Sum")


def slo(stack, sli=None, **options):
    return Slo(
        stack, "Slo", sli=sli or Sli.from_metrics(bad=count("Bad"), total=count("All")), **contact(stack), **options
    )


def window(stack, name):
    alarm = props(stack, "CloudWatch::Alarm", f"Slo{name}")
    return alarm["Metrics"][0]["MetricStat"]["Period"] // 60, alarm["Threshold"]


def counted(stack):
    metric = props(stack, SLO)["RequestBasedSli"]["RequestBasedSliMetric"]
    return metric["MonitoredRequestCountMetric"]["BadCountMetric"], metric["TotalRequestCountMetric"]


@pytest.mark.parametrize(
    ("objective", "days", "fast", "slow", "leak"),
    [
        (99.9, 30, 0.0144, 0.006, 0.001),
        (99.9, 28, 0.01344, 0.0056, 0.001),
        (99.9, 7, 0.00336, 0.0014, 0.001),
        (99.9, 90, 0.0432, 0.018, 0.003),
        (90, 30, 0.5, 0.5, 0.1),
    ],
)
def test_thresholds_follow_the_objective_and_period(stack, objective, days, fast, slow, leak):
    slo(stack, objective=objective, period_days=days)
    assert [window(stack, f"{tier}BurnLong") for tier in TIERS] == [(60, fast), (360, slow), (4320, leak)]
    assert [window(stack, f"{tier}BurnShort") for tier in TIERS] == [(5, fast), (30, slow), (360, leak)]
    assert props(stack, SLO)["Goal"] == {
        "AttainmentGoal": objective,
        "Interval": {"RollingInterval": {"Duration": days, "DurationUnit": "DAY"}},
    }
    assert [each["LookBackWindowMinutes"] for each in props(stack, SLO)["BurnRateConfigurations"]] == [
        5,
        30,
        60,
        360,
        4320,
    ]


def test_one_composite_pages_one_tickets_and_both_announce_recovery(stack):
    slo(stack)
    page, ticket = (props(stack, "CloudWatch::CompositeAlarm", f"Slo{name}") for name in ("Page", "Ticket"))
    assert (
        re.sub(r'ALARM\("<Slo(\w+)>"\)', r"\1", text(page["AlarmRule"]))
        == "(FastBurnLong AND FastBurnShort) OR (SlowBurnLong AND SlowBurnShort)"
    )
    for alarm, topic in ((page, "<OnCallPage>"), (ticket, "<OnCallTicket>")):
        assert [text(each) for each in alarm["AlarmActions"] + alarm["OKActions"]] == [topic, topic]


@pytest.mark.parametrize(
    ("rpm", "period", "periods", "topic"),
    [
        (600, 60, 5, "Page"),
        (2, 60, 70, "Page"),
        (0.05, 3600, 47, "Page"),
        (0.0001, 3600, 168, "Page"),
        (None, 3600, 24, "Ticket"),
    ],
)
def test_the_no_traffic_alarm_is_sized_from_the_expected_traffic(stack, rpm, period, periods, topic):
    slo(stack, expected_rpm=rpm)
    alarm = props(stack, "CloudWatch::Alarm", "SloNoTraffic")
    assert (alarm["Period"], alarm["EvaluationPeriods"], alarm["TreatMissingData"]) == (period, periods, "breaching")
    assert text(alarm["AlarmActions"][0]) == f"<OnCall{topic}>"


def test_silence_can_be_declared_normal(stack):
    slo(stack, expected_rpm=0)
    assert not resources(stack, "CloudWatch::Alarm", "SloNoTraffic")


def balancer(stack):
    return elb.ApplicationLoadBalancer(stack, "Alb", vpc=ec2.Vpc(stack, "Vpc"))


def test_a_balancers_total_comes_from_status_counts(stack):
    slo(stack, Sli.load_balancer(balancer(stack)))
    bad, total = ({name for _, name, _, _ in metrics_read(queries)} for queries in counted(stack))
    assert bad == {"HTTPCode_Target_5XX_Count", "HTTPCode_ELB_5XX_Count"}
    assert total == bad | {f"HTTPCode_Target_{n}XX_Count" for n in (2, 3, 4)}


@pytest.mark.parametrize(
    ("sli", "expected"),
    [
        (
            lambda s: Sli.load_balancer(balancer(s), slower_than=seconds(2)),
            ("AWS/ApplicationELB", "TargetResponseTime", "TC(2:)", {"LoadBalancer": "<Alb>"}),
        ),
        (
            lambda s: Sli.http_api(apigatewayv2.HttpApi(s, "Http")),
            ("AWS/ApiGateway", "5xx", "Sum", {"ApiId": "<Http>"}),
        ),
        (
            lambda s: Sli.http_api(apigatewayv2.HttpApi(s, "Http"), slower_than=seconds(2)),
            ("AWS/ApiGateway", "Latency", "TC(2000:)", {"ApiId": "<Http>"}),
        ),
        (lambda s: Sli.function(function(s)), ("AWS/Lambda", "Throttles", "Sum", {"FunctionName": "<Fn>"})),
        (
            lambda s: Sli.function(CanaryRelease(s, "R", function=function(s)).function),
            ("SafeDeploy", "Failures", "Sum", {"FunctionName": "<Fn>"}),
        ),
        (
            lambda s: Sli.function(CanaryRelease(s, "R", function=function(s)).alias, slower_than=seconds(1)),
            ("SafeDeploy", "Duration", "TC(1000:)", {"FunctionName": "<Fn>"}),
        ),
        (lambda s: Sli.from_metrics(good=count("Good"), total=count("All")), ("Shop", "Good", "Sum", {})),
    ],
)
def test_the_slo_and_its_alarms_read_the_same_counts(stack, sli, expected):
    slo(stack, sli(stack))
    bad, total = counted(stack)
    assert expected in metrics_read(bad)
    assert all(
        each in metrics_read(props(stack, "CloudWatch::Alarm", "SloFastBurnLong")["Metrics"])
        for each in metrics_read(bad + total)
    )
    assert (
        [query["ReturnData"] for query in bad].count(True) == [query["ReturnData"] for query in total].count(True) == 1
    )
    assert len({query["Id"] for query in bad + total}) == len(bad + total)


def test_the_slos_name_fits_under_the_longest_stack_name():
    stack = new_stack("S" * 128)
    slo(stack)
    assert "AWS::StackName" not in str(props(stack, SLO)["Name"])
    assert "AWS::StackId" in str(props(stack, SLO)["Name"])
