"""The options of docs/queues.md, in the template."""

import json

import pytest

from safe_deploy.model.options import OptionError
from safe_deploy.testing import Drill
from safe_deploy_runtime.queue_settings import QueueSettings
from support import NODE, function, props, resources, seconds, service, template, text

ALL = {
    "freshness": seconds(60),
    "sideline_after": seconds(120),
    "expire_after": seconds(3600),
    "backoff": seconds(300),
    "tenant_rate": 5,
    "shards": 3,
    "max_backlog": 1000,
}


@pytest.fixture
def jobs(stack):
    return service(stack).add_queue("Jobs", worker=function(stack), max_concurrency=24, **ALL)


def test_the_worker_and_a_producer_are_told_the_same_settings(stack, jobs):
    jobs.grant_send(function(stack, "Sender"))
    told = {
        text(props(stack, "Lambda::Function", id)["Environment"]["Variables"]["SAFE_DEPLOY_QUEUE_JOBS"])
        for id in ("Fn", "Sender")
    }
    (settings,) = (QueueSettings(**json.loads(each)) for each in told)
    assert settings.queues == ["<ShopJobsQueue>", "<ShopJobsShard2>", "<ShopJobsShard3>"]
    assert (settings.backlog, settings.sideline_after, settings.max_backlog) == ("<ShopJobsBacklog>", 120, 1000)


def test_every_queue_is_read_and_dead_letters_and_side_queues_get_less(stack, jobs):
    mappings = [each["Properties"] for each in resources(stack, "Lambda::EventSourceMapping").values()]
    caps = {text(each["EventSourceArn"])[9:-1]: each["ScalingConfig"]["MaximumConcurrency"] for each in mappings}
    assert caps == {"Queue": 8, "Shard2": 8, "Shard3": 8, "Backlog": 6, "Spillover": 6}
    assert all("RedrivePolicy" in props(stack, "SQS::Queue", f"ShopJobs{name}") for name in caps)
    assert props(stack, "SQS::Queue", "ShopJobsSpillover")["DelaySeconds"] == 30


def test_their_logical_ids_never_change(stack, jobs):
    assert sorted(resources(stack, "SQS::Queue")) == [
        "ShopJobsBacklog560206B2",
        "ShopJobsDeadLetters4168D55D",
        "ShopJobsQueueF1359E04",
        "ShopJobsShard28060FEB9",
        "ShopJobsShard31E946A46",
        "ShopJobsSpilloverE74640DD",
    ]


def test_the_drill_finds_nothing_blind_with_every_option_on(stack, jobs):
    Drill(template(stack)).assert_protected()


@pytest.mark.parametrize("name", ["sideline_after", "tenant_rate", "shards"])
def test_what_would_break_fifo_order_is_refused(stack, name):
    with pytest.raises(OptionError, match="break the order"):
        service(stack).add_queue("Jobs", worker=function(stack), fifo=True, **{name: ALL[name]})


def test_an_option_that_no_kit_would_carry_out_is_refused(stack):
    with pytest.raises(OptionError, match="must be Python"):
        service(stack).add_queue("Jobs", worker=function(stack, runtime=NODE), backoff=seconds(60))
