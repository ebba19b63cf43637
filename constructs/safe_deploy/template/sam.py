"""Expand SAM's resources with SAM's own translator, offline."""

import copy
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from safe_deploy.template import files
from safe_deploy.template.stack import ANY_REGION
from safe_deploy.template.values import TemplateError

_NOT_UPLOADED = "s3://local/file"
_LOCATIONS = {
    "AWS::Serverless::Api": "DefinitionUri",
    "AWS::Serverless::Function": "CodeUri",
    "AWS::Serverless::HttpApi": "DefinitionUri",
    "AWS::Serverless::LayerVersion": "ContentUri",
    "AWS::Serverless::StateMachine": "DefinitionUri",
}


def expanded(
    template: dict[str, Any], parameters: Mapping[str, str], source: str, unread: dict[str, str]
) -> dict[str, Any]:
    """`template` as CloudFormation would see it after the Serverless transform. What is left out goes in `unread`."""
    if not any(each["Type"].startswith("AWS::Serverless::") for each in template["Resources"].values()):
        return template
    # Only a SAM template pays for these imports.
    import logging

    from samtranslator.model.exceptions import InvalidDocumentException
    from samtranslator.parser.parser import Parser
    from samtranslator.translator.translator import Translator

    logging.getLogger("samtranslator").setLevel(logging.CRITICAL)
    session: Any = SimpleNamespace(region_name="us-east-1")  # all that it asks of one
    try:
        template = copy.deepcopy(template)
        _include_definitions(template, Path(source).parent, unread)
        open_aliases = _open_aliases(template, parameters)
        result: dict[str, Any] = Translator(None, Parser(), boto_session=session).translate(
            _as_if_packaged(template),
            {"AWS::Region": ANY_REGION, **{name: name for name in open_aliases}, **parameters},
            passthrough_metadata=True,
            get_managed_policy_map=dict,
        )
        return _with_open_aliases(result, open_aliases)
    except InvalidDocumentException as error:
        cause = str(error.causes[0].message)
    except (AttributeError, KeyError, TypeError, ValueError) as error:  # the translator trusts its input's shape
        cause = repr(error)
    raise TemplateError(
        f"SAM cannot expand {source}: {' '.join(cause.split())} (If a parameter has no default, pass --parameter.)"
    )


def _include_definitions(template: dict[str, Any], folder: Path, unread: dict[str, str]) -> None:
    """CloudFormation runs `AWS::Include` first, so SAM can add `Auth` and `Cors` to an API's included definition."""
    for id, resource in template["Resources"].items():
        match resource:
            case {
                "Type": "AWS::Serverless::Api" | "AWS::Serverless::HttpApi",
                "Properties": {"DefinitionBody": {"Fn::Transform": macro} as body},
            }:
                del body["Fn::Transform"]
                included = _included(macro, folder)
                if included is None:
                    unread[id] = "its definition is included from a file that is not here"
                    included = {"openapi": "3.0.1", "paths": {}}
                resource["Properties"]["DefinitionBody"] = included | body


def _included(macro: Any, folder: Path) -> dict[str, Any] | None:
    match macro:
        case {"Name": "AWS::Include", "Parameters": {"Location": str(location)}} if (
            len(location) < 255 and (folder / location).is_file()
        ):
            document = files.read(folder / location)
            files.check_size(document, location)
            return document if isinstance(document, dict) else None
    return None


def _open_aliases(template: dict[str, Any], parameters: Mapping[str, str]) -> set[str]:
    """The parameters that name an alias and have no value. SAM needs one, to make the alias's logical id."""
    functions = [each.get("Properties") for each in template["Resources"].values()]
    found = set()
    for properties in [*functions, (template.get("Globals") or {}).get("Function")]:
        match properties:
            case {"AutoPublishAlias": {"Ref": str(name)}} if name not in parameters:
                declared = (template.get("Parameters") or {}).get(name)
                found |= {name} if isinstance(declared, dict) and "Default" not in declared else set()
    return found


def _with_open_aliases(template: dict[str, Any], names: set[str]) -> dict[str, Any]:
    """Put each of those parameters back where SAM wrote its stand-in."""
    for resource in template["Resources"].values():
        match resource:
            case {"Type": "AWS::Lambda::Alias", "Properties": {"Name": str(name)}} if name in names:
                resource["Properties"]["Name"] = {"Ref": name}
            case {"Type": "AWS::Lambda::EventInvokeConfig", "Properties": {"Qualifier": str(name)}} if name in names:
                resource["Properties"]["Qualifier"] = {"Ref": name}
    return template


def _as_if_packaged(template: dict[str, Any]) -> dict[str, Any]:
    """Stand in for `sam package`, which uploads local files, and for the application repository."""
    shared = (template.get("Globals") or {}).get("Function") or {}
    for resource in template["Resources"].values():
        properties = resource["Properties"] = resource.get("Properties") or {}
        key = _LOCATIONS.get(resource["Type"], "")
        if resource["Type"] == "AWS::Serverless::Application":
            resource["Type"] = "AWS::CloudFormation::Stack"
            properties["TemplateURL"] = properties.pop("Location", None)
        elif properties.get("PackageType") == "Image":
            properties["ImageUri"] = _NOT_UPLOADED
        elif key == "CodeUri" and "InlineCode" not in properties:
            folder, properties[key] = properties.get(key, shared.get(key, ".")), _NOT_UPLOADED
            if isinstance(folder, str):
                resource["Metadata"] = {**(resource.get("Metadata") or {}), "aws:asset:path": folder}
        elif key in properties:
            properties[key] = _NOT_UPLOADED
    shared.pop("CodeUri", None)
    return template
