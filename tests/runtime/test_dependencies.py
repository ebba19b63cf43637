import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from urllib.error import HTTPError

import pytest

from safe_deploy_runtime import Dependency, Shedder, deadline, entrypoint, remaining, retry
from safe_deploy_runtime.errors import DeadlineError, OverloadedError, TransientError, UnavailableError
from safe_deploy_runtime.testing import FakeClock, FakeContext

pytestmark = pytest.mark.usefixtures("clock")


def raises(error):
    def call():
        raise error

    return call


def fail(dependency, times, error=None):
    for _ in range(times):
        with suppress(Exception):
            dependency.call(raises(error or ConnectionResetError()))


def test_waits_have_full_jitter_under_a_growing_cap():
    waits = []
    for seed in range(200):
        with deadline(60, clock=(clock := FakeClock(seed))), suppress(TimeoutError):
            retry(raises(TimeoutError()))
        waits.append(clock.sleeps)
    for cap, drawn in zip((0.1, 0.2), zip(*waits, strict=True), strict=True):
        assert 0 <= min(drawn) < 0.05 * cap < 0.95 * cap < max(drawn) <= cap


def test_retries_stop_at_their_time_cap(clock):
    with pytest.raises(TimeoutError):
        retry(raises(TimeoutError()), attempts=1000, seconds=5)
    assert 3 < clock.seconds <= 5


def test_the_breaker_opens_probes_once_and_closes(clock):
    payments, attempts = Dependency.hard("payments"), []
    fail(payments, 4)
    assert payments.state == "closed"
    fail(payments, 1)
    with pytest.raises(UnavailableError, match="is open") as refused:
        payments.call(pytest.fail, "it was called")
    clock.sleep(refused.value.retry_after)
    assert payments.state == "half-open"
    with pytest.raises(TransientError):
        payments.call(retry, lambda: (attempts.append(1), raises(TransientError("x"))()))
    assert (payments.state, attempts) == ("open", [1])
    clock.sleep(10)
    assert (payments.call(int, "7"), payments.state) == (7, "closed")


def test_one_processs_breaker_is_its_own():
    canary, old = Dependency.hard("payments"), Dependency.hard("payments")
    fail(canary, 5)
    assert (canary.state, old.state) == ("open", "closed")


@pytest.mark.parametrize(
    "error",
    [KeyError(), DeadlineError("", by_caller=True, started=True), DeadlineError("", by_caller=False, started=False)],
)
def test_what_is_not_the_dependencys_fault_leaves_the_breaker_closed(error):
    payments = Dependency.hard("payments")
    fail(payments, 20, error)
    assert payments.state == "closed"


def test_a_soft_dependency_falls_back_on_any_error_and_has_its_own_time():
    suggestions = Dependency.soft("suggestions", fallback=list, timeout=0.3)
    assert [suggestions.call(raises(error)) for error in (KeyError(), OSError())] == [[], []]
    assert suggestions.call(remaining) == pytest.approx(0.3)


def holding(dependency, count):
    """Start calls that stay inside the dependency until the returned function lets them finish."""
    inside, release, pool = threading.Barrier(count + 1), threading.Event(), ThreadPoolExecutor(count)
    calls = [
        pool.submit(copy_context().run, dependency.call, lambda: (inside.wait(30), release.wait(30)))
        for _ in range(count)
    ]
    inside.wait(30)
    return lambda: (release.set(), [each.result() for each in calls], pool.shutdown())


def test_calls_run_side_by_side_up_to_the_bulkhead():
    payments = Dependency.hard("payments", max_concurrent=3)
    finish = holding(payments, 3)
    with pytest.raises(UnavailableError, match="too many calls"):
        payments.call(int)
    finish()
    assert payments.call(int) == 0


def test_only_one_call_probes_and_a_late_success_closes_nothing(clock):
    payments = Dependency.hard("payments")
    finish_early_call = holding(payments, 1)
    fail(payments, 5)
    finish_early_call()
    assert payments.state == "open"
    clock.sleep(10)
    finish_probe = holding(payments, 1)
    with pytest.raises(UnavailableError):
        payments.call(int)
    finish_probe()
    assert payments.state == "closed"


def http_event(clock, waited=0, **headers):
    return {
        "httpMethod": "GET",
        "headers": headers,
        "requestContext": {"requestTimeEpoch": 1000 * (clock.epoch() - waited)},
    }


@pytest.mark.parametrize(
    ("timeout", "waited", "header", "left"),
    [
        (10, 0, None, 9.75),
        (900, 4, None, 24.75),
        (10, 0, "2000", 2),
        (10, 0, "99000", 9.75),
        (10, 0, "-1", 9.75),
        (10, 0, "nan", 9.75),
        (10, 86_400, None, 9.75),
    ],
)
def test_the_deadline_is_the_earliest_and_a_caller_can_only_shorten_it(clock, timeout, waited, header, left):
    event = http_event(clock, waited, **{"x-request-timeout-ms": header})
    assert entrypoint(lambda *_: remaining())(event, FakeContext(timeout)) == pytest.approx(left)


def test_kit_errors_become_answers_for_http_only_and_reveal_nothing(clock):
    handler = entrypoint(lambda *_: raises(UnavailableError("db.internal is down", retry_after=2.5))())
    answer = handler(http_event(clock), FakeContext())
    assert (answer["statusCode"], answer["headers"]["Retry-After"]) == (503, "3")
    assert "internal" not in answer["body"]
    with pytest.raises(UnavailableError):
        handler({"Records": []}, FakeContext())


@pytest.mark.parametrize(("headers", "timeout", "status"), [({"X-Request-Timeout-Ms": "1"}, 10, 408), ({}, 0.2, 504)])
def test_a_caller_cannot_spend_the_error_budget_with_a_tiny_deadline(clock, headers, timeout, status):
    handler = entrypoint(lambda *_: Dependency.hard("payments").call(int))
    assert handler(http_event(clock, **headers), FakeContext(timeout))["statusCode"] == status


def admitted(shedder, priority):
    try:
        with shedder.admit(priority):
            return 200
    except OverloadedError as error:
        return error.status


def test_low_priority_is_shed_first_by_rate(clock):
    shedder = Shedder(rate=10)
    assert [
        sum(admitted(shedder, priority) == 200 for _ in range(20)) for priority in ("low", "normal", "critical")
    ] == [5, 4, 1]
    assert admitted(shedder, "critical") == 429
    clock.sleep(1)
    assert admitted(shedder, "low") == 200


def test_low_priority_is_shed_first_by_load_and_by_wait(clock):
    busy, behind = Shedder(max_in_flight=2), Shedder(max_wait=2)
    with busy.admit():
        assert [admitted(busy, each) for each in ("low", "normal")] == [503, 200]
    handler = entrypoint(lambda *_: [admitted(behind, each) for each in ("low", "normal")])
    assert handler(http_event(clock, waited=1.5), FakeContext()) == [503, 200]


def test_another_librarys_404_is_an_answer_and_no_failure():
    def missing():
        raise HTTPError("https://example.com", 404, "Not Found", {}, None)

    shelf = Dependency.hard("shelf", open_after=1)
    with pytest.raises(HTTPError):
        shelf.call(missing)
    assert shelf.state == "closed"
