"""Checks on a resource as its template has it in the end. The CDK has no other way to read overrides back."""

import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import aws_cdk as cdk
import jsii
from constructs import IConstruct

from safe_deploy.infra.adapters import logical_id, node_of, remembered, stack_of, stage_of


class Written(NamedTuple):
    """A resource's logical id, its properties, and the whole template that it is in."""

    id: str
    properties: dict[str, Any]
    template: dict[str, Any]


Check = Callable[[Written], Iterable[str]]
"""Yields the errors that must stop the synth."""


def check_as_written(resource: cdk.CfnResource, rule: str, check: Check) -> None:
    """Run `check` once the templates are written. `rule` names it in the report."""
    _plugin_of(node_of(stack_of(resource)).root).checks.append((resource, rule, check))


@jsii.implements(cdk.IPolicyValidationPlugin)
class _Plugin:
    def __init__(self) -> None:
        self.checks: list[tuple[cdk.CfnResource, str, Check]] = []

    @property
    def name(self) -> str:
        return "SafeDeploy"

    @property
    def version(self) -> str | None:
        return None

    @property
    def rule_ids(self) -> list[str] | None:
        return None

    def validate(self, context: cdk.IPolicyValidationContext) -> cdk.PolicyValidationPluginReport:
        read, id_of = cache(lambda file: json.loads(file.read_bytes())), remembered(logical_id)
        violations = []
        for resource, rule, check in self.checks:
            file, id = _template_file(stack_of(resource)), id_of(resource)
            template = read(file) if file.is_file() else {}
            if definition := template.get("Resources", {}).get(id):  # or the app has removed it
                where = cdk.PolicyViolatingResource(resource_logical_id=id, template_path=str(file), locations=[])
                violations += [
                    cdk.PolicyViolation(rule_name=rule, description=each, severity="error", violating_resources=[where])
                    for each in check(Written(id, definition.get("Properties", {}), template))
                ]
        return cdk.PolicyValidationPluginReport(success=not violations, violations=violations)


@remembered
def _plugin_of(app: IConstruct) -> _Plugin:
    plugin = _Plugin()
    cdk.Validations.of(app).add_plugins(plugin)
    return plugin


@remembered
def _template_file(stack: cdk.Stack) -> Path:
    return Path(stage_of(stack).outdir, stack.template_file)
