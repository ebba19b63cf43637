"""Against the emulator's DynamoDB, whose conditional writes are what it rests on."""

import hashlib
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from safe_deploy_runtime import Idempotency, deadline, retry
from safe_deploy_runtime.errors import InProgressError, KeyReusedError, UnavailableError


@pytest.fixture
def orders(lab):
    return Idempotency(uuid.uuid4().hex)


def test_a_repeat_gets_the_first_result_and_another_body_is_refused(orders):
    assert orders.once("k", {"n": 1}, lambda: (1, None)) == orders.once("k", {"n": 1}, pytest.fail) == [1, None]
    with pytest.raises(KeyReusedError):
        orders.once("k", {"n": 2}, pytest.fail)


def test_concurrent_repeats_all_get_the_one_result(orders):
    together = threading.Barrier(8)

    def call(n):
        together.wait(30)
        return orders.once("k", None, lambda: n)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(call, range(8)))) == 1


def test_a_repeat_that_runs_out_of_time_waiting_is_told_to_come_back(orders, clock):
    with pytest.raises(InProgressError):
        orders.once("k", None, lambda: orders.once("k", None, pytest.fail))
    assert clock.seconds > 9


def test_work_that_raises_can_be_tried_again(orders):
    with pytest.raises(ZeroDivisionError):
        orders.once("k", None, lambda: 1 / 0)
    assert orders.once("k", None, lambda: 2) == 2


def test_work_that_uses_up_the_deadline_is_still_recorded(orders, clock):
    with deadline(1):
        orders.once("k", None, lambda: clock.sleep(1))
    assert orders.once("k", None, pytest.fail) is None


def test_without_its_table_no_work_is_done(orders, lab, clock, monkeypatch):
    monkeypatch.setattr(lab.database, "is_down", True)
    with pytest.raises(UnavailableError):
        orders.once("k", None, pytest.fail)


def test_the_stored_format_never_changes(lab):
    """Records that this release stores must be found by every later one."""

    def digest(value):
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()

    record = {
        "id": f"stored#{digest('k')}",
        "status": "COMPLETED",
        "validation": digest([{"n": 1}]),
        "data": '{"result": 7}',
    }
    lab.dynamodb.put_item(
        TableName="placed",
        Item={name: {"S": value} for name, value in record.items()} | {"expiration": {"N": "99999999999"}},
    )
    assert Idempotency("stored").once("k", {"n": 1}, pytest.fail) == 7


@pytest.mark.parametrize("result", [{1}, "x" * 500_000], ids=["not JSON", "too big"])
def test_finished_work_is_not_repeated_for_a_result_that_cannot_be_stored(orders, result):
    for work in (lambda: result, pytest.fail):
        with pytest.raises(ValueError, match="the work is done"):
            orders.once("k", None, work)


def test_a_retry_around_it_still_repeats_work_that_failed(orders, clock):
    outcomes = [TimeoutError(), "done"]
    assert retry(lambda: orders.once("k", None, Mock(side_effect=[outcomes.pop(0)]))) == "done"
