"""Access logs that need nothing from the account."""

import aws_cdk as cdk
from aws_cdk import aws_kinesisfirehose as firehose, aws_s3 as s3
from constructs import Construct

from safe_deploy.infra.base.adapters import acknowledge, allow, resource_of, stack_of, wildcard_finding
from safe_deploy.infra.base.names import short_name
from safe_deploy.infra.base.roles import service_role

_PREFIX = "amazon-apigateway-"  # API Gateway writes only to streams named so
_LONGEST_NAME = 64
_WRITES = [
    "s3:AbortMultipartUpload",
    "s3:GetBucketLocation",
    "s3:GetObject",
    "s3:ListBucket",
    "s3:ListBucketMultipartUploads",
    "s3:PutObject",
]


def log_bucket(scope: Construct, id: str) -> s3.Bucket:
    """A private bucket that keeps access logs for 90 days."""
    bucket = s3.Bucket(
        scope,
        id,
        enforce_ssl=True,
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        encryption=s3.BucketEncryption.S3_MANAGED,
        lifecycle_rules=[s3.LifecycleRule(expiration=cdk.Duration.days(90))],
    )
    acknowledge(
        resource_of(bucket, s3.CfnBucket), {"AwsSolutions-S1": "The bucket holds nothing but access logs itself."}
    )
    return bucket


class AccessLogs(Construct):
    """A Firehose stream into a bucket, where logs are kept for 90 days.

    Logging to CloudWatch needs the account's one API Gateway role, which a new account lacks and a stack should not
    overwrite. For Firehose, API Gateway creates a service-linked role by itself.
    """

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        self.bucket = log_bucket(self, "Bucket")
        objects = self.bucket.arn_for_objects("*")
        write = allow(_WRITES, self.bucket.bucket_arn, objects)
        wildcards = {wildcard_finding(objects, stack_of(self)): "Firehose chooses the keys, in a bucket of its own."}
        role = service_role(self, "Role", "firehose", "Write", [write], wildcards)
        kind = firehose.CfnDeliveryStream
        self.stream = kind(
            self,
            "Stream",
            delivery_stream_name=_PREFIX + short_name(self, _LONGEST_NAME - len(_PREFIX)),
            delivery_stream_encryption_configuration_input=kind.DeliveryStreamEncryptionConfigurationInputProperty(
                key_type="AWS_OWNED_CMK"
            ),
            extended_s3_destination_configuration=kind.ExtendedS3DestinationConfigurationProperty(
                bucket_arn=self.bucket.bucket_arn, role_arn=role.role_arn, compression_format="GZIP"
            ),
        )
