"""A small shop front. It shows a banner when a flag says so."""

import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import waitress

from safe_deploy_runtime import Flags, Health, Shedder, wsgi

flags, health = Flags("Flags"), Health()


def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    """List what is for sale."""
    found = environ["PATH_INFO"] == "/"
    start_response("200 OK" if found else "404 Not Found", [("Content-Type", "application/json")])
    return [json.dumps({"items": ["book", "pen"], "sale": flags.enabled("sale")} if found else {}).encode()]


# ECS takes a task out of the balancer before it sends this, and waitress lets the requests under way end.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
waitress.serve(
    wsgi(app, timeout=10, health=health, shedder=Shedder(max_in_flight=12)),
    listen=os.environ.get("LISTEN", "127.0.0.1:8080"),
    threads=16,
)
