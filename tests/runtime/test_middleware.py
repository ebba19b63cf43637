import asyncio
import json
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

import pytest

from safe_deploy_runtime import Health, Shedder, asgi, remaining, wsgi
from safe_deploy_runtime.errors import UnavailableError

pytestmark = pytest.mark.usefixtures("clock")


def work(path):
    if path == "/broken":
        raise UnavailableError("down", retry_after=4)
    return json.dumps(remaining()).encode()


def through_wsgi(**options):
    def app(environ, start_response):
        start_response("200 OK", [("Content-Type", "application/json")])
        yield work(environ["PATH_INFO"])

    wrapped = validator(wsgi(app, **options))

    def get(path, timeout_ms=""):
        environ, started = (
            {"PATH_INFO": path, "SCRIPT_NAME": "", "QUERY_STRING": "", "HTTP_X_REQUEST_TIMEOUT_MS": timeout_ms},
            [],
        )
        setup_testing_defaults(environ)
        chunks = wrapped(
            environ,
            lambda status, headers, *_: started.append(
                (int(status[:3]), {name.lower(): value for name, value in headers})
            ),
        )
        body = json.loads(b"".join(chunks))
        chunks.close()
        return *started[-1], body

    return get


def through_asgi(**options):
    async def app(scope, receive, send):
        body = await asyncio.to_thread(work, scope["path"])
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": body})

    wrapped = asgi(app, **options)

    def get(path, timeout_ms=""):
        sent = []

        async def send(message):
            sent.append(message)

        asyncio.run(
            wrapped(
                {
                    "type": "http",
                    "method": "GET",
                    "path": path,
                    "headers": [(b"x-request-timeout-ms", timeout_ms.encode())],
                },
                None,
                send,
            )
        )
        return (
            sent[0]["status"],
            {name.decode(): value.decode() for name, value in sent[0]["headers"]},
            json.loads(sent[1]["body"]),
        )

    return get


@pytest.fixture(params=[through_wsgi, through_asgi])
def serve(request):
    return request.param


def health_of(get):
    return [get(path)[0] for path in ("/livez", "/startupz", "/readyz")]


def test_each_request_has_a_deadline_and_errors_are_answered(serve):
    get = serve(timeout=5)
    assert [get("/")[2], get("/", "1000")[2], get("/", "9000")[2]] == [5, 1, 5]
    status, headers, _ = get("/broken")
    assert (status, headers["retry-after"]) == (503, "4")


def test_startup_latches_and_draining_fails_only_readiness(serve):
    health, loaded = Health(), [False, False, True, False]
    health.started_when("model", lambda: loaded.pop(0))
    get = serve(health=health)
    assert [health_of(get), health_of(get)] == [[200, 503, 503], [200, 200, 200]]
    health.drain()
    assert health_of(get) == [200, 200, 503]


def test_a_shared_dependency_fails_readiness_only_when_asked_and_after_a_while(serve):
    health = Health()
    health.ready_when_shared("database", lambda: work("/broken"))
    get = serve(health=health)
    assert [health_of(get) for _ in range(3)] == [[200, 200, 200], [200, 200, 200], [200, 200, 503]]
    assert get("/readyz")[2] == {"failing": ["database"]}


def test_low_priority_is_shed_and_health_never(serve):
    get = serve(shedder=Shedder(rate=4), priority=lambda method, path: "low" if path == "/report" else "critical")
    assert [get(path)[0] for path in ["/report"] * 3 + ["/"] * 3 + ["/livez"]] == [200, 200, 429, 200, 200, 429, 200]
    assert get("/")[1]["retry-after"] == "1"
