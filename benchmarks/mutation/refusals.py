"""Whether CloudFormation's own schemas refuse a mutant. Then the deploy fails before it changes anything."""

import json
from functools import cache

from cfnlint.api import lint

from benchmarks.mutation.mutants import Template

_SCHEMA_RULES = "E3"


def is_refused(sound: Template, mutant: Template) -> bool:
    """Whether a resource that differs breaks a rule of its schema that it kept before."""
    before, after = sound["Resources"], mutant["Resources"]
    changed = [id for id, each in after.items() if each.get("Properties") != before[id].get("Properties")]
    return any(_errors(json.dumps({id: after[id]})) - _errors(json.dumps({id: before[id]})) for id in changed)


@cache
def _errors(resources: str) -> set[tuple[str, str]]:
    matches = lint(f'{{"Resources": {resources}}}', regions=["us-east-1"])
    return {(each.rule.id, each.message) for each in matches if each.rule.id.startswith(_SCHEMA_RULES)}
