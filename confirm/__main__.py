"""Deploy the example to your AWS account, ship a bad release, check the rollback and the page, and clean up."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import boto3
import urllib3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

ROOT = Path(__file__).parents[1]
STACK = f"SafeDeployConfirm{uuid.uuid4().hex[:6]}"
BROKEN = '\n\ndef handler(event, context):\n    return {"statusCode": 500, "body": "broken"}\n'


class Example:
    """A copy of the example, under a stack name of its own."""

    def __init__(self, folder: Path, email: str) -> None:
        self._folder, self._email = folder, email
        for name in ("lambda_src", "stacks"):
            shutil.copytree(ROOT / name, folder / name)
        shutil.copy(ROOT / "cdk.json", folder)
        (folder / "app.py").write_text((ROOT / "app.py").read_text().replace('"Checkout"', repr(STACK)))

    def cdk(self, *words: str) -> bool:
        """Whether the CDK command succeeded."""
        options = ["--app", f"{sys.executable} app.py", "-c", f"email={self._email}"]
        return subprocess.run([ROOT / "node_modules/.bin/cdk", *words, *options], cwd=self._folder).returncode == 0

    def deploy(self, *words: str) -> bool:
        """Whether the deploy succeeded."""
        return self.cdk("deploy", "--require-approval", "never", "--outputs-file", "outputs.json", *words)

    def url(self) -> str:
        """The API's."""
        outputs = json.loads((self._folder / "outputs.json").read_text())[STACK]
        return str(next(value for value in outputs.values() if value.startswith("https://")))

    def break_the_api(self) -> None:
        """Have it return HTTP 500."""
        with (self._folder / "lambda_src/checkout/api.py").open("a") as file:
            file.write(BROKEN)


def command(*words: str) -> tuple[int, Any]:
    """Run safe-deploy on the stack."""
    line = [str(Path(sys.executable).with_name("safe-deploy")), words[0], STACK, *words[1:], "--format", "json"]
    done = subprocess.run(line, stdout=subprocess.PIPE, text=True)
    return done.returncode, json.loads(done.stdout or "{}")


def serving() -> list[Any]:
    """The weights of the API's function."""
    return [each["weights"] for each in command("status")[1]["releases"] if "PlaceOrder" in each["name"]]


@contextmanager
def traffic(url: str) -> Iterator[None]:
    """Look up an order that does not exist, a few times a second."""
    stop, session = threading.Event(), boto3.Session()

    def send() -> None:
        while not stop.wait(0.2):
            request = AWSRequest("GET", f"{url}orders/none")
            credentials: Any = session.get_credentials()
            SigV4Auth(credentials, "execute-api", session.region_name).add_auth(request)
            with suppress(urllib3.exceptions.HTTPError):
                urllib3.request(
                    "GET", str(request.url), headers=dict(request.headers.items()), timeout=5, retries=False
                )

    threading.Thread(target=send, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def is_paging() -> bool:
    """Whether the availability page fires within a quarter of an hour."""
    for _ in range(30):
        if any(each["name"].endswith("Availability/Page") for each in command("status")[1].get("alarms", [])):
            return True
        time.sleep(30)
    return False


def checks(example: Example) -> Iterator[tuple[str, bool]]:
    """Each claim, and whether it held."""
    yield "The example deploys", example.deploy()
    input("Confirm the subscription emails, then press Enter. ")
    yield "A test page is delivered", command("test-page", "--yes")[0] == 0
    with traffic(example.url()):
        yield "A good release gets through", example.deploy("-c", "release_id=good")
        yield "rollback moves the alias", command("rollback", "PlaceOrder", "--yes")[0] == 0
        before = serving()
        example.break_the_api()
        yield "A release that returns HTTP 500 is stopped", not example.deploy()
        yield "Its traffic is returned", serving() == before
        yield "The override ships it anyway", example.deploy("-c", "safe-deploy:emergency=all")
        yield "The outage pages", is_paging()


def main() -> int:
    """Stop at the first claim that fails, and remove the stack either way."""
    parser = argparse.ArgumentParser(prog="python -m confirm", description=__doc__)
    parser.add_argument("--email", required=True, help="who gets the pages")
    email = parser.parse_args().email
    if input(f"This creates billed resources, as the stack {STACK}, in a bootstrapped account. Go on? [y/N] ") != "y":
        return 2
    with tempfile.TemporaryDirectory() as folder:
        example = Example(Path(folder), email)
        try:
            for claim, held in checks(example):
                print(f"{'CONFIRMED' if held else 'FAILED'}: {claim}")
                if not held:
                    return 1
        finally:
            example.cdk("destroy", "--force")
            print(f"Delete what {STACK} retains: its tables, queues, key, log groups and log bucket.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
