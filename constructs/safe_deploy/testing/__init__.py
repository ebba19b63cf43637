"""Helpers for testing stacks."""

from safe_deploy.testing.snapshots import normalize

__all__ = ["normalize"]
