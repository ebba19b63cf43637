"""Change correct.yaml, and review the result."""

import json
from pathlib import Path

import yaml

from safe_deploy.review.rules import RULES
from safe_deploy.review.templates import review_templates
from safe_deploy.template import files
from safe_deploy.template.load import load

CORRECT = json.dumps(files.read(Path(__file__).with_name("correct.yaml")))


def edited(*edits):
    """Each edit is "Resource.Path.0.Key = yaml", in Properties or after ^ beside them. ~ removes; @ copies."""
    template = json.loads(CORRECT)
    for edit in edits:
        path, _, text = edit.partition(" = ")
        id, *keys = [int(key) if key.isdigit() else key for key in path.split(".")]
        keys = [
            id,
            *([keys[0][1:], *keys[1:]] if keys and keys[0].startswith("^") else ["Properties", *keys] if keys else []),
        ]
        parent = template["Resources"]
        for key in keys[:-1]:
            parent = parent[key] if isinstance(key, int) else parent.setdefault(key, {})
        if text == "~":
            del parent[keys[-1]]
        else:
            parent[keys[-1]] = (
                json.loads(json.dumps(template["Resources"][text[1:]]))
                if text.startswith("@")
                else yaml.safe_load(text)
            )
    return template


def found(template, **parameters):
    """The findings, less those that ask for all of a construct's resources, which no hand-written file has."""
    findings = review_templates(load(template, parameters))
    findings = [each for each in findings if RULES[each.rule].section != RULES["part-missing"].section]
    assert all(
        each.is_advice or each.severity in (RULES[each.rule].severity, RULES[each.rule].other_severity)
        for each in findings
    )
    return {
        ("advice" if each.is_advice else each.severity, each.rule, each.resource)
        for each in findings
        if not each.acknowledged and "Ten times the traffic fits" not in each.message
    }
