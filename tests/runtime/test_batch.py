from safe_deploy_runtime.batch import process_batch


class Lambda:
    """A context and a clock that move only when a record is handled."""

    def __init__(self, timeout):
        self.now, self.timeout, self.handled = 0, timeout, []

    def get_remaining_time_in_millis(self):
        return (self.timeout - self.now) * 1000

    def run(self, ids, queue="jobs", seconds=0):
        def handle(record):
            self.now += seconds
            self.handled.append(record["messageId"])
            if record["messageId"].endswith("!"):
                raise ValueError

        records = [
            {"messageId": id, "eventSourceARN": queue, "attributes": {"MessageGroupId": id[0]}} for id in ids.split()
        ]
        response = process_batch({"Records": records}, self, handle, clock=lambda: self.now)
        return [each["itemIdentifier"] for each in response["batchItemFailures"]]


def test_only_the_failed_record_comes_back():
    assert Lambda(10).run("a1 a2! a3") == ["a2!"]


def test_a_fifo_failure_holds_back_its_own_group_only():
    function = Lambda(10)
    assert function.run("a1! b1 a2 b2", "jobs.fifo") == ["a1!", "a2"]
    assert function.handled == ["a1!", "b1", "b2"]


def test_a_slow_batch_stops_before_the_deadline_and_returns_the_rest():
    function = Lambda(10)
    assert function.run("a b c d e", seconds=3) == ["c", "d", "e"]
    assert function.now < function.timeout


def test_the_first_record_always_gets_its_chance():
    assert Lambda(0.1).run("a b") == ["b"]
