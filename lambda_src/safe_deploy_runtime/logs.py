"""A Powertools logger whose JSON lines carry the trace id, and the operation and tenant of the current request."""

from __future__ import annotations

import logging
import os

from aws_lambda_powertools import Logger

from safe_deploy_runtime import sli


def _add_request(record: logging.LogRecord) -> bool:
    if notes := sli.current.get():
        record.operation, record.tenant = notes.operation, notes.properties.get("Tenant")
    return True


log = Logger(
    service=os.environ.get("POWERTOOLS_SERVICE_NAME") or os.environ.get("AWS_LAMBDA_FUNCTION_NAME") or "service"
)
log.addFilter(_add_request)
