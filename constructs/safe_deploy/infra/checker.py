"""Placeholder until the checker's branch is merged."""

import aws_cdk as cdk


def check_at_synth(stack: cdk.Stack) -> None:
    """Nothing yet."""
