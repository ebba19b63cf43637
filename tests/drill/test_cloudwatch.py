"""The engine's CloudWatch, against what AWS documents."""

import numpy as np
import pytest

from safe_deploy.drill.cloudwatch import ALARM, INSUFFICIENT_DATA, KEEP, OK, CloudWatch, decide
from safe_deploy.drill.rules import RuleBook
from safe_deploy.drill.series import Level, Sample, Samples
from safe_deploy.drill.timeline import Timeline
from safe_deploy.template.alarms import Metric, Queries, Statistic, alarms
from safe_deploy.template.evaluation import evaluate
from safe_deploy.template.load import load
from safe_deploy.template.values import UnresolvedError

LETTERS = {ALARM: "A", OK: "O", INSUFFICIENT_DATA: "I", KEEP: "K"}
GAP = np.nan


@pytest.mark.parametrize(
    ("datapoints", "points", "expected"),
    [
        (3, "0-X-X", "OOOO"),
        (3, "0----", "OOOO"),
        (3, "-----", "IKAO"),
        (3, "0XX-X", "AAAA"),
        (3, "--X--", "AKAO"),
        (2, "0-X-X", "AAAA"),
        (2, "00X0X", "AAAA"),
        (2, "0-X--", "OOAO"),
        (2, "----0", "OOAO"),
        (2, "---X-", "AKAO"),
        (3, "----X", "OKAO"),
        (3, "---X-", "OKAO"),
    ],
)
def test_missing_data_out_of_three_periods(datapoints, points, expected):
    """Oldest first; X breaches and - is missing. The states are for missing, ignore, breaching and notBreaching."""
    newest_first = np.array(list(points[::-1]))
    treatments = ("missing", "ignore", "breaching", "notBreaching")
    states = [decide(newest_first != "-", newest_first == "X", datapoints, 3, each) for each in treatments]
    assert "".join(LETTERS[int(state)] for state in states) == expected


def math(expression):
    series = {"a": np.array([8, GAP, 2, GAP]), "b": np.array([2, 3, 0, GAP])}  # newest first
    queries = Queries({id: Statistic(Metric.of("N", id), "Sum", 60) for id in series} | {"e": expression}, "e")
    return evaluate(queries, lambda statistic: series[statistic.metric.name], (4,), 60)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a + b", [10, 3, 2, GAP]),
        ("a / b", [4, 0, GAP, GAP]),
        ("a * 2 + 1", [17, GAP, 5, GAP]),
        ("-b ^ 2 + 2 * 3", [2, -3, 6, GAP]),
        ("a > b", [1, 0, 1, GAP]),
        ("a > 1 AND b > 1 OR b == 3", [1, 1, 0, GAP]),
        ("IF(b > 0, a, 7)", [8, 0, 7, GAP]),
        ("IF(b > 2, 1)", [GAP, 1, GAP, GAP]),
        ("FILL(a, 0)", [8, 0, 2, 0]),
        ("FILL(a, REPEAT)", [8, 2, 2, GAP]),
        ("DIFF(b)", [-1, 3, GAP, GAP]),
        ("LOG(b) * 0", [0, 0, GAP, GAP]),
        ("MAX([a, b])", [8, 3, 2, GAP]),
        ("SUM(METRICS()) / PERIOD(a) * 60", [10, 3, 2, GAP]),
        ("AVG(FILL(METRICS(), 1) * 2)", [10, 4, 2, 2]),
    ],
)
def test_metric_math(expression, expected):
    np.testing.assert_allclose(math(expression), expected)


@pytest.mark.parametrize(
    "expression", ["SQRT(a)", "SUM(a)", "RUNNING_SUM(a)", "a +", "c", "e", "5", "SELECT SUM(x) FROM y"]
)
def test_math_that_is_not_modelled_says_so(expression):
    with pytest.raises(UnresolvedError):
        math(expression)


ERRORS = Metric.of("AWS/Lambda", "Errors", FunctionName="f")


