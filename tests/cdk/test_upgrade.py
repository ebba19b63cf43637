"""What release 0.1.0 deployed survives an upgrade. A changed id or name would replace it in every user's account."""

import json
import re

import pytest

from released.programs import PROGRAMS, stateful
from support import ROOT

RELEASED = json.loads((ROOT / "tests/released/stateful.json").read_text())


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_documented_program_keeps_the_ids_and_names_of_its_stateful_resources(program):
    # Releases share one hook now. The log groups of the old ones leave the stack, which retains them.
    kept = {id: each for id, each in RELEASED[program].items() if not re.search("(Before|After)TrafficLogs", id)}
    now = stateful(program)
    assert {id: now.get(id) for id in kept} == kept
