"""What settles the values that a function's settings refer to, such as a queue's URL."""

import json
import re
from typing import Any

import aws_cdk as cdk

from safe_deploy.infra.base.adapters import PROPERTIES, inspected, stack_of
from safe_deploy.template.replacements import may_replace

_REFERENCE = re.compile('"(Ref|Fn::GetAtt)":')
_READ_FROM = {"StreamArn": "StreamSpecification"}


def referred_to(resource: cdk.CfnResource) -> list[str]:
    """For everything that `resource` refers to, however indirectly, the properties that settle that value.

    A version keeps the values that it was published with. So it must be renewed when one of these changes, although
    the function's own part of the template stays the same.
    """
    found: set[str] = set()
    pending = _references_in(resource, inspected(resource))
    while pending:
        reference = pending.pop()
        target = reference.target
        if isinstance(target, cdk.CfnResource | cdk.CfnParameter):
            settings = _settling(target, reference.display_name)
            name, resolved = stack_of(target).resolve([reference, settings])
            text = json.dumps([name, resolved], sort_keys=True)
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


def _references_in(owner: cdk.CfnElement, value: object) -> list[cdk.Reference]:
    finder = _Finder()
    cdk.Tokenization.resolve(value, scope=owner, resolver=finder, preparing=True)
    return finder.found


class _Finder(cdk.DefaultTokenResolver):
    """Notes the references in a value while it is resolved."""

    def __init__(self) -> None:
        super().__init__(cdk.StringConcat())
        self.found: list[cdk.Reference] = []

    def resolve_token(
        self, t: cdk.IResolvable, context: cdk.IResolveContext, post_processor: cdk.IPostProcessor
    ) -> Any:
        if isinstance(t, cdk.Reference):
            self.found.append(t)
            return ""
        return super().resolve_token(t, context, post_processor)
