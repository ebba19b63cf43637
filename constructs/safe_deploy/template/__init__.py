"""Reads a template or a cloud assembly into a typed graph. Nothing here imports the CDK."""
