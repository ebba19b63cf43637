"""Physical names that follow the deployed stack, never collide, and fit their length limits."""

import hashlib
import re
from functools import cache

import aws_cdk as cdk
from constructs import Construct

from safe_deploy.infra.base.adapters import STACK_NAME, path_of, stack_of
from safe_deploy.model.options import is_token

_LONGEST_LABEL = 80
_LONGEST_STACK_NAME = 128


def digest(text: str, length: int = 8) -> str:
    """A short, stable stand-in for `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:length]


@cache
def title(scope: Construct) -> str:
    """The construct's path within its stack."""
    return path_of(scope).removeprefix(f"{path_of(stack_of(scope))}/")


def label(scope: Construct, *more: str, longest: int = _LONGEST_LABEL) -> str:
    """The construct's path in letters, digits and hyphens, with a digest wherever that loses something."""
    path = "/".join([title(scope), *more])
    plain = "-".join(re.findall(r"[A-Za-z0-9]+", path))
    if plain.replace("-", "/") == path and len(plain) <= longest:
        return plain
    return f"{plain[max(len(plain) - (longest - 9), 0) :]}-{digest(path)}".lstrip("-")


def physical_name(scope: Construct, *more: str) -> str:
    """A name of at most 209 characters that is unique in the account and Region."""
    return f"{STACK_NAME}-{label(scope, *more)}"


def short_name(scope: Construct, longest: int) -> str:
    """A unique name for limits that a stack's name could exceed. It then holds the stack's UUID instead."""
    stack_name = stack_of(scope).stack_name
    length = _LONGEST_STACK_NAME if is_token(stack_name) else len(stack_name)
    if length + 1 + len(label(scope)) <= longest:
        return physical_name(scope)
    uuid = cdk.Fn.select(2, cdk.Fn.split("/", cdk.Aws.STACK_ID))
    return f"{label(scope, longest=longest - 37)}-{uuid}"
