"""A price list that partners read now and then."""

import json


def handler(event: object, context: object) -> dict[str, object]:
    """The prices, in cents."""
    return {"statusCode": 200, "body": json.dumps({"book": 1200, "pen": 150})}
