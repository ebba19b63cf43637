"""Make a copy of a cloud assembly that the emulator can host."""

import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

_REFUSED = ("AWS::CodeDeploy::", "AWS::CloudWatch::CompositeAlarm", "AWS::ApplicationSignals::")


def hostable_copy(source: Path, copy: Path) -> Counter[str]:
    """Copy the assembly without what the emulator refuses, and count that by resource type."""
    shutil.copytree(source, copy)
    removed: Counter[str] = Counter()
    for file in copy.glob("*.template.json"):
        template = json.loads(file.read_bytes())
        resources = template["Resources"]
        gone = {id for id, resource in resources.items() if _refused(resource)}
        removed.update(resources[id]["Type"] for id in gone)
        template["Resources"] = {id: _without(resource, gone) for id, resource in resources.items() if id not in gone}
        file.write_text(json.dumps(template))
    return removed


def _refused(resource: dict[str, Any]) -> bool:
    metric_math = resource["Type"] == "AWS::CloudWatch::Alarm" and "Metrics" in resource["Properties"]
    return metric_math or resource["Type"].startswith(_REFUSED)


def _without(resource: dict[str, Any], gone: set[str]) -> dict[str, Any]:
    kept = {key: _unlink(value, gone) for key, value in resource.items() if key != "UpdatePolicy"}
    return kept | {"DependsOn": [id for id in resource.get("DependsOn", []) if id not in gone]}


def _unlink(value: Any, gone: set[str]) -> Any:
    if isinstance(value, list):
        return [_unlink(each, gone) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("Ref") in gone or value.get("Fn::GetAtt", [None])[0] in gone:
        return "not-emulated"
    return {key: _unlink(each, gone) for key, each in value.items()}
