"""Retries on top of retries, and retried writes that can happen twice."""

import ast
import re
from collections.abc import Iterator

from safe_deploy.review import rules
from safe_deploy.review.rules import Fault
from safe_deploy.review.source import clients
from safe_deploy.review.source.program import Found, Function, Module, Origin, Program, argument

_RETRY_LIBRARIES = re.compile(
    r"(tenacity\.(retry|Retrying|AsyncRetrying)|stamina\.(retry|retry_context)|backoff\.on_(exception|predicate)|retry(ing)?\.(api\.)?retry)(\(\))?"
)
_IDEMPOTENT = re.compile(r"(?i)idempoten|dedup|client_?(request)?_?token")
# Writes that boto3 does not make safe by itself, and any argument that does.
_BOTO_WRITES = {
    **dict.fromkeys(("send_message", "publish"), "MessageDeduplicationId"),
    **dict.fromkeys(("put_events", "put_record", "send_email", "send_raw_email"), ""),
    "start_execution": "name",
    "update_item": "ConditionExpression",
}
_DEEPEST_CALLS = 4


def check(program: Program, module: Module) -> Found:
    """Look inside everything that retries."""
    for node in module.parents:
        if isinstance(node, ast.stmt) and _retries(program, module, node):
            yield from _inside(program, module, node)
    for call in module.calls:
        yield from _settings(program, module, call)


def _retries(program: Program, module: Module, node: ast.AST) -> bool:
    """Whether `node` is a decorated function or a loop that runs its body again after a failure."""
    if isinstance(node, Function):
        return any(_RETRY_LIBRARIES.fullmatch(program.origin(module, each).name) for each in node.decorator_list)
    if not isinstance(node, ast.For | ast.AsyncFor | ast.While):
        return False
    if not isinstance(node, ast.While):
        if _RETRY_LIBRARIES.fullmatch(program.origin(module, node.iter).name):
            return True
        if not (isinstance(node.iter, ast.Call) and getattr(node.iter.func, "id", "") == "range"):
            return False
    waits = any(
        program.origin(module, each.func).name == "time.sleep" for each in ast.walk(node) if isinstance(each, ast.Call)
    )
    checks_status = any(
        isinstance(each, ast.If) and _leaves(each.body) and re.search(r"\.(ok|status_code)\b", ast.unparse(each.test))
        for each in node.body
    )
    if waits and checks_status:
        return True
    # A retry loop leaves on success, and goes round on an error. A loop over items does neither.
    return any(
        _leaves([*attempt.body, *attempt.orelse, *node.body[position + 1 :]])
        and any(not isinstance(handler.body[-1], ast.Raise | ast.Return | ast.Break) for handler in attempt.handlers)
        for position, attempt in enumerate(node.body)
        if isinstance(attempt, ast.Try)
    )


def _leaves(statements: list[ast.stmt]) -> bool:
    return any(isinstance(each, ast.Return | ast.Break) for statement in statements for each in ast.walk(statement))


def _inside(program: Program, module: Module, outer: ast.stmt) -> Found:
    has_key = bool(_IDEMPOTENT.search(module.text(outer if isinstance(outer, Function) else module.scope(outer))))
    fresh_key = any(_IDEMPOTENT.search(line) and "uuid4" in line for line in module.text(outer).splitlines()[1:])
    for site in [node for statement in getattr(outer, "body", []) for node in ast.walk(statement)]:
        if not isinstance(site, ast.Call | ast.stmt):
            continue
        for where, node in _reached(program, module, site, set()):
            origin = program.origin(where, node.func) if isinstance(node, ast.Call) else Origin("")
            if inner := "Another retry" if _retries(program, where, node) else _own_retries(program, origin, node):
                yield (
                    site,
                    rules.STACKED_RETRIES.fault(
                        f"{inner} runs inside the retry on line {outer.lineno}, so their attempts multiply when the "
                        "dependency is down."
                    ),
                )
            if (
                isinstance(node, ast.Call)
                and _is_write(where, origin, node)
                and (fresh_key or not (has_key or _has_key(where, node)))
            ):
                yield site, _repeated_write(f"The retry on line {outer.lineno}")


