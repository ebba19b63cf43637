"""What settles the values that a function's settings refer to, such as a queue's URL."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import aws_cdk as cdk

from safe_deploy.infra.base.adapters import PROPERTIES, inspected, path_of, stack_of
from safe_deploy.model.options import is_token
from safe_deploy.template.replacements import may_replace

_REFERENCE = re.compile('"(Ref|Fn::GetAtt)":')
_CONCATENATOR = cdk.StringConcat()
_READ_FROM = {"StreamArn": "StreamSpecification"}


def referred_to(resource: cdk.CfnResource) -> list[str]:
    """For everything that `resource` refers to, however indirectly, the properties that settle that value.

    A version keeps the values that it was published with. So it must be renewed when one of these changes, although
    the function's own part of the template stays the same.
    """
    found: set[str] = set()
    inspector = inspected(resource)
    pending = _references_in(resource, inspector.attributes[PROPERTIES], inspector)
    while pending:
        reference = pending.pop()
        target = reference.target
        if isinstance(target, cdk.CfnResource | cdk.CfnParameter):
            settings = _settling(target, reference.display_name)
            stack = stack_of(target)
            name, resolved = stack.resolve([reference, settings])
            text = json.dumps([path_of(stack), name, resolved], sort_keys=True)
            if text not in found and _REFERENCE.search(json.dumps(resolved)):
                pending += _references_in(target, settings)
            found.add(text)
    return sorted(found)


def _settling(target: cdk.CfnResource | cdk.CfnParameter, attribute: str) -> dict[str, Any]:
    if isinstance(target, cdk.CfnParameter):
        return {"default": target.default}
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


def _references_in(owner: cdk.CfnElement, settings: dict[str, Any], whole: object = None) -> list[cdk.Reference]:
    """Those in the settings. `whole` stands for them in Node, where Python's copy may have lost a lazy value."""
    finder = _Finder()
    cdk.Tokenization.resolve(whole or settings, scope=owner, resolver=finder, preparing=True)
    return [each for each in (*finder.found, *_outside_text(settings)) if isinstance(each, cdk.Reference)]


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
