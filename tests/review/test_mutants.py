"""One broken element in an example fails the review or the drill, and another spelling of it fails neither."""

import random
import re

import pytest

from benchmarks.mutation.examples import examples
from benchmarks.mutation.harmless import PATTERNS, why_harmless
from benchmarks.mutation.mutants import mutants
from benchmarks.mutation.spellings import SPELLINGS
from benchmarks.mutation.trial import catcher, fate
from safe_deploy.review.templates import review_templates
from safe_deploy.template.load import load

EXAMPLES = ["Checkout", "Storefront"]


@pytest.fixture(scope="module")
def every_mutant():
    return [(template, mutant) for template in examples().values() for mutant in mutants(template)]


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_sound_example_passes_both(name):
    assert catcher(examples()[name]) is None


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_passes_both(spelling):
    sound = examples()["Checkout"]
    respelt = SPELLINGS[spelling](sound)
    assert str(respelt) != str(sound)
    assert catcher(respelt) is None


def test_a_seeded_sample_of_mutants_is_caught(every_mutant):
    sample = random.Random(0).sample([each for each in every_mutant if not why_harmless(each[1])], 100)
    fates = [fate(template, mutant) for template, mutant in sample]
    missed = [mutant.label for (_, mutant), found in zip(sample, fates, strict=True) if found == "missed"]
    assert len(missed) <= 3, missed
    assert fates.count("review") + fates.count("drill") > 70


def test_every_harmless_pattern_matches_a_mutant(every_mutant):
    labels = [mutant.label for _, mutant in every_mutant]
    assert [each.pattern for each in PATTERNS if not any(map(each.search, labels))] == []


@pytest.mark.parametrize(
    ("label", "rule"),
    [
        (r"remove CloudWatch::Alarm \S+/Orders/InFlight$", "part-missing"),
        (r"remove CloudWatch::Alarm \S+/Release/Subtle$", "part-missing"),
        (r"remove SNS::Subscription \S+/PageEmail\w+$", "part-missing"),
        (r"remove Custom::SafeDeployRuleGuard", "part-missing"),
        (r"remove Custom::SafeDeployKillList", "part-missing"),
        (r"remove Events::Rule \S+/FailedNotice$", "part-missing"),
        (r"flip CloudWatch::Alarm \S+/Failing ComparisonOperator", "part-missing"),
        (r"flip DynamoDB::Table \S+ TimeToLiveSpecification", "part-missing"),
        (r"redirect AppConfig::Deployment \S+ DeploymentStrategyId", "part-missing"),
        (r"redirect CloudWatch::Alarm \S+/Gross .*ExecutedVersion", "watches-another-resource"),
        (r"redirect CloudWatch::Alarm \S+/Gross AlarmName", "watches-another-resource"),
        (r"scale ApplicationSignals::\w+ \S+ Goal.AttainmentGoal: 99.9 to 9.99", "pager-misses-objective"),
        (r"scale CloudWatch::Alarm \S+/GreenGross Threshold", "groups-judged-unalike"),
        (r"scale CloudWatch::Alarm \S+/NoTraffic Period: 60 to 600", "alarm-out-of-tune"),
        (r"scale SQS::Queue \S+ VisibilityTimeout: 60 to 600", "queue-misdescribed"),
        (r"flip CloudWatch::Alarm \S+/Gross Metrics\[value\].ReturnData", "math-invalid"),
    ],
)
def test_the_review_names_what_is_wrong(every_mutant, label, rule):
    template, mutant = next(each for each in every_mutant if re.match(label, each[1].label))
    findings = review_templates(load(mutant.applied_to(template)))
    assert rule in {each.rule for each in findings if each.severity == "error"}
