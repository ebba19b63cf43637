"""The constructs. No other package imports the CDK."""
