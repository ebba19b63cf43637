"""What settles the values that a function's settings refer to, such as a queue's URL."""

from typing import Any

import aws_cdk as cdk

from safe_deploy.infra.base.adapters import logical_id, path_of, properties, stack_of
from safe_deploy.template.replacements import may_replace

_READ_FROM = {"StreamArn": "StreamSpecification"}


def referred_to(resource: cdk.CfnResource) -> dict[str, object]:
    """For everything that `resource` refers to, however indirectly, the properties that settle that value.

    A version keeps the values that it was published with. So it must be renewed when one of these changes, although
    the function's own part of the template stays the same.
    """
    found: dict[str, object] = {}
    seen: set[tuple[str, str]] = set()
    pending = _references_in(resource, properties(resource))
    while pending:
        reference = pending.pop()
        target, attribute = reference.target, reference.display_name
        if (path_of(target), attribute) in seen or not isinstance(target, cdk.CfnResource | cdk.CfnParameter):
            continue
        seen.add((path_of(target), attribute))
        settings, stack = _settling(target, attribute), stack_of(target)
        resolved = found[f"{logical_id(target, stack)}.{attribute}"] = stack.resolve(settings)
        if "'Ref'" in str(resolved) or "'Fn::GetAtt'" in str(resolved):
            pending += _references_in(target, settings)
    return found


def _settling(target: cdk.CfnResource | cdk.CfnParameter, attribute: str) -> dict[str, Any]:
    if isinstance(target, cdk.CfnParameter):
        return {"default": target.default}
    kind, given = target.cfn_resource_type, properties(target)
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
