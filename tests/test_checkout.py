"""What the example's API refuses. test_demo.py follows a good order from end to end."""

import pytest

from chaos.lab import order_event
from checkout import api
from safe_deploy_runtime.testing import FakeContext

BODIES = [None, "{", "[]", '{"item": "book"}', '{"item": "", "quantity": 1}', '{"item": "a", "quantity": true}']


@pytest.mark.parametrize("change", [{"headers": None}, *({"body": body} for body in BODIES)])
def test_a_bad_order_gets_a_400(change):
    assert api.handler(order_event("k") | change, FakeContext())["statusCode"] == 400


def test_an_unknown_route_gets_a_404():
    assert api.handler(order_event("k") | {"path": "/orders/../x"}, FakeContext())["statusCode"] == 404
