import pytest

from safe_deploy_runtime import process_batch
from safe_deploy_runtime.testing import FakeContext


@pytest.fixture
def run(clock):
    """Gives the ids that were handled, and those that come back. An id's first letter is its group, and ! fails."""

    def run(ids, queue="jobs", seconds=0, timeout=10):
        handled = []

        def handle(record):
            clock.sleep(seconds)
            handled.append(record["messageId"])
            if record["messageId"].endswith("!"):
                raise ValueError

        records = [
            {"messageId": id, "eventSourceARN": queue, "attributes": {"MessageGroupId": id[0]}} for id in ids.split()
        ]
        response = process_batch({"Records": records}, FakeContext(timeout), handle)
        return " ".join(handled), " ".join(each["itemIdentifier"] for each in response["batchItemFailures"])

    return run


def test_only_the_failed_record_comes_back(run):
    assert run("a1 a2! a3") == ("a1 a2! a3", "a2!")


def test_a_fifo_failure_holds_back_its_own_group_only(run):
    assert run("a1! b1 a2 b2", "jobs.fifo") == ("a1! b1 b2", "a1! a2")


def test_a_slow_batch_stops_before_the_deadline_and_returns_the_rest(run):
    assert run("a b c d e", seconds=3) == ("a b", "c d e")


def test_the_first_record_always_gets_its_chance(run):
    assert run("a b", timeout=0.1) == ("a", "b")


def test_an_async_handler_fails_its_records_since_it_never_ran():
    async def handle(record): ...

    response = process_batch({"Records": [{"messageId": "a"}]}, FakeContext(), handle)
    assert response["batchItemFailures"] == [{"itemIdentifier": "a"}]
