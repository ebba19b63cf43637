"""A service's runbook and monthly cost, written from its templates."""
