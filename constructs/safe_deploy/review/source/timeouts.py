"""Outbound calls that can wait too long."""

import ast

from safe_deploy.review import rules
from safe_deploy.review.rules import Fault
from safe_deploy.review.source import clients
from safe_deploy.review.source.program import Found, Module, Program, argument, is_given

# The position at which each takes its timeout. Without one, they use the sockets' default.
_STANDARD = {
    "urllib.request.urlopen": 2,
    "urllib.request.build_opener().open": 2,
    "http.client.HTTPConnection": 2,
    "http.client.HTTPSConnection": None,
}


def _unbounded(library: str) -> Fault:
    """A call that can wait for ever."""
    return rules.CALL_WITHOUT_TIMEOUT.fault(
        f"This {library} call has no timeout, so a dependency that hangs will hold the function until Lambda kills it."
    )


def check(program: Program, module: Module) -> Found:
    """Each call that sets no timeout."""
    origins = {call: program.origin(module, call.func) for call in module.calls}
    has_default = any(origin.name == "socket.setdefaulttimeout" for origin in origins.values())
    for call, origin in origins.items():
        own_timeout = is_given(argument(call, "timeout", _STANDARD.get(origin.name)))
        if origin.name in _STANDARD and not own_timeout and not has_default:
            yield call, _unbounded(origin.name.partition(".")[0])
        elif clients.REQUESTS_CALL.fullmatch(origin.name) or clients.HTTPX_CALL.fullmatch(origin.name):
            yield from _requests_or_httpx(call, origin.name.partition(".")[0])
        elif clients.SESSION_CALL.fullmatch(origin.name) and not own_timeout:
            if not _mounts_own_adapter(program, origin.calls[0][0]):
                yield call, _unbounded("requests")
        elif clients.POOL_CALL.fullmatch(origin.name) and not own_timeout and not has_default:
            home, pool = origin.calls[0]
            if pool in home.parents and not is_given(
                argument(pool, "timeout")
            ):  # one that is passed in may have its own
                yield call, _unbounded("urllib3")
        elif clients.BOTO_CLIENT.fullmatch(origin.name):
            config = clients.boto_config(program, module, call)
            if config is False or (
                config is not True and not all(argument(config[1], f"{kind}_timeout") for kind in ("connect", "read"))
            ):
                yield (
                    call,
                    rules.CALL_WITHOUT_TIMEOUT.fault(
                        "This boto3 client waits 60 s to connect and 60 s to read, on each attempt, which outlasts "
                        "most functions.",
                        severity="warning",
                        fix="Pass config=Config(connect_timeout=..., read_timeout=...).",
                    ),
                )


def _requests_or_httpx(call: ast.Call, library: str) -> Found:
    """Both wait for ever with `timeout=None`. Only httpx has a timeout by default, and `**options` may hold one."""
    keywords = {each.arg: each.value for each in call.keywords}
    if "timeout" in keywords:
        if not is_given(keywords["timeout"]):
            yield keywords["timeout"], _unbounded(library)
    elif library == "requests" and None not in keywords:
        yield call, _unbounded(library)


def _mounts_own_adapter(program: Program, module: Module) -> bool:
    """An adapter other than requests' own is the usual way to give a session a timeout."""
    adapters = (
        call.args[1] for call in module.calls if getattr(call.func, "attr", "") == "mount" and len(call.args) == 2
    )
    return any(not program.origin(module, each).name.startswith("requests.") for each in adapters)
