"""The runtime halves of a work queue's options."""

import itertools
import json
import random
import threading
from collections import Counter
from contextlib import suppress

import pytest

from fake_sqs import Crash, FakeSqs
from safe_deploy_runtime import Producer, batch, consume, deadline, heartbeat, traces
from safe_deploy_runtime.errors import OverloadedError, UnavailableError

ATTRIBUTES = {"kind": {"DataType": "Binary.x", "BinaryValue": b"\xff"}, "n": {"DataType": "Number", "StringValue": "1"}}
TRACE = {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1-abc"}}


@pytest.fixture
def configure(monkeypatch, clock):
    def configure(**options):
        names = {"queues": ["main"], "dead_letters": "dead", "backlog": "backlog", "spillover": "spill"}
        monkeypatch.setenv("SAFE_DEPLOY_QUEUE_JOBS", json.dumps(names | {"max_receives": 3} | options))
        batch._bucket.cache_clear()
        return FakeSqs()

    return configure


def send(sqs, *bodies, tenant="a"):
    for body in bodies:
        sqs.send_message(
            QueueUrl="main",
            MessageBody=body,
            MessageGroupId=tenant,
            MessageAttributes=ATTRIBUTES,
            MessageSystemAttributes=TRACE,
        )


def poison(record):
    raise ValueError("né\x1b")


def counts(capsys):
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines() if '"QueueName"' in line]
    return {name: sum(line.get(name, 0) for line in lines) for name in ("FirstAttempts", "Late", "Moved", "Expired")}


def test_an_old_message_steps_aside_whole_and_is_late_once(configure, clock, capsys):
    sqs, seen = configure(sideline_after=60, freshness=30), []
    send(sqs, "old")
    clock.sleep(61)
    send(sqs, "new")
    response = sqs.poll("main", lambda record: seen.append(record["body"]))
    assert (seen, response) == (["new"], {"batchItemFailures": []})
    (moved,) = sqs.queues["backlog"].values()
    note = {"SafeDeploy.Moved": {"DataType": "String", "StringValue": "1800000000000,0"}}
    assert (moved.entry["MessageAttributes"], moved.entry["MessageGroupId"]) == (ATTRIBUTES | note, "a")
    sqs.poll("backlog", lambda record: seen.append(traces.trace_id()))
    assert seen == ["new", "1-abc"]
    assert counts(capsys) == {"FirstAttempts": 2, "Late": 1, "Moved": 1, "Expired": 0}


def test_expiry_counts_from_the_first_enqueue(configure, clock, capsys):
    sqs = configure(sideline_after=60, expire_after=100)
    send(sqs, "old")
    for queue in ("main", "backlog"):
        clock.sleep(61)
        sqs.poll(queue, pytest.fail)
    assert (any(sqs.queues.values()), counts(capsys)["Expired"]) == (False, 1)


def test_only_a_tenants_excess_spills(configure):
    sqs, seen = configure(tenant_rate=2), []
    send(sqs, "a1", "a2", "a3", "a4")
    send(sqs, "b1", tenant="b")
    sqs.poll("main", lambda record: seen.append(record["body"]))
    assert (seen, sqs.bodies("spill")) == (["a1", "a2", "b1"], ["a3", "a4"])


def test_a_failing_message_waits_longer_each_time_and_is_buried_with_its_error(configure, clock):
    sqs, waits = configure(backoff=50), []
    send(sqs, "x")
    for _ in range(2):
        sqs.poll("main", poison)
        waits.append(sqs.queues["main"]["0"].visible_at - clock.epoch())
        clock.sleep(waits[-1])
    sqs.poll("main", poison)
    (dead,) = sqs.queues["dead"].values()
    assert 15 <= waits[0] <= 30
    assert 25 <= waits[1] <= 50
    assert dead.entry["MessageAttributes"]["SafeDeploy.Error"]["StringValue"] == "ValueError: né\\x1b"
    assert dead.entry["MessageAttributes"]["SafeDeploy.Source"]["StringValue"] == "main"
    assert not sqs.queues["main"]


