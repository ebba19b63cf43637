"""What the example's API refuses. test_demo.py follows a good order from end to end."""

import pytest

from checkout import api


@pytest.mark.parametrize(
    "body",
    [
        None,
        "{",
        "[]",
        '{"item": "book"}',
        '{"item": "", "quantity": 1}',
        '{"item": "a", "quantity": true}',
        '{"item": "a", "quantity": 0}',
    ],
)
def test_a_bad_order_gets_a_400(body):
    assert api.handler({"httpMethod": "POST", "path": "/orders", "body": body}, None)["statusCode"] == 400


def test_an_unknown_route_gets_a_404():
    assert api.handler({"httpMethod": "GET", "path": "/orders/../x"}, None)["statusCode"] == 404
