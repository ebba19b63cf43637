"""Try every mutant of every example, and count what becomes of them."""

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.mutation.examples import examples
from benchmarks.mutation.harmless import why_harmless
from benchmarks.mutation.mutants import mutants
from benchmarks.mutation.trial import fate
from benchmarks.tables import table
from safe_deploy.drill.pool import cores

_TARGET = 0.97


def report() -> str:
    """The share caught, why the harmless ones are, and each one that was missed."""
    rows, missed, reasons = [], [], Counter[str | None]()
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        for name, template in examples().items():
            made = list(mutants(template))
            fates = list(pool.map(partial(fate, template), made, chunksize=25))
            rows.append(_row(name, Counter(fates)))
            missed += [each.label for each, found in zip(made, fates, strict=True) if found == "missed"]
            reasons.update(map(why_harmless, made))
    headings = ["Example", "Mutants", "Harmless", "Refused", "By the review", "By the drill", "Missed", "Caught"]
    return "\n\n".join(
        [
            table([*headings, "Target"], rows),
            table(["Why it is harmless", "Mutants"], [each for each in reasons.most_common() if each[0]]),
            "\n".join(f"Missed: {label}" for label in missed),
        ]
    )


def _row(name: str, fates: Counter[str]) -> list[object]:
    caught = fates["review"] + fates["drill"]
    counts = [fates[each] for each in ("harmless", "refused", "review", "drill", "missed")]
    return [name, fates.total(), *counts, f"{caught / (caught + fates['missed']):.1%}", f"≥ {_TARGET:.0%}"]
