"""Parse CloudFormation's YAML. It is apart from `files`, so that reading JSON does not import a YAML parser."""

from typing import Any

import yaml
from samtranslator.yaml_helper import intrinsics_multi_constructor

_MOST_MERGED = 100_000


class _Loader(yaml.CSafeLoader):
    """With CloudFormation's short tags, and dates left as text. Merges (<<) work, as in `sam package`."""

    merged = 0

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # A merge copies what it merges, so a chain of them could double at every step before anything is counted.
        before = len(node.value)
        super().flatten_mapping(node)
        self.merged += max(len(node.value) - before, 0)
        if self.merged > _MOST_MERGED:
            raise ValueError(f"its merges (<<) are over the limit of {_MOST_MERGED:,} keys")


_Loader.add_multi_constructor("!", intrinsics_multi_constructor)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse(data: bytes, deepest: int) -> Any:
    """The document in `data`. Raises `ValueError` if it is not YAML, and `RecursionError` beyond `deepest` levels."""
    try:
        _check_depth(data, deepest)
        return yaml.load(data, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<byte string>", ', "")) from None


def _check_depth(data: bytes, deepest: int) -> None:
    # The parser streams, but building the document recurses in C, where too much depth would kill the process.
    depth = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > deepest:
            raise RecursionError
