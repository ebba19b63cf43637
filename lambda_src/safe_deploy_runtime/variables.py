"""The environment variables through which constructs tell the kit about themselves."""

import re


def variable_name(prefix: str, construct_id: str) -> str:
    """The one for the construct that was added under this id."""
    return prefix + re.sub(r"[^A-Z0-9]", "_", construct_id.upper())
