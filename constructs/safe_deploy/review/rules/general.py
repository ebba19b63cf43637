"""The rules of the section "Any resource or stack"."""

from safe_deploy.review.rules.rule import ReviewRule

_SECTION = "Any resource or stack"

DEPENDENCY_CYCLE = ReviewRule(
    "dependency-cycle",
    _SECTION,
    "error",
    reason="Resources wait for each other, through an update policy or a nested stack too, which fails the deploy.",
    fix="In rollback alarms and hooks, use the function's name and literal alias and stage names.",
    other_severity="warning",
    at_synth=True,
    example="""
    Type: AWS::CloudWatch::Alarm
    Properties:
      Dimensions:
        - {Name: FunctionName, Value: !Ref Checkout}
        - {Name: Resource, Value: !Sub "${Checkout}:live"}  # with no Ref to the alias
    """,
)
NAME_COLLIDES = ReviewRule(
    "name-collides",
    _SECTION,
    "error",
    reason="Two alarms, SLOs, aliases or APIs have one name, or a composite has a default name that a second stack "
    "would share. Synth looks only at aliases.",
    fix="Put the stack's name in it.",
    other_severity="warning",
    at_synth=True,
    example="""
    Type: AWS::CloudWatch::CompositeAlarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-page
    """,
)
NAME_TOO_LONG = ReviewRule(
    "name-too-long",
    _SECTION,
    "error",
    reason="An alarm's or SLO's name is over its limit, which fails the deploy.",
    fix="Shorten it.",
    example="""
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-errors
      AlarmDescription: The rest of what the name said.
    """,
)
TOKEN_ARITHMETIC = ReviewRule(
    "token-arithmetic",
    _SECTION,
    "error",
    reason="A property holds the huge number that arithmetic on a CDK token leaves.",
    fix="Calculate with plain numbers, or pass the value on unchanged.",
    example="""
    # Python
    seconds = 30  # a plain number, and not a CfnParameter's value_as_number
    queue = sqs.Queue(self, "Jobs", visibility_timeout=Duration.seconds(6 * seconds))
    """,
)
STACK_NEAR_LIMIT = ReviewRule(
    "stack-near-limit",
    _SECTION,
    "warning",
    reason="A stack with these constructs is at 80% or more of CloudFormation's 500 resources, 1 MB, 200 outputs or "
    "200 parameters.",
    fix="Move a Service into a NestedStack or another stack.",
    at_synth=True,
    example="""
    # Python
    billing = Service(NestedStack(self, "Billing"), "Billing", pager=pager, owner="billing", runbook=url)
    """,
)
STACK_OVER_LIMIT = ReviewRule(
    "stack-over-limit",
    _SECTION,
    "error",
    reason="A stack with these constructs is over one of CloudFormation's limits, which fails the deploy.",
    fix="Move a Service into a NestedStack or another stack.",
    at_synth=True,
    example="""
    # Python
    billing = Service(NestedStack(self, "Billing"), "Billing", pager=pager, owner="billing", runbook=url)
    """,
)
ACKNOWLEDGEMENT_IGNORED = ReviewRule(
    "acknowledgement-ignored",
    _SECTION,
    "warning",
    reason="An acknowledgement has a misspelt id or no reason, so it has no effect.",
    fix="Give the rule's exact id, after SafeDeploy:: in the CDK, and a reason.",
    at_synth=True,
    example="""
    Type: AWS::Lambda::Function
    Metadata: {SafeDeploy: {Acknowledge: {no-canary: An internal tool.}}}
    """,
)
DEVELOPMENT_STAGE = ReviewRule(
    "development-stage",
    _SECTION,
    "note",
    reason="A stack holds a service with `production=False`, which has no canary, alarms or SLOs on purpose.",
    fix="Nothing to do, unless it serves real users: then leave production=False out.",
    example="""
    # Python
    service = Service(self, "Shop", pager=pager, owner="shop", runbook=url)
    """,
)
UNCHECKED = ReviewRule(
    "unchecked",
    _SECTION,
    "note",
    reason="Something could not be resolved, so there is neither a pass nor an error.",
    fix="Check it by hand, or give the review more: --rpm, --parameter, or the whole cloud assembly.",
    example="""
    # Shell
    safe-deploy review template.yaml --parameter Stage=prod --rpm 600
    """,
)
