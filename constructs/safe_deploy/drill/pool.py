"""Judge many targets: those with equal models once, and on several cores."""

import hashlib
import multiprocessing
import os
import signal
from collections.abc import Iterator, MutableMapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed

from tqdm import tqdm

from safe_deploy.drill.judging import Result, judge
from safe_deploy.drill.model import Model
from safe_deploy.drill.names import with_names, without_names
from safe_deploy.drill.scene import Settings
from safe_deploy.drill.traffic import Traffic

Memory = MutableMapping[str, list[Result]]
"""Results without names, by a digest of the model, the traffic and the settings."""

Job = tuple[Model, Traffic]

_JOBS_FOR_A_PROCESS = 3  # with fewer, starting it takes longer than it saves
_MOST_PROCESSES = 8  # each takes about 100 MB


def cores() -> int:
    """How many processes are worth starting here."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_PROCESSES)


def judge_all(jobs: Sequence[Job], settings: Settings, memory: Memory, processes: int) -> list[list[Result]]:
    """The results of each job. Each incident seeds its own generator, so they do not depend on `processes`."""
    keyed, missing = [], {}
    for model, traffic in jobs:
        nameless, names = without_names(model)
        key = _digest(nameless, traffic, settings)
        keyed.append((key, names))
        if key not in memory:
            missing[key] = (nameless, traffic)
    done = _run(missing, settings, min(processes, len(missing) // _JOBS_FOR_A_PROCESS))
    memory.update(tqdm(done, desc="Drilling", total=len(missing), unit=" targets", disable=None, leave=False))
    return [with_names(memory[key], names) for key, names in keyed]


def _digest(model: Model, traffic: Traffic, settings: Settings) -> str:
    digest = hashlib.sha256(repr((model, settings, traffic.is_assumed)).encode())
    digest.update(traffic.minutes.tobytes() + traffic.totals.tobytes())  # the text of a long array leaves some out
    return digest.hexdigest()


def _run(jobs: dict[str, Job], settings: Settings, processes: int) -> Iterator[tuple[str, list[Result]]]:
    if processes < 2:
        yield from ((key, judge(*job, settings)) for key, job in jobs.items())
        return
    # A fork would copy the locks of other threads, such as those with which jsii talks to Node.
    pool = ProcessPoolExecutor(
        processes, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        keys = {pool.submit(judge, *job, settings): key for key, job in jobs.items()}
        yield from ((keys[future], future.result()) for future in as_completed(keys))
    finally:
        pool.shutdown(cancel_futures=True)
