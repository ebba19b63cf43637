"""The mutants that leave every protection whole, or that cannot go unnoticed, and why. The list is model-labelled."""

import re
import tomllib
from pathlib import Path

from benchmarks.mutation.mutants import Mutant

_GROUPS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["harmless"]
PATTERNS = {re.compile(pattern): group["reason"] for group in _GROUPS for pattern in group["labels"]}


def why_harmless(mutant: Mutant) -> str | None:
    """The reason of the first pattern that is found in its label."""
    return next((reason for pattern, reason in PATTERNS.items() if pattern.search(mutant.label)), None)
