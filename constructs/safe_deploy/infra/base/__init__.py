"""What every construct needs of the CDK: adapters, names and bundled code."""
