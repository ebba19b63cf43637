"""The canary release of a Lambda function."""
