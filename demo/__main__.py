"""Deploy the checkout example to the emulator, and put it through its paces."""

import json
import signal
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from demo.assembly import hostable_copy
from demo.emulator import ACCOUNT, REGION, DemoError, Emulator, running, wait_for
from demo.providers import Provider, provider
from safe_deploy import cli

STACK = "Checkout"


def main() -> int:
    """Run the demo, and return its exit code."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the emulator is stopped on the way out
    started = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as folder:
            with running(Path(folder)) as emulator, provider() as payments, provider() as recommendations:
                _tour(emulator, Path(folder), payments, recommendations)
            _say(
                "Stopped the emulator. It cannot run canaries or alarms, so the drill simulates the real template's:\n"
            )
            verdict = cli.main(["drill", f"{folder}/second/real"])
    except DemoError as error:
        print(f"The demo failed: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    _say(f"The demo took {time.monotonic() - started:.0f} s.")
    return verdict


def _say(text: str) -> None:
    print(text, flush=True)


def _tour(emulator: Emulator, workspace: Path, payments: Provider, recommendations: Provider) -> None:
    context = [f"payments_url={payments.url}", f"recommendations_url={recommendations.url}"]
    _say(f"Started the emulator at {emulator.endpoint}. Running cdk bootstrap and cdk deploy.")
    emulator.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}", "--app", "")
    removed = _deploy(emulator, workspace / "first", context)
    _say("Deployed. The emulator cannot host these, so the deployed copy leaves them out:")
    for kind, count in sorted(removed.items()):
        _say(f"  {count:2} {kind}{' (metric math)' if kind.endswith('::Alarm') else ''}")

    resources = emulator.client("cloudformation").describe_stack_resources(StackName=STACK)["StackResources"]

    def physical_id(kind: str, prefix: str) -> str:
        matches = [
            each for each in resources if each["ResourceType"] == kind and each["LogicalResourceId"].startswith(prefix)
        ]
        return str(matches[0]["PhysicalResourceId"])

    orders = f"{emulator.endpoint}/restapis/{physical_id('AWS::ApiGateway::RestApi', '')}/prod/_user_request_/orders"
    _order(orders, payments)
    _poison(
        emulator.client("sqs"),
        *(physical_id("AWS::SQS::Queue", f"CheckoutOrders{name}") for name in ("Queue", "DeadLetters")),
    )

    def live_version() -> str:
        function = physical_id("AWS::Lambda::Function", "PlaceOrder")
        return str(emulator.client("lambda").get_alias(FunctionName=function, Name="live")["FunctionVersion"])

    before = live_version()
    _deploy(emulator, workspace / "second", [*context, "release_id=2"])
    if (after := live_version()) == before:
        raise DemoError(f"the alias stayed on version {before}")
    _say(
        f"Deployed a second release: the live alias moved from version {before} to {after}. "
        "On AWS, CodeDeploy moves it."
    )
    _order(orders, payments)


def _deploy(emulator: Emulator, folder: Path, context: list[str]) -> Counter[str]:
    emulator.cdk("synth", "--quiet", "--output", str(folder / "real"), *(f"--context={each}" for each in context))
    removed = hostable_copy(folder / "real", folder / "copy")
    emulator.cdk("deploy", "--app", str(folder / "copy"), "--require-approval", "never")
    return removed


def _call(url: str, body: object = None) -> tuple[int, Any]:
    """Call the API, signed, since it uses IAM auth."""
    data = None if body is None else json.dumps(body).encode()
    signed = AWSRequest(
        "POST" if data else "GET",
        url,
        data=data,
        headers={"Content-Type": "application/json", "Idempotency-Key": str(uuid.uuid4())},
    )
    SigV4Auth(Credentials("test", "test"), "execute-api", REGION).add_auth(signed)
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, dict(signed.headers)), timeout=30) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        raise DemoError(f"{url} answered {error.code}: {error.read()!r}") from error


def _order(url: str, payments: Provider) -> None:
    status, order = _call(url, {"item": "book", "quantity": 2})
    if status != 202:
        raise DemoError(f"placing an order gave {status}: {order}")
    wait_for("the order to be fulfilled", lambda: _call(f"{url}/{order['id']}")[1]["status"] == "fulfilled")
    _say(
        f"Placed order {order['id']}: 202, then fulfilled. Charges: {payments.charges[order['id']]}. "
        f"Suggested: {', '.join(order['also'])}."
    )


def _poison(sqs: Any, queue: str, dead_letters: str) -> None:
    # As deployed, five attempts take five minutes.
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"VisibilityTimeout": "1"})
    sqs.send_message(QueueUrl=queue, MessageBody="not an order")
    found = wait_for("the poison message", lambda: sqs.receive_message(QueueUrl=dead_letters).get("Messages"))
    _say(f"Sent a poison message, with retries sped up, and found it in the dead-letter queue: {found[0]['Body']!r}.")


if __name__ == "__main__":
    sys.exit(main())
