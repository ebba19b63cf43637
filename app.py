"""The example app. Give it your address with `-c email=you@example.com`."""

from aws_cdk import App, Validations
from cdk_nag import AwsSolutionsChecks, ServerlessChecks

from safe_deploy import Review
from stacks.checkout import CheckoutStack

app = App()
context = app.node.try_get_context
CheckoutStack(app, "Checkout", email=context("email") or "oncall@example.com", release_id=context("release_id"))
Validations.of(app).add_plugins(Review(), AwsSolutionsChecks(app), ServerlessChecks(app))
app.synth()
