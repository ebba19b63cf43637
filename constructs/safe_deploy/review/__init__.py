"""Finds silent safety faults in templates, and unsafe calls in handlers. Nothing here imports the CDK."""
