"""What the runtime kit adds to a cold start and to a call."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.tables import table
from safe_deploy.infra.base.bundles import write_kit
from safe_deploy_runtime import Dependency, deadlines, retry

_IMPORTS = """
import json, time, boto3
boto3.client("sqs", region_name="us-east-1", aws_access_key_id="test", aws_secret_access_key="test")
started = time.perf_counter()
from safe_deploy_runtime import Dependency, Http, Idempotency, Shedder, aws, batch_writes, entrypoint, process_batch
imported = time.perf_counter()
from safe_deploy_runtime import log
print(json.dumps([1000 * (imported - started), 1000 * (time.perf_counter() - started)]))
"""


def _import_ms() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(write_kit(Path(folder)), folder)
        layer = Path(folder, "python")
        runs = [
            json.loads(
                subprocess.run(
                    [sys.executable, "-B", "-c", _IMPORTS], cwd=layer, capture_output=True, check=True
                ).stdout
            )
            for _ in range(11)
        ]
    return [statistics.median(each) for each in zip(*runs, strict=True)]


def _microseconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=2000, repeat=11)) / 2000 * 1e6


def report() -> str:
    """Medians of 11. Imports are from a copy without bytecode, as in the layer, after boto3 has made a client."""
    dependency, (imported, used) = Dependency.hard("bench"), _import_ms()
    bounded = partial(deadlines.bounded, "bench", 1, lambda: None)
    return table(
        ["Kit", "Adds", "Target"],
        [
            ["Importing it", f"{imported:.0f} ms", "≤ 60 ms"],
            ["The same, with Powertools' logger, which loads on first use", f"{used:.0f} ms", "≤ 60 ms"],
            [
                "A call through a dependency and a retry",
                f"{_microseconds(lambda: dependency.call(retry, int)):.0f} µs",
                "≤ 100 µs",
            ],
            [
                "The same, with a client's hand-over to a thread",
                f"{_microseconds(lambda: dependency.call(retry, bounded)):.0f} µs",
                "≤ 100 µs",
            ],
        ],
    )
