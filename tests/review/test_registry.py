"""The registry of rules, and the page that is made from it."""

import subprocess
import sys
from pathlib import Path

import pytest

from safe_deploy.review.rules import RULES, ReviewRule
from tools import review_rules

TESTS = Path(__file__).parents[1]


def test_the_reference_is_current():
    assert review_rules.FILE.read_text() == review_rules.text(), "run python -m tools.review_rules"


def test_every_rule_is_named_by_a_test():
    tests = "".join(file.read_text() for file in [*TESTS.glob("review/*.py"), TESTS / "test_storefront.py"])
    assert [id for id in RULES if id not in tests] == []


def test_an_id_cannot_be_declared_twice():
    with pytest.raises(ValueError, match="declared twice"):
        ReviewRule("no-canary", "Releases", "note", reason="Again.", fix="None.")


def test_the_synths_rules_are_all_loaded_without_a_heavy_library():
    program = """
import sys
import safe_deploy.review.synth, safe_deploy.template.load
assert not {"numpy", "lark", "yaml", "samtranslator"} & set(sys.modules)
import safe_deploy.review.engine as engine
count = lambda: (sum(each.at_synth for kind in engine._CHECKS.values() for each in kind), len(engine._STACK_CHECKS))
before = count()
import safe_deploy.review.templates
assert count() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
