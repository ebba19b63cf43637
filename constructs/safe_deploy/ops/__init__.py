"""Works on a deployed stack through boto3. Nothing here imports the CDK."""
