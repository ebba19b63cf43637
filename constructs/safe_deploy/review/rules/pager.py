"""The rules of the section "The pager"."""

from safe_deploy.review.rules.rule import ReviewRule

_SECTION = "The pager"

TOPIC_KEY_BLOCKS_ALARMS = ReviewRule(
    "topic-key-blocks-alarms",
    _SECTION,
    "error",
    reason="An alarm's topic has a key that is AWS-managed, disabled or closed to CloudWatch, so nothing is delivered.",
    fix="Use a customer key that allows cloudwatch.amazonaws.com kms:Decrypt and kms:GenerateDataKey*.",
    at_synth=True,
    example="""
    Type: AWS::KMS::Key
    Properties:
      KeyPolicy:
        Statement:  # beside the statement for the key's administrators
          - Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: [kms:Decrypt, "kms:GenerateDataKey*"]
            Resource: "*"
    """,
)
TOPIC_POLICY_BLOCKS_ALARMS = ReviewRule(
    "topic-policy-blocks-alarms",
    _SECTION,
    "error",
    reason="The policy of an alarm's topic does not let CloudWatch publish, as with `enforce_ssl=True`.",
    fix="Allow cloudwatch.amazonaws.com sns:Publish, on the condition of aws:SourceAccount.",
    at_synth=True,
    example="""
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref Pages]
      PolicyDocument:
        Statement:
          - Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Pages
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
    """,
)
TOPIC_IS_FIFO = ReviewRule(
    "topic-is-fifo",
    _SECTION,
    "error",
    reason="An alarm's topic is FIFO, and CloudWatch cannot publish to one.",
    fix="Send alarms to a standard topic.",
    at_synth=True,
    example="""
    Type: AWS::SNS::Topic
    Properties:
      TopicName: pages
      FifoTopic: false
    """,
)
TOPIC_HAS_NO_SUBSCRIBER = ReviewRule(
    "topic-has-no-subscriber",
    _SECTION,
    "warning",
    reason="Nobody subscribes to an alarm's topic in the templates, so nobody hears the alarm.",
    fix="Subscribe the on-call address or paging service.",
    at_synth=True,
    example="""
    Type: AWS::SNS::Topic
    Properties:
      Subscription: [{Protocol: email, Endpoint: oncall@example.com}]
    """,
)
SUBSCRIPTION_DROPS_ALARMS = ReviewRule(
    "subscription-drops-alarms",
    _SECTION,
    "error",
    reason="No subscription's filter policy lets an alarm's message through. Such a message has no attributes.",
    fix="Remove the filter, or filter on the message's body.",
    example="""
    Type: AWS::SNS::Subscription
    Properties:
      FilterPolicyScope: MessageBody
      FilterPolicy: {NewStateValue: [ALARM]}
    """,
)
ALARM_ON_WRONG_TOPIC = ReviewRule(
    "alarm-on-wrong-topic",
    _SECTION,
    "error",
    reason="An alarm that is meant to page notifies only a ticket topic, or the other way round.",
    fix="Notify the topic whose Severity is the alarm's.",
    example="""
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmActions: [!Ref Pages]
    """,
    other_severity="warning",
)
ALARM_NOTIFIES_NOBODY = ReviewRule(
    "alarm-notifies-nobody",
    _SECTION,
    "warning",
    reason="An alarm fires unheard: it has no action and no reader, its actions are off, or one is not an ARN.",
    fix="Give it an action, or list it where it was meant to be read.",
    other_severity="error",
    example="""
    Type: AWS::CloudWatch::Alarm
    Properties:
      ActionsEnabled: true
      AlarmActions: [!Ref Pages]
    """,
)
PAGES_ON_A_CAUSE = ReviewRule(
    "pages-on-a-cause",
    _SECTION,
    "warning",
    reason="A page on CPU, memory, disk, connections or concurrency wakes someone while users are fine.",
    fix="Page on errors or latency, and send this one to a ticket topic.",
    example="""
    Type: AWS::CloudWatch::Alarm
    Properties:
      MetricName: CPUUtilization
      AlarmActions: [!Ref Tickets]
    """,
)
