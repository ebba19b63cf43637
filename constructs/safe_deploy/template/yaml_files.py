"""Parse CloudFormation's YAML. It is apart from `files`, so that reading JSON does not import a YAML parser."""

from typing import Any

import yaml
from samtranslator.yaml_helper import intrinsics_multi_constructor

from safe_deploy.template.values import TemplateError


class _Loader(yaml.CSafeLoader):
    """With CloudFormation's short tags, and dates left as text."""


_Loader.add_multi_constructor("!", intrinsics_multi_constructor)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse(data: bytes, source: str, deepest: int) -> Any:
    """The document in `data`. Raises `ValueError` if it is not YAML, and `RecursionError` beyond `deepest` levels."""
    try:
        _check_shape(data, source, deepest)
        return yaml.load(data, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<byte string>", ', "")) from None


def _check_shape(data: bytes, source: str, deepest: int) -> None:
    # The parser streams, but building the document recurses in C, where too much depth would kill the process.
    depth = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > deepest:
            raise RecursionError
        # A merge copies what it merges, so a chain of them can double at every step before anything is counted.
        if isinstance(event, yaml.ScalarEvent) and event.value == "<<" and not event.style:
            raise TemplateError(f"{source} uses a YAML merge (<<), which CloudFormation does not accept.")
