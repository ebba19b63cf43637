"""Whether the wrapper is safe in front of a function's handler."""

import re
from collections.abc import Mapping
from typing import Any

MOST_LAYERS = 5
LAYER_DESCRIPTION = "cdk-safe-deploy runtime"

_EXEC_WRAPPER = "AWS_LAMBDA_EXEC_WRAPPER"
# These start Lambda's own runtime client on the handler. Others, such as Lambda Web Adapter, run the handler as a file.
_SAFE_EXEC_WRAPPERS = ("/opt/otel-instrument", "/opt/aws-fis/bootstrap")
_PYTHON = re.compile(r"python3\.(9|[1-9]\d)")
_FUNCTION_IN_A_MODULE = re.compile(r"[\w-]+([./][\w-]+)*\.(?!(sh|py)$)[^\W\d]\w*")


def obstacle(
    settings: Mapping[str, Any], variables: Mapping[str, Any], handler: object, is_vouched_for: bool
) -> str | None:
    """Why the wrapper might break the function, as words that follow "the function", or None if it is safe.

    `settings` are under CloudFormation's property names. The user can vouch for an exec wrapper that is not known here.
    """
    if not _PYTHON.fullmatch(str(settings.get("Runtime"))):
        return "is not Python 3.9 or later, in a zip"
    if "CodeSigningConfigArn" in settings:
        return "takes only signed layers"
    if "DurableConfig" in settings:
        return "is a durable function, so the import check would start an execution"
    if not (isinstance(handler, str) and _FUNCTION_IN_A_MODULE.fullmatch(handler)):
        return f"has the handler {handler!r}, which does not name a function in a module"
    if variables.get(_EXEC_WRAPPER, "") not in ("", *_SAFE_EXEC_WRAPPERS) and not is_vouched_for:
        return f"starts through {_EXEC_WRAPPER}={variables[_EXEC_WRAPPER]!r}, which may not run a Python handler"
    return None
