"""The work queues that functions are told about, each in one environment variable."""

import json
from contextlib import suppress

from safe_deploy.template.graph import Graph, once_per_graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError
from safe_deploy_runtime.contract import QUEUE_PREFIX
from safe_deploy_runtime.queue_settings import QueueSettings


@once_per_graph
def work_queues(graph: Graph) -> list[QueueSettings]:
    """The settings of each `WorkQueue`. A variable that cannot be read describes none."""
    found: dict[str, QueueSettings] = {}
    for function in graph.of_type("Lambda::Function"):
        with suppress(UnresolvedError):
            found |= {each.queues[0]: each for each in told_to(function)}
    return list(found.values())


def told_to(function: Resource) -> list[QueueSettings]:
    """Those in one function's environment."""
    variables = function["Environment"]["Variables"].pairs()
    return [found for name, value in variables if name.startswith(QUEUE_PREFIX) and (found := _parsed(value.symbol))]


def garbled_in(function: Resource) -> list[str]:
    """The names of those that lack a queue's URL, or hold a setting that does not exist."""
    variables = function["Environment"]["Variables"].pairs()
    return [name for name, value in variables if name.startswith(QUEUE_PREFIX) and not _is_whole(value.symbol)]


def _is_whole(text: str) -> bool:
    found = _parsed(text)
    return bool(found and found.base_url.startswith("https://sqs.") and set(json.loads(text)) <= set(found._fields))


def _parsed(text: str) -> QueueSettings | None:
    with suppress(ValueError):
        match json.loads(text):
            case {"queues": [str(), *_]} as fields:
                return QueueSettings(**{name: fields[name] for name in QueueSettings._fields if name in fields})
    return None
