"""Expand SAM's resources with SAM's own translator, offline."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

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


def expanded(template: dict[str, Any], parameters: Mapping[str, str], source: str) -> dict[str, Any]:
    """`template` as CloudFormation would see it after the Serverless transform."""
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
        return Translator(None, Parser(), boto_session=session).translate(
            _as_if_packaged(copy.deepcopy(template)),
            {**parameters, "AWS::Region": ANY_REGION},
            passthrough_metadata=True,
            get_managed_policy_map=dict,
        )
    except InvalidDocumentException as error:
        cause = str(error.causes[0].message)
    except (AttributeError, KeyError, TypeError, ValueError) as error:  # the translator trusts its input's shape
        cause = repr(error)
    raise TemplateError(
        f"SAM cannot expand {source}: {' '.join(cause.split())} (If a parameter has no default, pass --parameter.)"
    )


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