def _reached(
    program: Program, module: Module, node: ast.AST, seen: set[ast.AST], depth: int = 0
) -> Iterator[tuple[Module, ast.AST]]:
    """`node`, and if it calls one of the program's own functions, what that runs."""
    yield module, node
    callee = program.origin(module, node.func) if isinstance(node, ast.Call) else Origin("")
    if isinstance(callee.node, Function) and callee.module and callee.node not in seen and depth < _DEEPEST_CALLS:
        seen.add(callee.node)
        if _retries(program, callee.module, callee.node):
            yield callee.module, callee.node  # its inside gets findings of its own
            return
        for each in ast.walk(callee.node):
            yield from _reached(program, callee.module, each, seen, depth + 1)


def _own_retries(program: Program, origin: Origin, call: ast.AST) -> str | None:
    if clients.BOTO_CALL.fullmatch(origin.name):
        config = clients.boto_config(program, *clients.creation(origin))
        settings = {} if config is False else None if config is True else clients.retry_settings(program, *config)
        is_off = settings is None or settings.get("total_max_attempts") == 1 or settings.get("max_attempts") == 0
        return None if is_off else "boto3's own retry"
    if clients.POOL_CALL.fullmatch(origin.name) and isinstance(call, ast.Call):
        given = argument(call, "retries") or argument(origin.calls[0][1], "retries")
        return None if isinstance(given, ast.Constant) and not given.value else "urllib3's own retry"
    if clients.HTTP_CALL.fullmatch(origin.name) and origin.calls:
        home = origin.calls[0][0]
        return (
            "The session's own retry" if re.search(r"\b(max_)?retries=(?!0|False|None)", home.text(home.tree)) else None
        )
    return None


def _has_key(module: Module, call: ast.Call) -> bool:
    return bool(_IDEMPOTENT.search(module.text(module.scope(call) if module.scope(call) is not module.tree else call)))


def _is_write(module: Module, origin: Origin, call: ast.Call) -> bool:
    method = origin.name.rpartition(".")[2]
    if clients.BOTO_CALL.fullmatch(origin.name) and method in _BOTO_WRITES:
        adds_up = method != "update_item" or re.search(r"\bADD\b|list_append| [+-] :", module.text(call))
        return bool(adds_up) and argument(call, _BOTO_WRITES[method]) is None
    verb = str(getattr(argument(call, "method", 0), "value", "")) if method in ("request", "urlopen") else method
    return bool(clients.HTTP_CALL.fullmatch(origin.name)) and verb.lower() in ("post", "patch")


def _repeated_write(what: str) -> Fault:
    return rules.RETRIED_WRITE_WITHOUT_KEY.fault(
        f"{what} repeats a write that has no idempotency key, or a new one each time, so a timeout after it succeeded "
        "will make it happen "
        "twice."
    )


def _settings(program: Program, module: Module, call: ast.Call) -> Found:
    name = program.origin(module, call.func).name
    if re.fullmatch(r"botocore\.(config|client)\.Config", name):
        attempts = (clients.retry_settings(program, module, call) or {}).get("max_attempts")
        if isinstance(attempts, int) and attempts > 0:
            yield (
                call,
                rules.MAX_ATTEMPTS_OFF_BY_ONE.fault(f"max_attempts of {attempts} makes {attempts + 1} calls."),
            )
    elif re.fullmatch(r"(urllib3|requests)\.[\w.]*Retry", name):
        methods = "".join(ast.unparse(each.value) for each in call.keywords if each.arg == "allowed_methods")
        if re.search(r"(?i)POST|PATCH|^(None|False)$", methods) and not _IDEMPOTENT.search(module.text(module.tree)):
            yield call, _repeated_write("This retry policy")
