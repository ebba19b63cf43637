"""Equal targets are simulated once, and no others are taken for equal."""

import copy
import json

import pytest

from drill.plain import PAGER, alarm, depth, metric, queue, ref, released, summary_of
from safe_deploy.drill import pool
from safe_deploy.drill.names import without_names
from safe_deploy.drill.targets import find_targets
from safe_deploy.template.load import load
from support import function, new_stack, service, template


def watched(name, threshold=20):
    errors = metric("AWS/Lambda", "Errors", FunctionName=ref(name))
    found = PAGER | released(name, f"{name}Guard") | {f"{name}Guard": alarm(errors, Threshold=threshold)}
    found[name]["Metadata"] = {"SafeDeploy": {"ExpectedRpm": 600}}
    return found


def test_targets_that_differ_only_in_their_names_are_simulated_once_and_keep_their_names():
    memory = {}
    together = summary_of(watched("One") | watched("Two"), memory=memory)
    assert len(memory) == 2  # a release, and a function with an alarm
    assert together["targets"][::2] == summary_of(watched("One"))["targets"]
    assert together["targets"][1::2] == summary_of(watched("Two"))["targets"]
    assert "TwoGuard" in json.dumps(together["targets"][1])
    assert "One" not in json.dumps(together["targets"][1])


def test_a_kept_memory_saves_the_next_simulation_unless_a_setting_differs(monkeypatch):
    memory, found = {}, PAGER | queue() | {"Watch": alarm(depth("Dead"))}
    first = summary_of(found, memory=memory)
    summary_of(found, memory=memory, handler_ms=200)
    assert len(memory) == 2
    monkeypatch.setattr(pool, "judge", None)
    assert summary_of(found, memory=memory) == first


def test_targets_at_different_traffic_are_not_merged():
    memory = {}
    summary_of(released("One", rpm=1) | released("Two", rpm=2), memory=memory)
    assert len(memory) == 2


READ_NUMBERS = {
    "Threshold",
    "EvaluationPeriods",
    "DatapointsToAlarm",
    "Period",
    "AttainmentGoal",
    "VisibilityTimeout",
    "maxReceiveCount",
    "BatchSize",
    "MaximumConcurrency",
}


def numbers(value):
    """Each place that holds a number which a simulation reads."""
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from [(value, key)] if key in READ_NUMBERS else numbers(each)


def test_any_one_number_sets_a_target_apart():
    stack = new_stack()
    shop = service(stack, expected_rpm=600)
    shop.add_api("Api", function=function(stack))
    shop.add_queue("Jobs", worker=function(stack, "Worker"))
    found = template(stack)

    def models():
        return [without_names(each.model)[0] for each in find_targets(load(copy.deepcopy(found)))[0]]

    kinds = ("CloudWatch::Alarm", "Objective", "Mapping", "SQS::Queue")
    watchers = [
        each for id, each in found["Resources"].items() if each["Type"].endswith(kinds) and "DeadLetters" not in id
    ]
    watchers = [each for each in watchers if '"SafeDeploy", "MetricName": "Late' not in json.dumps(each)]
    before, places = repr(models()), list(numbers(watchers))
    assert len(places) > 50
    for holder, key in places[::2]:
        holder[key] = (original := holder[key]) + (60 if key == "Period" else 0.01 if key == "AttainmentGoal" else 1)
        assert repr(models()) != before, (key, holder)
        holder[key] = original


@pytest.mark.parametrize(("one", "other"), [("One", "Two"), ("Two", "One")])
def test_an_alarm_on_a_sibling_sets_a_target_apart(one, other):
    found = watched("One") | watched("Two")
    found[f"{one}Guard"] = found[f"{other}Guard"]
    crashes = {each["name"]: each["incidents"][1]["verdict"] for each in summary_of(found)["targets"]}
    assert (crashes[f"{one}Group"], crashes[f"{other}Group"]) == ("unchecked", "ok")


def test_the_results_do_not_depend_on_the_number_of_processes():
    new_stack()  # jsii's child and threads are alive, as in a user's tests
    found = {id: each for n in range(6) for id, each in watched(f"Fn{n}", threshold=10 * n).items()}
    assert summary_of(found, processes=2) == summary_of(found, processes=1)
