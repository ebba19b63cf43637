"""Other ways to write a template that mean the same to AWS. Each must pass as the original does."""

import json
import re
from collections.abc import Callable
from typing import Any

from benchmarks.mutation.mutants import Template

_Rewrite = Callable[[str, Any], Any]
_LISTS = ("Action", "Resource", "Service", "Statement")
_UNORDERED = ("Dimensions", "Metrics", "Statement", "Alarms", "Events", "Tags", "Action")


def _everywhere(rewrite: _Rewrite) -> Callable[[Template], Template]:
    """Apply `rewrite` to each value in the resources' properties, innermost first, given the key that holds it."""

    def walk(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            value = {name: walk(name, each) for name, each in value.items()}
        elif isinstance(value, list):
            value = [walk("", each) for each in value]
        return rewrite(key, value)

    def respell(template: Template) -> Template:
        resources = {
            id: each | {"Properties": walk("", each.get("Properties", {}))}
            for id, each in template["Resources"].items()
        }
        return template | {"Resources": resources}

    return respell


def _substituted(key: str, value: Any) -> Any:
    match value:
        case {"Fn::Join": [separator, list(parts)]} if all(map(_placeholder, parts)):
            return {"Fn::Sub": separator.join(map(_placeholder, parts))}
    return value


def _placeholder(part: Any) -> str:
    match part:
        case str():
            return part.replace("${", "${!")
        case {"Ref": id}:
            return f"${{{id}}}"
        case {"Fn::GetAtt": [id, attribute]}:
            return f"${{{id}.{attribute}}}"
    return ""


def _dotted(key: str, value: Any) -> Any:
    return ".".join(value) if key == "Fn::GetAtt" else value


def _quoted(key: str, value: Any) -> Any:
    return json.dumps(value) if key and isinstance(value, bool | int | float) else value


def _listed(key: str, value: Any) -> Any:
    return [value] if key in _LISTS and isinstance(value, str) and (":" in value or "." in value) else value


def _unlisted(key: str, value: Any) -> Any:
    return value[0] if key in _LISTS and isinstance(value, list) and len(value) == 1 else value


def _reversed(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return dict(reversed(value.items()))
    return value[::-1] if key in _UNORDERED and isinstance(value, list) else value


def _statement_for_each_action(key: str, value: Any) -> Any:
    if key != "Statement":
        return value
    return [each | {"Action": action} for each in value for action in _listed("Action", each["Action"])]


def _actions_in_small_letters(key: str, value: Any) -> Any:
    return json.loads(json.dumps(value).lower()) if key == "Action" else value


def _tight_math(key: str, value: Any) -> Any:
    return re.sub(r" *([-+*/,<>]|[<>=!]=) *", r"\1", value) if key == "Expression" else value


def _under_a_true_condition(template: Template) -> Template:
    def choose(key: str, value: Any) -> Any:
        is_chosen = key in ("AlarmActions", "Threshold", "RedrivePolicy", "AlarmConfiguration", "KmsMasterKeyId")
        return {"Fn::If": ["Always", value, {"Ref": "AWS::NoValue"}]} if is_chosen else value

    conditions = template.get("Conditions", {}) | {"Always": {"Fn::Equals": ["a", "a"]}}
    return _everywhere(choose)(template) | {"Conditions": conditions}


def _numbers_in_a_mapping(template: Template) -> Template:
    numbers: dict[str, object] = {}

    def look_up(key: str, value: Any) -> Any:
        if key not in ("Threshold", "VisibilityTimeout", "Timeout", "Period", "AttainmentGoal"):
            return value
        numbers[name := f"Number{len(numbers)}"] = value
        return {"Fn::FindInMap": ["Numbers", name, "Value"]}

    respelt = _everywhere(look_up)(template)
    mapping = {name: {"Value": value} for name, value in numbers.items()}
    return respelt | {"Mappings": template.get("Mappings", {}) | {"Numbers": mapping}}


def _managed_policies(template: Template) -> Template:
    def managed(resource: Template) -> Template:
        properties = {key: each for key, each in resource["Properties"].items() if key != "PolicyName"}
        return resource | {"Type": "AWS::IAM::ManagedPolicy", "Properties": properties}

    resources = template["Resources"].items()
    return template | {
        "Resources": {id: managed(each) if each["Type"] == "AWS::IAM::Policy" else each for id, each in resources}
    }


def _other_ids(template: Template) -> Template:
    names = {f'"{id}"': f'"Thing{number}"' for number, id in enumerate(sorted(template["Resources"]))}
    renamed: Template = json.loads(re.sub(r'"\w+"', lambda each: names.get(each[0], each[0]), json.dumps(template)))
    return renamed | {"Resources": dict(reversed(renamed["Resources"].items()))}


SPELLINGS: dict[str, Callable[[Template], Template]] = {
    "Fn::Sub for Fn::Join": _everywhere(_substituted),
    "Fn::GetAtt with a dot": _everywhere(_dotted),
    "numbers and switches in quotes": _everywhere(_quoted),
    "a list for one value": _everywhere(_listed),
    "one value for a list": _everywhere(_unlisted),
    "keys and lists in reverse": _everywhere(_reversed),
    "a statement for each action": _everywhere(_statement_for_each_action),
    "actions in small letters": _everywhere(_actions_in_small_letters),
    "metric math with no spaces": _everywhere(_tight_math),
    "settings under a true condition": _under_a_true_condition,
    "numbers from a mapping": _numbers_in_a_mapping,
    "managed policies for inline ones": _managed_policies,
    "other logical ids, in another order": _other_ids,
}
