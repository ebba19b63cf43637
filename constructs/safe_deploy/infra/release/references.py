"""What settles the values that a function's settings refer to, such as a queue's URL."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import aws_cdk as cdk
from aws_cdk.aws_lambda import CfnVersion

from safe_deploy.infra.base.adapters import PROPERTIES, inspected, logical_id, path_of, stack_of, stage_of
from safe_deploy.model.options import is_token
from safe_deploy.template.replacements import may_replace

_Source = cdk.CfnResource | cdk.CfnParameter | cdk.CfnCondition | cdk.CfnOutput
_REFERENCE = re.compile(r'"(Ref|Condition|Fn::\w+)":')
_SUBSTITUTED = re.compile(r"\$\{(\w+)\.?([\w.]*)\}")
_CONDITION = re.compile(r'"(?:Fn::If": \[|Condition": )"(\w+)"')
_IMPORT = re.compile(r'"Fn::ImportValue": "([^"]+)"')
_CONCATENATOR = cdk.StringConcat()
_READ_FROM = {"StreamArn": "StreamSpecification"}


def referred_to(resource: cdk.CfnResource, own: dict[str, Any]) -> list[str]:
    """For everything that `resource` refers to, however indirectly, the properties that settle that value.

    A version keeps the values that it was published with. So it must be renewed when one of these changes, although
    the function's own part of the template, `own`, stays the same.
    """
    found: set[str] = set()
    inspector = inspected(resource)
    pending = [*_references_in(resource, inspector.attributes[PROPERTIES], inspector), *_named_in(resource, own)]
    while pending:
        target, attribute = pending.pop()
        if isinstance(target, _Source):
            settings, stack = _settling(target, attribute), stack_of(target)
            name, resolved = stack.resolve([target.logical_id, settings])
            text = json.dumps([path_of(stack), name, attribute, resolved], sort_keys=True)
            if text not in found and _REFERENCE.search(json.dumps(resolved)):
                pending += [*_references_in(target, settings), *_named_in(target, resolved)]
            if isinstance(target, cdk.CfnParameter) and text not in found:
                pending.append((stack.nested_stack_resource, "Parameters"))
            found.add(text)
    return sorted(found)


def _named_in(owner: cdk.CfnElement, resolved: object) -> Iterator[tuple[object, str]]:
    """What a substitution, a condition or an import names in plain text, where the CDK sees no reference."""
    text, stack = json.dumps(resolved), stack_of(owner)
    if names := _SUBSTITUTED.findall(text) + [(name, "") for name in _CONDITION.findall(text)]:
        sources = _sources_in(stack)
        yield from ((sources.get(name), attribute) for name, attribute in names)
    if exports := _IMPORT.findall(text):
        yield from ((each, "") for each in _outputs_in(stage_of(stack)) if each.export_name in exports)


@cache
def _outputs_in(stage: cdk.Stage) -> list[cdk.CfnOutput]:
    return [each for each in stage.node.find_all() if isinstance(each, cdk.CfnOutput)]


@cache
def _sources_in(stack: cdk.Stack) -> dict[str, _Source]:
    """By logical id. Versions are left out, since their ids are not final yet."""
    found = [each for each in stack.node.find_all() if isinstance(each, _Source) and not isinstance(each, CfnVersion)]
    return {logical_id(each, stack): each for each in found if path_of(stack_of(each)) == path_of(stack)}


def _settling(target: _Source, attribute: str) -> dict[str, Any]:
    if isinstance(target, cdk.CfnParameter):
        return {"default": target.default}
    if isinstance(target, cdk.CfnCondition):
        return {"expression": target.expression}
    if isinstance(target, cdk.CfnOutput):
        return {"value": target.value}
    if not hasattr(target, "inspect"):
        # Any property may replace a custom resource. The CDK offers them only through this, its API for subclasses.
        return dict(target._cfn_properties)
    attributes = inspected(target).attributes
    kind, given = attributes["aws:cdk:cloudformation:type"], attributes[PROPERTIES]
    read = _READ_FROM.get(attribute, attribute).lower()
    settling = {name: value for name, value in given.items() if may_replace(kind, name) or name.lower() == read}
    if "attributeDefinitions" in given:
        # A new type for a table's key replaces it, which the schema cannot say. Global indexes may come and go.
        table = stack_of(target).resolve(given)
        keyed = [table, *table.get("localSecondaryIndexes", ())]
        keys = [key.get("attributeName") for each in keyed for key in each.get("keySchema", ())]
        settling["keyTypes"] = [each for each in table["attributeDefinitions"] if each.get("attributeName") in keys]
    return settling


def _references_in(owner: cdk.CfnElement, settings: dict[str, Any], whole: object = None) -> list[tuple[object, str]]:
    """Those in the settings. `whole` stands for them in Node, where Python's copy may have lost a lazy value."""
    finder = _Finder()
    cdk.Tokenization.resolve(whole or settings, scope=owner, resolver=finder, preparing=True)
    tokens = [*finder.found, *_outside_text(settings)]
    return [(each.target, each.display_name) for each in tokens if isinstance(each, cdk.Reference)]


def _outside_text(value: object) -> Iterator[object]:
    """The tokens that stand for a number or an object."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _outside_text(each)
    else:
        yield cdk.Tokenization.reverse_number(value) if isinstance(value, float) and is_token(value) else value


class _Finder(cdk.DefaultTokenResolver):
    """Notes the tokens in texts and lists. It cannot note every token: jsii fails on one that an app has read."""

    def __init__(self) -> None:
        super().__init__(_CONCATENATOR)
        self.found: list[object] = []

    def resolve_string(self, s: cdk.TokenizedStringFragments, context: cdk.IResolveContext) -> Any:
        self.found += (tokens := s.tokens)
        return "" if all(isinstance(each, cdk.Reference) for each in tokens) else super().resolve_string(s, context)

    def resolve_list(self, xs: Sequence[str], context: cdk.IResolveContext) -> Any:
        self.found.append(cdk.Tokenization.reverse_list(xs))
        return super().resolve_list(xs, context)