def alarm(**more):
    properties = {
        "Namespace": "AWS/Lambda",
        "MetricName": "Errors",
        "Dimensions": [{"Name": "FunctionName", "Value": "f"}],
        "Statistic": "Sum",
        "Period": 60,
        "EvaluationPeriods": 1,
        "Threshold": 0,
        "ComparisonOperator": "GreaterThanThreshold",
        "TreatMissingData": "notBreaching",
    }
    return {"Type": "AWS::CloudWatch::Alarm", "Properties": properties | more}


def firing(resources, delay=0, data=None, horizon=12):
    """The minutes at which the last alarm fires, when every minute has ten calls and those of minute 2 fail."""
    graph, timeline = load({"Resources": resources}), Timeline(horizon, 1, 0, delay)
    failed = 10 * (timeline.starts == 2)[None, :]
    published = {
        ERRORS: data(failed) if data else Samples([Sample(1, failed), Sample(0, 10 * timeline.widths - failed)])
    }
    last = alarms(graph)[graph.stacks[0].resources[list(resources)[-1]]]
    book = RuleBook(graph, published)
    rule = book.add(last)
    return list(timeline.now[CloudWatch(book.rules, timeline, published).states(rule)[0] == ALARM])


@pytest.mark.parametrize(
    ("properties", "delay", "minutes"),
    [
        ({}, 0, [3]),
        ({}, 2, [5]),
        ({}, 3, []),
        ({"Period": 300}, 0, [3, 4, 5, 6, 7]),
        ({"Period": 300}, 3, [6, 7]),
        ({"Period": 300, "EvaluationWindow": {"WallClockWindow": {}}}, 0, [5, 6, 7, 8, 9]),
        ({"EvaluationPeriods": 3, "DatapointsToAlarm": 1}, 0, [3, 4, 5]),
        ({"EvaluationPeriods": 2}, 0, []),
        ({"Period": 120, "Statistic": "Average", "Threshold": 0.5}, 0, []),
        ({"Period": 120, "Statistic": None, "ExtendedStatistic": "p60"}, 0, [3, 4]),
        ({"Period": 120, "Statistic": None, "ExtendedStatistic": "p40"}, 0, []),
        ({"MetricName": "errors"}, 0, []),
        ({"Dimensions": [{"Name": "Function", "Value": "f"}]}, 0, []),
    ],
)
def test_windows_slide_and_see_only_what_has_arrived_under_the_exact_name(properties, delay, minutes):
    assert firing({"A": alarm(**properties)}, delay) == minutes


def test_an_alarm_over_a_day_is_evaluated_hourly():
    assert firing({"A": alarm(Period=172_800)}, horizon=61) == [60, 65]


def test_ignoring_missing_data_keeps_the_state():
    assert firing({"A": alarm(TreatMissingData="ignore")}, data=lambda failed: Samples([Sample(1, failed)])) == list(
        range(3, 13)
    )


@pytest.mark.parametrize(("stat", "minutes"), [("Maximum", [3, 4, 5]), ("Minimum", [])])
def test_a_level_is_read_across_its_window(stat, minutes):
    assert firing({"A": alarm(Period=180, Statistic=stat)}, data=lambda failed: Level(lambda: failed)) == minutes


@pytest.mark.parametrize(
    ("rule", "minutes"),
    [
        ('ALARM(short) AND ALARM("long one")', [3]),
        ('NOT ALARM(short) AND (ALARM("long one") OR FALSE)', [4, 5]),
        ('AT_LEAST(2, NOT OK, (short, "long one"))', [3]),
        ('AT_LEAST(50%, ALARM, (arn:aws:cloudwatch:r:a:alarm:short, "long one"))', [3, 4, 5]),
    ],
)
def test_composites(rule, minutes):
    composite = {"Type": "AWS::CloudWatch::CompositeAlarm", "Properties": {"AlarmRule": rule}}
    assert (
        firing({"A": alarm(AlarmName="short"), "B": alarm(AlarmName="long one", Period=180), "C": composite}) == minutes
    )


@pytest.mark.parametrize(
    "properties",
    [
        {"Period": 45},
        {"ComparisonOperator": "GreaterThanUpperThreshold"},
        {"Namespace": "Mine"},
        {"Threshold": {"Ref": "P"}},
    ],
)
def test_an_alarm_that_is_not_modelled_says_so(properties):
    with pytest.raises(UnresolvedError):
        firing({"A": alarm(**properties)})