@pytest.mark.parametrize("fault", [Crash, UnavailableError])
@pytest.mark.parametrize("seed", range(3))
def test_a_fault_at_any_step_loses_no_message(configure, clock, seed, fault):
    for crash_at in itertools.count():
        chance, steps, done = random.Random(seed), itertools.count(), set()
        sqs = configure(sideline_after=40, expire_after=150, tenant_rate=2, backoff=60)

        def step(steps=steps, crash_at=crash_at):
            if next(steps) == crash_at:
                raise fault("injected")

        def handle(record, done=done, step=step):
            step()
            if record["body"].endswith("!"):
                raise ValueError
            done.add(record["body"])

        sqs.step, sent = step, {}
        for turn in range(8):
            for n in range(chance.randrange(5)):
                body = f"{turn}.{n}" + chance.choice(["", "", "!"])
                send(sqs, body, tenant=chance.choice("aab"))
                sent[body] = clock.epoch()
            clock.sleep(chance.choice([1, 20, 45]))
            for queue in ("main", "backlog", "spill"):
                with suppress(fault):
                    sqs.poll(queue, handle)
                kept = {body for name in sqs.queues for body in sqs.bodies(name)}
                expired = {body for body, at in sent.items() if clock.epoch() - at > 150}
                assert set(sent) - done - kept - expired == set(), crash_at
        if next(steps) <= crash_at:
            break
        clock.seconds = 0
    assert crash_at > 20


def test_a_message_sent_from_a_record_keeps_its_trace_and_counts_towards_lambdas_loop_detection(configure, monkeypatch):
    sqs = configure(queues=["main", "two"])
    monkeypatch.setenv("_X_AMZN_TRACE_ID", "Root=1-own;Lineage=2:ab:0")
    old = {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1-abc;Lineage=1:ab:0;Sampled=1"}}
    sqs.send_message(QueueUrl="main", MessageBody="first", MessageSystemAttributes=old)
    sqs.poll("main", lambda record: Producer("Jobs", sqs=sqs).send("next"))
    (sent,) = sqs.queues["two"].values()
    assert sent.entry["MessageSystemAttributes"]["AWSTraceHeader"]["StringValue"] == (
        "Root=1-abc;Sampled=1;Lineage=2:ab:0"
    )


def test_a_full_queue_is_refused_without_a_call_for_each_send(configure, clock):
    sqs = configure(max_backlog=10)
    jobs = Producer("Jobs", sqs=sqs)
    for _ in range(50):
        jobs.send("x")
    clock.sleep(5)
    with pytest.raises(OverloadedError) as raised:
        jobs.send("x")
    assert (sqs.depth_reads, raised.value.status, len(sqs.queues["main"])) == (2, 503, 50)


def test_a_tenant_uses_the_shorter_of_its_two_shards(configure, clock):
    sqs = configure(queues=["main", "two", "three"])
    jobs = Producer("Jobs", sqs=sqs)
    for _ in range(4):
        jobs.send("x", tenant="ä b")
        clock.sleep(5)
    assert {name: len(each) for name, each in sqs.queues.items() if each} == dict.fromkeys(jobs.shard_of("ä b"), 2)
    pairs = Counter(frozenset(jobs.shard_of(str(n))) for n in range(300))
    assert len(pairs) == 3
    assert min(pairs.values()) > 70


def test_a_heartbeat_keeps_a_message_hidden_until_the_deadline_only(configure, clock):
    sqs, late = configure(), threading.Event()
    send(sqs, "x")

    def wait(done, seconds):
        clock.sleep(seconds)
        if clock.seconds > 90:
            late.set()
        return False

    with deadline(90), heartbeat(sqs, "main", {"receiptHandle": "0"}, wait=wait):
        assert late.wait(20)
    assert sqs.queues["main"]["0"].visible_at - 1_800_000_000 == 80 + 60


def test_a_container_deletes_what_it_finished_and_leaves_what_failed(configure):
    sqs, stop = configure(), threading.Event()
    send(sqs, "bad", "1", "2")
    consume("main", lambda record: int(record["body"]) and stop.set(), stop=stop, sqs=sqs)
    assert sqs.bodies("main") == ["bad", "2"]


def test_a_message_that_arrives_after_the_stop_is_given_back(configure, monkeypatch):
    sqs, stop = configure(), threading.Event()
    send(sqs, "x")
    receive = sqs.receive_message
    monkeypatch.setattr(sqs, "receive_message", lambda **call: stop.set() or receive(**call))
    consume("main", pytest.fail, stop=stop, sqs=sqs)
    assert [each["Body"] for each in receive(QueueUrl="main")["Messages"]] == ["x"]


def test_a_last_delivery_that_arrives_after_the_stop_is_still_handled(configure, monkeypatch):
    sqs, stop, handled = configure(max_receives=1), threading.Event(), []
    send(sqs, "x")
    receive = sqs.receive_message
    monkeypatch.setattr(sqs, "receive_message", lambda **call: stop.set() or receive(**call))
    consume("main", handled.append, stop=stop, sqs=sqs)
    assert (len(handled), sqs.bodies("main")) == (1, [])
