"""The sound templates that are broken."""

import json
import tempfile
from functools import cache
from pathlib import Path

import aws_cdk as cdk

from benchmarks.mutation.mutants import Template
from stacks.checkout import CheckoutStack
from stacks.storefront import StorefrontStack

_CERTIFICATE = "arn:aws:acm:us-east-1:111111111111:certificate/11111111-1111-1111-1111-111111111111"


@cache
def examples() -> dict[str, Template]:
    """Each example's template, with construct paths, as `cdk synth` writes it."""
    context = json.loads((Path(__file__).parents[2] / "cdk.json").read_bytes())["context"]
    with tempfile.TemporaryDirectory() as folder:
        app = cdk.App(outdir=folder, context=context | {"aws:cdk:enable-path-metadata": True})
        stacks = [
            CheckoutStack(app, "Checkout", email="oncall@example.com"),
            StorefrontStack(app, "Storefront", email="oncall@example.com", certificate_arn=_CERTIFICATE),
        ]
        app.synth()
        return {each.stack_name: json.loads(Path(folder, each.template_file).read_bytes()) for each in stacks}
