"""Canary releases, queues, SLOs and a pager for AWS CDK, from one objective."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from safe_deploy.api import Api
    from safe_deploy.async_function import AsyncFunction
    from safe_deploy.budget.rollout import Rollout
    from safe_deploy.containers.fargate import Fargate
    from safe_deploy.flags import FeatureFlags
    from safe_deploy.function import Function
    from safe_deploy.idempotency_table import IdempotencyTable
    from safe_deploy.kit import add_kit
    from safe_deploy.limits import Limits
    from safe_deploy.options import OptionError
    from safe_deploy.pager import Pager
    from safe_deploy.queues.work_queue import WorkQueue
    from safe_deploy.release.canary import CanaryRelease
    from safe_deploy.review_plugin import Review
    from safe_deploy.service import Service
    from safe_deploy.sli import Sli
    from safe_deploy.slo import Slo

__all__ = [
    "Api",
    "AsyncFunction",
    "CanaryRelease",
    "Fargate",
    "FeatureFlags",
    "Function",
    "IdempotencyTable",
    "Limits",
    "OptionError",
    "Pager",
    "Review",
    "Rollout",
    "Service",
    "Sli",
    "Slo",
    "WorkQueue",
    "add_kit",
]

# Importing aws_cdk starts Node and takes seconds, so each name loads on first use.
_MODULES = {
    "Api": "api",
    "AsyncFunction": "async_function",
    "CanaryRelease": "release.canary",
    "Fargate": "containers.fargate",
    "FeatureFlags": "flags",
    "Limits": "limits",
    "Function": "function",
    "IdempotencyTable": "idempotency_table",
    "add_kit": "kit",
    "OptionError": "options",
    "Pager": "pager",
    "Review": "review_plugin",
    "Rollout": "budget.rollout",
    "Service": "service",
    "Sli": "sli",
    "Slo": "slo",
    "WorkQueue": "queues.work_queue",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
