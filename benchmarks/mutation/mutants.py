"""Every way to break one element of a template."""

import copy
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

Template = dict[str, Any]
Kind = Literal["remove", "flip", "redirect", "misspell", "scale"]
Place = tuple[str | int, ...]

_GONE = object()
_SECTIONS = ("Properties", "UpdatePolicy")
_PAIRS = [
    ("Allow", "Deny"),
    ("breaching", "notBreaching"),
    ("GreaterThanThreshold", "LessThanOrEqualToThreshold"),
    ("ENABLED", "DISABLED"),
    ("true", "false"),
]
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_WORD = re.compile(r"[A-Za-z]{3,}")


class Mutant(NamedTuple):
    """`value` takes the place of what is at `place` in the resource `id`. With no place, the resource is removed."""

    kind: Kind
    id: str
    place: Place
    value: object
    label: str
    """Its kind, the resource's type and construct path, the property, and the change."""

    def applied_to(self, template: Template) -> Template:
        """A copy of the template, with this one change."""
        resources = dict(template["Resources"])
        if not self.place:
            return _without(template, self.id)
        holder = resources[self.id] = copy.deepcopy(resources[self.id])
        for step in self.place[:-1]:
            holder = holder[step]
        if self.kind == "remove":
            del holder[self.place[-1]]
        else:
            holder[self.place[-1]] = self.value
        return template | {"Resources": resources}


def mutants(template: Template) -> Iterator[Mutant]:
    """Remove a resource or a statement, flip a switch, redirect a reference, misspell a name, scale a number."""
    resources = template["Resources"]
    for id, resource in resources.items():
        subject = f"{resource['Type'].removeprefix('AWS::')} {_path(resource)}"
        yield Mutant("remove", id, (), None, f"remove {subject}")
        for section in _SECTIONS:
            for kind, place, value, change in _changes(resources, id, resource.get(section), (section,)):
                yield Mutant(kind, id, place, value, f"{kind} {subject} {_named(resource, place)}: {change}")


def _changes(resources: Template, id: str, value: Any, place: Place) -> Iterator[tuple[Kind, Place, object, str]]:
    if place == ("UpdatePolicy",) and value:
        yield "remove", place, None, "all of it"
    if place[-2:-1] == ("Statement",):
        yield "remove", place, None, str(value.get("Action"))
    if target := _target(value):
        if sibling := _sibling(resources, target, id):
            redirected = {"Ref": sibling} if "Ref" in value else {"Fn::GetAtt": [sibling, value["Fn::GetAtt"][1]]}
            yield "redirect", place, redirected, f"{_path(resources[target])} to {_path(resources[sibling])}"
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _changes(resources, id, inner, (*place, step))
    elif isinstance(value, bool) or value in _OPPOSITES:
        yield "flip", place, _OPPOSITES.get(value, not value), str(value)
    elif isinstance(value, int | float):
        for scaled in {10 * value or 10, value / 10 if isinstance(value, float) else value // 10} - {value}:
            yield "scale", place, scaled, f"{value:g} to {scaled:g}"
    elif isinstance(value, str) and (words := list(_WORD.finditer(value))):
        cut = words[-1].start() + 1
        yield "misspell", place, value[:cut] + value[cut + 1 :], value[-60:]


def _path(resource: Template) -> str:
    return re.sub(r"/(Resource|Default)$", "", resource["Metadata"]["aws:cdk:path"])


def _named(resource: Template, place: Place) -> str:
    """The place, with each item of a list under its own name where it has one."""
    names: list[str] = []
    value: Any = resource
    for step in place:
        value = value[step]
        if isinstance(step, str):
            names.append(step)
        elif isinstance(value, dict):
            own = [value[key] for key in ("Id", "Name", "Key", "Action") if isinstance(value.get(key), str | list)]
            names += [f"[{'Deny ' * (value.get('Effect') == 'Deny')}{each}]" for each in own[:1]]
    return ".".join(name for name in names if name not in ("Properties", "Fn::Join")).replace(".[", "[")


def _target(value: Any) -> str | None:
    match value:
        case {"Ref": str(id)} | {"Fn::GetAtt": [str(id), _]}:
            return id
    return None


def _sibling(resources: Template, target: str, holder: str) -> str | None:
    """The next resource of the same type, if there is one."""
    if target not in resources:
        return None
    alike = [id for id, each in resources.items() if each["Type"] == resources[target]["Type"] and id != holder]
    return alike[(alike.index(target) + 1) % len(alike)] if len(alike) > 1 else None


def _without(template: Template, id: str) -> Template:
    """The template as a careful person would leave it: with no reference to the resource that is gone."""
    resources = {}
    for other, resource in template["Resources"].items():
        if other != id:
            kept = {key: part for key, each in resource.items() if (part := _pruned(each, id)) is not _GONE}
            resources[other] = kept | {"DependsOn": [each for each in resource.get("DependsOn", []) if each != id]}
    outputs = {name: each for name, each in template.get("Outputs", {}).items() if f"'{id}'" not in str(each)}
    return template | {"Resources": resources, "Outputs": outputs}


def _pruned(value: Any, id: str) -> Any:
    """Less the property or the item of a list that refers to `id`."""
    if f"'{id}'" not in str(value):
        return value
    if isinstance(value, list):
        return [each for each in value if f"'{id}'" not in str(each)] or _GONE
    if _target(value) or any(key.startswith("Fn::") for key in value):
        return _GONE
    return {key: part for key, each in value.items() if (part := _pruned(each, id)) is not _GONE}
