"""Queues that keep their messages."""

import aws_cdk as cdk
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from safe_deploy._cdk import acknowledge, resource_of
from safe_deploy.budget.metric_math import Rule
from safe_deploy.budget.sources import queue_metric

LONGEST_RETENTION_SECONDS = 14 * 86_400


def durable_queue(scope: Construct, id: str, *, fifo: bool = False) -> sqs.Queue:
    """An encrypted queue that outlives its construct. A rename is a removal too, as CloudFormation sees it."""
    return sqs.Queue(
        scope,
        id,
        fifo=fifo or None,
        encryption=sqs.QueueEncryption.SQS_MANAGED,
        enforce_ssl=True,
        removal_policy=cdk.RemovalPolicy.RETAIN,
    )


def last_stop(scope: Construct, id: str, *, fifo: bool = False) -> sqs.Queue:
    """A queue for failed work, which it keeps for as long as SQS allows."""
    queue = durable_queue(scope, id, fifo=fifo)
    resource = resource_of(queue, sqs.CfnQueue)
    resource.message_retention_period = LONGEST_RETENTION_SECONDS
    reason = "This queue is where failed work ends up; nothing consumes it."
    acknowledge(resource, {"AwsSolutions-SQS3": reason, "Serverless-SQSRedrivePolicy": reason})
    return queue


def holds_messages(queue: sqs.IQueue, more_than: int = 0, minutes: int = 1) -> Rule:
    """Messages are waiting. NumberOfMessagesSent would miss those that SQS moves there itself."""
    return Rule(
        {"value": queue_metric(queue.queue_name, "ApproximateNumberOfMessagesVisible", "Maximum")},
        60,
        more_than,
        minutes,
    )
