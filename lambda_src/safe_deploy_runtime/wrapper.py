"""The handler that a release puts in front of the real one. It prints one line of metrics for each call.

It runs in other people's functions, so it uses the standard library only, passes the result or exception through
untouched, and never fails a request itself.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import time

from safe_deploy_runtime import sli
from safe_deploy_runtime.outcome import Call

_PING = {"safe-deploy": "ping"}

_VERSION = os.environ.get("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST")
_SLOW_MS = float(os.environ["SAFE_DEPLOY_SLOW_MS"])

# Everything that is the same on each call is encoded once. No field of it can hold a percent sign.
# It starts with a line end, as a logged traceback may have none, and CloudWatch would not see the metrics after it.
_LINE = (
    '\n{"_aws":{"Timestamp":%d,"CloudWatchMetrics":[{"Namespace":"SafeDeploy",'
    '"Dimensions":[["FunctionName"],["FunctionName","ExecutedVersion"]%s],'
    '"Metrics":[{"Name":"Requests","Unit":"Count"},{"Name":"Failures","Unit":"Count"},'
    '{"Name":"Slow","Unit":"Count"},{"Name":"Duration","Unit":"Milliseconds"}]}]},%s'
    f'"FunctionName":{json.dumps(os.environ.get("AWS_LAMBDA_FUNCTION_NAME"))},"ExecutedVersion":"{_VERSION}",'
    '"Requests":%d,"Failures":%d,"Slow":%d,"Duration":%.3f}\n'
)
_OWN_FIELDS = ("_aws", "FunctionName", "ExecutedVersion", "Operation", "Requests", "Failures", "Slow", "Duration")

_stdout = sys.stdout  # taken before the real handler can redirect it

# Loaded at import, as Lambda would: init keeps its CPU boost, and a broken bundle fails before any call.
_module, _, _name = os.environ["SAFE_DEPLOY_HANDLER"].rpartition(".")
_handler = getattr(importlib.import_module(_module.replace("/", ".")), _name)
if not callable(_handler):
    raise TypeError(f"the handler {_module}.{_name} is not callable")


def handler(event: object, context: object) -> object:
    """Call the real handler and report how it went."""
    qualifier = "".join(str(getattr(context, "invoked_function_arn", "")).split(":")[7:])
    # Triggers call the alias. Only a principal that IAM lets call a version by its number can send the ping.
    if qualifier.isdigit() and event == _PING:
        return _PING
    # Smoke events, console tests and other aliases are not the traffic that the release is judged on.
    if qualifier not in ("live", "") or _VERSION == "$LATEST":
        return _handler(event, context)

    call, notes = Call(event), sli.Notes()
    token, started = sli.current.set(notes), time.perf_counter()
    try:
        result = _handler(event, context)
    except BaseException:
        _report(call, notes, started, None, raised=True)
        raise
    finally:
        sli.current.reset(token)
    _report(call, notes, started, result, raised=False)
    return result


def _report(call: Call, notes: sli.Notes, started: float, result: object, raised: bool) -> None:
    try:
        duration = (time.perf_counter() - started) * 1000
        # Records that process_batch moved, expired or handed back untried are neither successes nor failures.
        untried, returned = (
            getattr(result, name, 0) if isinstance(result, dict) else 0 for name in ("untried", "returned_untried")
        )
        requests = call.requests - untried
        failures = requests if raised else min(call.failures(result) - returned + notes.failures, requests)
        slow = requests if duration > _SLOW_MS else 0
        properties = {name: value for name, value in notes.properties.items() if name not in _OWN_FIELDS}
        properties.update(TraceId=sli.trace_id(), **({"Operation": notes.operation} if notes.operation else {}))
        by_operation = ',["FunctionName","Operation"]' if notes.operation else ""
        _stdout.write(
            _LINE
            % (time.time() * 1000, by_operation, json.dumps(properties)[1:-1] + ",", requests, failures, slow, duration)
        )
        _stdout.flush()
    except Exception:
        return  # losing one line of metrics is better than failing the request
