"""Experiments with backlogs, tenants and dead letters. Seconds here stand for minutes."""

import io
import json
import statistics
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from chaos.lab import Lab, Result, describe
from demo.emulator import wait_for
from safe_deploy import cli
from safe_deploy_runtime import batch_writes, process_batch

_WORK_SECONDS = 0.05
_IDLE_SECONDS = 0.25  # before a poller looks again at a queue that was empty


class _Workers:
    """Four pollers, spread over `queues`, that note how long each tenant's messages waited."""

    def __init__(self, lab: Lab, queues: list[str]) -> None:
        self._lab, self._queues = lab, queues
        self.waits: dict[str, list[float]] = defaultdict(list)

    def send(self, tenant: str, count: int = 1) -> None:
        entry = {"MessageBody": json.dumps([tenant, time.time()]), "MessageGroupId": tenant}
        batch_writes.send_messages(self._lab.sqs, self._queues[0], [entry] * count)

    def p95(self, tenant: str) -> float:
        return statistics.quantiles(self.waits[tenant], n=20, method="inclusive")[-1]

    def _handle(self, record: dict[str, Any]) -> None:
        tenant, sent = json.loads(record["body"])
        self.waits[tenant].append(time.time() - sent)
        time.sleep(_WORK_SECONDS)

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()

        def poll(queue: str) -> None:
            while not stop.is_set():
                if not self._lab.poll(queue, lambda event, context: process_batch(event, context, self._handle)):
                    stop.wait(_IDLE_SECONDS)

        with redirect_stdout(io.StringIO()), ThreadPoolExecutor(4) as pool:  # the workers print metrics
            pollers = [pool.submit(poll, self._queues[position % len(self._queues)]) for position in range(4)]
            try:
                yield
            finally:
                stop.set()
        for poller in pollers:
            poller.result()


def after_an_outage(lab: Lab) -> Result:
    """600 messages pile up while the worker is down, and fresh ones keep coming once it is back."""
    old, fresh = 600, 100

    def run(queues: list[str]) -> tuple[float, int]:
        workers = _Workers(lab, queues)
        workers.send("old", old)
        time.sleep(2.5)
        with workers.running():
            for _ in range(fresh):
                workers.send("fresh")
                time.sleep(0.1)
            wait_for("the queues to drain", lambda: not sum(map(lab.depth, queues)))
        return workers.p95("fresh"), len(workers.waits["old"])

    main, backlog = lab.queue(), lab.queue()
    describe("Sidelining", main, backlog=backlog, sideline_after=2)
    without, with_kit = run([lab.queue()]), run([main, backlog])
    say = f"fresh messages' p95 wait is {{:.2f}} s, and {{}} of {old} old ones are done".format
    return Result(
        "After an outage, fresh messages wait at least 10 times less, and the backlog still drains whole",
        say(*without),
        say(*with_kit),
        without[0] >= 10 * with_kit[0] and with_kit[1] == old,
    )


def noisy_tenant(lab: Lab) -> Result:
    """A tenant's share is two messages a second. The emulator has no fair queues, so the rate limit works alone."""

    def run(queues: list[str], noise: int) -> float:
        workers = _Workers(lab, queues)
        with workers.running():
            for tick in range(100):
                workers.send("noisy", noise)
                workers.send("quiet", int(tick % 5 == 0))
                time.sleep(0.1)
            wait_for("the quiet tenant's messages", lambda: len(workers.waits["quiet"]) == 20)
        return workers.p95("quiet")

    def limited(name: str) -> list[str]:
        main, spillover = lab.queue(), lab.queue(delay=1)
        describe(name, main, spillover=spillover, tenant_rate=4)
        return [main, spillover]

    without, usual, with_kit = run([lab.queue()], 20), run(limited("Calm"), 0), run(limited("Loud"), 20)
    return Result(
        "Beside a tenant that sends 100 times its share, a quiet one's p95 wait is within twice its usual",
        f"{without:.2f} s",
        f"{with_kit:.2f} s, where {usual:.2f} s is usual",
        with_kit <= 2 * usual,
    )


def mended_poison(lab: Lab) -> Result:
    """A message with a typo is dead-lettered, exported, corrected and replayed, twice over."""
    redrive = {"deadLetterTargetArn": {"Fn::GetAtt": ["Dead", "Arn"]}, "maxReceiveCount": 3}
    resources = {
        "Dead": {"Type": "AWS::SQS::Queue"},
        "Jobs": {"Type": "AWS::SQS::Queue", "Properties": {"RedrivePolicy": redrive}},
    }

    def run(mend: bool) -> tuple[int, int]:
        stack, ids = lab.stack(resources)
        describe(f"Mending{mend}", ids["Jobs"], dead_letters=ids["Dead"], max_receives=3 * mend)
        done: Counter[int] = Counter()

        def work() -> None:
            while lab.poll(
                ids["Jobs"],
                lambda event, context: process_batch(event, context, lambda record: done.update([int(record["body"])])),
            ):
                pass

        lab.sqs.send_message(QueueUrl=ids["Jobs"], MessageBody="4o")
        work()
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            export = Path(folder, "dead.jsonl")
            cli.main(["dlq", "export", stack, "--output", str(export)])
            export.write_text(export.read_text().replace('"4o"', '"40"'))
            for _ in range(2):
                cli.main(["dlq", "replay", stack, "--yes", *(["--from", str(export)] if mend else [])])
                work()
        return done[40], lab.depth(ids["Dead"])

    without, with_kit = run(mend=False), run(mend=True)
    say = "times processed: {}; dead letters left: {}".format
    return Result(
        "A poison message is exported, edited, replayed and processed once",
        f"redriven as it is, {say(*without)}",
        say(*with_kit),
        with_kit == (1, 0),
    )
