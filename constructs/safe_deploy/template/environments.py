"""What a template that serves several environments leaves out of production."""

import re
from dataclasses import replace

from safe_deploy.template.stack import Resource

_ENVIRONMENT = re.compile(r"(?i)(env|environment|stage)(name|type)?")
_PRODUCTION = re.compile(r"(?i)'(prod|production)'")


def is_left_out_of_production(resource: Resource) -> bool:
    """Whether its condition is false once the parameter that names the environment says production."""
    stack, condition = resource.stack, resource.definition.get("Condition")
    if condition is None:
        return False
    names = [name for name in stack.section("Parameters") if _ENVIRONMENT.fullmatch(str(name))]
    spellings = set(_PRODUCTION.findall(str(stack.section("Conditions"))))
    # A copy of the stack for each, since a stack remembers its conditions.
    copies = [replace(stack, parameters=dict.fromkeys(names, each).get, _conditions={}) for each in spellings]
    return bool(names and copies) and all(each.condition(str(condition)) is False for each in copies)
