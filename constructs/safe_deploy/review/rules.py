"""The registry: every rule of the review, declared once. `docs/review-rules.md` is generated from it."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
"""An error will not work. A warning is a gap, or works badly. A note is worth knowing."""

RULES: dict[str, "ReviewRule"] = {}
"""Every rule by its id, in the order of the reference."""


@dataclass(frozen=True)
class ReviewRule:
    """A kind of fault. Making one registers it."""

    id: str
    section: str
    severity: Severity
    _: KW_ONLY
    reason: str
    """What it finds, and why that matters."""
    fix: str
    other_severity: Severity | None = None
    """The severity that a check may give instead, where the template leaves more doubt or less."""
    at_synth: bool = False
    """Whether every synth runs it on the library's own resources."""
    production_only: bool = False
    """Whether it asks for something that a development stage leaves out on purpose."""

    def __post_init__(self) -> None:
        if RULES.setdefault(self.id, self) is not self:
            raise ValueError(f"the rule {self.id} is declared twice")

    def fault(self, message: str, *, severity: Severity | None = None, fix: str | None = None) -> "Fault":
        """One case of it, with the rule's own severity and fix unless the check knows better."""
        return Fault(self, severity or self.severity, message, fix or self.fix)


class Fault(NamedTuple):
    """What a check says of its subject: what will happen in production, and the fix."""

    rule: ReviewRule
    severity: Severity
    message: str
    fix: str


_PAGER = "The pager"

TOPIC_KEY_BLOCKS_ALARMS = ReviewRule(
    "topic-key-blocks-alarms",
    _PAGER,
    "error",
    reason="An alarm's topic has an AWS-managed key, or one that CloudWatch may not use, so nothing is delivered.",
    fix="Use a customer key that allows cloudwatch.amazonaws.com kms:Decrypt and kms:GenerateDataKey*.",
    at_synth=True,
)
TOPIC_POLICY_BLOCKS_ALARMS = ReviewRule(
    "topic-policy-blocks-alarms",
    _PAGER,
    "error",
    reason="The policy of an alarm's topic does not let CloudWatch publish, as with `enforce_ssl=True`.",
    fix="Allow cloudwatch.amazonaws.com sns:Publish, on the condition of aws:SourceAccount.",
    at_synth=True,
)
TOPIC_IS_FIFO = ReviewRule(
    "topic-is-fifo",
    _PAGER,
    "error",
    reason="An alarm's topic is FIFO, and CloudWatch cannot publish to one.",
    fix="Send alarms to a standard topic.",
    at_synth=True,
)
TOPIC_HAS_NO_SUBSCRIBER = ReviewRule(
    "topic-has-no-subscriber",
    _PAGER,
    "warning",
    reason="Nobody subscribes to an alarm's topic in the templates, so nobody hears the alarm.",
    fix="Subscribe the on-call address or paging service.",
    at_synth=True,
)
ALARM_NOTIFIES_NOBODY = ReviewRule(
    "alarm-notifies-nobody",
    _PAGER,
    "warning",
    reason="An alarm fires unheard: it has no action and no reader, its actions are off, or one is not an ARN.",
    fix="Give it an action, or list it where it was meant to be read. A second enable_deployment_alarms drops its "
    "list.",
    other_severity="error",
)
PAGES_ON_A_CAUSE = ReviewRule(
    "pages-on-a-cause",
    _PAGER,
    "warning",
    reason="A page on CPU, memory, disk, connections or concurrency wakes someone while users are fine.",
    fix="Page on errors or latency, and send this one to a ticket topic.",
)

_ALARMS = "Alarms"

METRIC_NEVER_PUBLISHED = ReviewRule(
    "metric-never-published",
    _ALARMS,
    "error",
    reason="An alarm or SLO reads a name, namespace, unit or dimension that AWS does not publish, so it never has "
    "data.",
    fix="Use the published name, with every dimension of one set. Take a name from Fn::GetAtt where Ref gives an ARN "
    "or URL.",
    at_synth=True,
)
BURN_WINDOW_NOT_PUBLISHED = ReviewRule(
    "burn-window-not-published",
    _ALARMS,
    "error",
    reason="An alarm reads the burn rate of a window that the SLO does not have, so it never has data.",
    fix="Use the published name, with every dimension of one set. Take a name from Fn::GetAtt where Ref gives an ARN "
    "or URL.",
    at_synth=True,
)
ALARM_CANNOT_FIRE = ReviewRule(
    "alarm-cannot-fire",
    _ALARMS,
    "error",
    reason="A total outage does not reach the threshold, or it lies beyond a timeout or retention.",
    fix="Use a threshold that a total outage reaches. A ratio and an Average are at most 1; cap a burn threshold at "
    "0.5.",
)
ALARM_FIRES_WHEN_HEALTHY = ReviewRule(
    "alarm-fires-when-healthy",
    _ALARMS,
    "error",
    reason="An alarm on failures fires with none, so it cannot announce one.",
    fix="Turn the comparison round, or raise the threshold.",
    other_severity="warning",
)
ALARM_OVER_LIMIT = ReviewRule(
    "alarm-over-limit",
    _ALARMS,
    "error",
    reason="An alarm has too many queries, too long a span, or periods that CloudWatch refuses or cannot fill.",
    fix="Bring the alarm within the limit, or split it.",
)
SILENCE_READS_AS_HEALTHY = ReviewRule(
    "silence-reads-as-healthy",
    _ALARMS,
    "error",
    reason="An alarm on too few requests ignores missing data, which is what no requests look like.",
    fix="Set TreatMissingData to breaching.",
    other_severity="warning",
)
BLIND_WITHOUT_TARGETS = ReviewRule(
    "blind-without-targets",
    _ALARMS,
    "warning",
    reason="A ratio divides by a load balancer's `RequestCount`, which stops when no target is registered.",
    fix="Take the total as the sum of the HTTPCode_Target counts and HTTPCode_ELB_5XX_Count.",
    other_severity="error",
)
NOT_A_COUNT = ReviewRule(
    "not-a-count",
    _ALARMS,
    "error",
    reason="An average or maximum is used as a number of requests, or failures as the good ones, so the result is "
    "wrong.",
    fix="Use Sum, SampleCount or TC.",
    other_severity="warning",
)
MEAN_OF_RATIOS = ReviewRule(
    "mean-of-ratios",
    _ALARMS,
    "warning",
    reason="Ratios are added or averaged, so a quiet part weighs as much as a busy one.",
    fix="Divide the sum of the bad counts by the sum of the totals.",
)

_SLOS = "SLOs and readiness"

SLO_GOAL_INVALID = ReviewRule(
    "slo-goal-invalid",
    _SLOS,
    "error",
    reason="A goal of 100 leaves no budget, and a fraction such as 0.999 lets almost every request fail.",
    fix="Use a goal such as 99.99.",
)
BURN_THRESHOLD_MISMATCH = ReviewRule(
    "burn-threshold-mismatch",
    _SLOS,
    "warning",
    reason="A threshold is meant for another period or goal, so it fires at the wrong share of the budget.",
    fix="Set the burn rate to the share of the budget times the period over the window: usually 2% in 1 h, 5% in 6 h, "
    "10% in 3 days.",
)
SLO_HAS_NO_PAGER = ReviewRule(
    "slo-has-no-pager",
    _SLOS,
    "warning",
    reason="No alarm tells anyone that an SLO's budget is burning.",
    fix="Add burn-rate alarms with an action.",
)
SLO_LACKS_OWNER_OR_RUNBOOK = ReviewRule(
    "slo-lacks-owner-or-runbook",
    _SLOS,
    "warning",
    reason="Neither an SLO nor its alarms name both, so whoever is paged starts from nothing.",
    fix='Put "Owner: ..." and "Runbook: <URL>" in the description of each alarm that notifies.',
)
NO_TRAFFIC_UNWATCHED = ReviewRule(
    "no-traffic-unwatched",
    _SLOS,
    "warning",
    reason="Nobody is told when an SLO's requests stop, since no data reads as healthy.",
    fix="Add an alarm on too few requests, with TreatMissingData set to breaching.",
)
API_HAS_NO_SLO = ReviewRule(
    "api-has-no-slo",
    _SLOS,
    "warning",
    reason="An API or load balancer has no SLO, so nobody has said how reliable it must be.",
    fix="Add an SLO on its 5xx answers, with a burn-rate pager, an owner and a runbook.",
    production_only=True,
)
API_NOT_THROTTLED = ReviewRule(
    "api-not-throttled",
    _SLOS,
    "warning",
    reason="A stage has no rate limit, so one caller can use up the account's concurrency.",
    fix="Set ThrottlingRateLimit and ThrottlingBurstLimit on the stage.",
)
TIMEOUT_OUTLASTS_GATEWAY = ReviewRule(
    "timeout-outlasts-gateway",
    _SLOS,
    "warning",
    reason="A function runs on after the gateway gives up, and counts as a success.",
    fix="Set its timeout below the gateway's.",
)
FIRST_LIMIT = ReviewRule(
    "first-limit",
    _SLOS,
    "note",
    reason="This is the limit that growing traffic meets first, at default quotas and 100 ms a request. It is a "
    "warning below twice the declared traffic.",
    fix="Raise it if traffic can grow that far.",
    other_severity="warning",
)

_RELEASES = "Releases"

TRIGGER_BYPASSES_CANARY = ReviewRule(
    "trigger-bypasses-canary",
    _RELEASES,
    "error",
    reason="A trigger calls the bare function, the newest version or another alias, so it gets new code with no "
    "canary.",
    fix="Point the trigger at this alias.",
    other_severity="warning",
    at_synth=True,
)
ALIAS_ON_LATEST = ReviewRule(
    "alias-on-latest",
    _RELEASES,
    "error",
    reason="A released alias points at `$LATEST`, so no deployment ever starts.",
    fix="Point it at a published version.",
)
NO_CANARY = ReviewRule(
    "no-canary",
    _RELEASES,
    "warning",
    reason="All traffic gets new code at once: a serving function has no deployment, a group has no alias, or it is "
    "all-at-once.",
    fix="Release it through an alias with a CodeDeploy deployment group and alarms.",
    production_only=True,
)
NO_ROLLBACK_ALARMS = ReviewRule(
    "no-rollback-alarms",
    _RELEASES,
    "error",
    reason="A rollout reads no alarm on what it releases, so a bad version gets all traffic.",
    fix="List alarms on the new version's failures, and enable them.",
    other_severity="warning",
    production_only=True,
)
NO_AUTOMATIC_ROLLBACK = ReviewRule(
    "no-automatic-rollback",
    _RELEASES,
    "error",
    reason="Alarms stop a deployment, and leave the traffic on the bad version.",
    fix="Enable AutoRollbackConfiguration with DEPLOYMENT_STOP_ON_ALARM.",
)
TOO_MANY_ROLLBACK_ALARMS = ReviewRule(
    "too-many-rollback-alarms",
    _RELEASES,
    "error",
    reason="A deployment group lists more than ten alarms, which fails the deploy.",
    fix="Merge some with metric math.",
)
COMPOSITE_ROLLBACK_ALARM = ReviewRule(
    "composite-rollback-alarm",
    _RELEASES,
    "warning",
    reason="A deployment group lists a composite, which CodeDeploy is not documented to read.",
    fix="List metric alarms.",
)
ROLLBACK_ALARM_DILUTED = ReviewRule(
    "rollback-alarm-diluted",
    _RELEASES,
    "warning",
    reason="An alarm counts every version's errors, so the old version hides a bad canary or blocks its own fix.",
    fix="Add the ExecutedVersion dimension, beside FunctionName and Resource.",
)
ROLLBACK_ALARM_KEEPS_STATE = ReviewRule(
    "rollback-alarm-keeps-state",
    _RELEASES,
    "warning",
    reason="An alarm on the new version has a fixed name, so a fix can inherit its ALARM.",
    fix="Put the version's number in the alarm's name.",
)
ROLLBACK_ALARM_FIRES_AT_START = ReviewRule(
    "rollback-alarm-fires-at-start",
    _RELEASES,
    "warning",
    reason="An alarm can be firing when a deployment starts. CodeDeploy then stops a good release, and ECS ignores "
    "every alarm.",
    fix="Set TreatMissingData to notBreaching.",
)
ROLLBACK_ALARM_TOO_SLOW = ReviewRule(
    "rollback-alarm-too-slow",
    _RELEASES,
    "error",
    reason="An alarm needs longer than the rollout to fire. One that is added to a `CanaryRelease` must also leave two "
    "minutes for late metrics.",
    fix="Use fewer or shorter periods, or a longer rollout. A MathExpression's period is 300 s unless it is set.",
    at_synth=True,
)
RETURNED_FAILURES_UNWATCHED = ReviewRule(
    "returned-failures-unwatched",
    _RELEASES,
    "warning",
    reason="No rollback alarm would see an HTTP 500, a failed record or a failed durable execution. It is an error for "
    "a `CanaryRelease` without the wrapper.",
    fix="Add a rollback alarm on the API's 5xx, or on failures that the handler counts by version.",
    other_severity="error",
    at_synth=True,
)
TIMEOUT_OUTLASTS_CANARY = ReviewRule(
    "timeout-outlasts-canary",
    _RELEASES,
    "error",
    reason="A timeout is longer than the rollout, or than the alarms' window, so a hung call is reported too late.",
    fix="Shorten the timeout, or lengthen the rollout and the alarms' window.",
    other_severity="warning",
)
TIMEOUT_CHANGED = ReviewRule(
    "timeout-changed",
    _RELEASES,
    "error",
    reason="A function's timeout was raised after its `CanaryRelease` had planned the rollout, alarms and queues from "
    "it.",
    fix="Pass the timeout to the function's constructor.",
    at_synth=True,
)
WRAPPER_UNDONE = ReviewRule(
    "wrapper-undone",
    _RELEASES,
    "error",
    reason="A later change takes the wrapper, its layer or its variables away, or makes it unsafe for the function.",
    fix="Use the constructor, add_environment and add_layers, or set the handler on its default_child. Do not override "
    "these properties, or assign Environment or Layers. Or pass wrapper=False.",
    at_synth=True,
)
CANARY_REMOVED = ReviewRule(
    "canary-removed",
    _RELEASES,
    "error",
    reason="A release's alias has lost its update policy, so each deploy moves all traffic at once.",
    fix="Remove the override. For a stage that deploys at once, pass production=False.",
    at_synth=True,
)
HOOK_REFUSES_ALL = ReviewRule(
    "hook-refuses-all",
    _RELEASES,
    "error",
    reason="Our hook cannot learn what to check, so it stops every release.",
    fix="Leave the safe-deploy: tags on the deployment group, and the policies on the hook's role. Add tags with "
    "Tags.of(...), and not by an override.",
    at_synth=True,
)
WRAPPER_METRICS_LOST = ReviewRule(
    "wrapper-metrics-lost",
    _RELEASES,
    "error",
    reason="The wrapper's metrics are log lines, and a log level, a log group's class or a role drops them, so the "
    "canary is blind.",
    fix="Let INFO lines reach a log group of the STANDARD class, or pass wrapper=False.",
    at_synth=True,
)
SLOW_TO_UNDO = ReviewRule(
    "slow-to-undo",
    _RELEASES,
    "warning",
    reason="A bad release is slow to undo: no alarm gives a verdict within five minutes, or old versions are deleted.",
    fix="Use periods of 60 or 120 s. A MathExpression's period is 300 s unless it is set.",
)
VERSION_NOT_RENEWED = ReviewRule(
    "version-not-renewed",
    _RELEASES,
    "warning",
    reason="Code, a layer or a parameter can change without a new version, and the old one then keeps serving.",
    fix="Make the version's logical id or properties change with all that the function runs.",
)
VERSION_EXPORTED = ReviewRule(
    "version-exported",
    _RELEASES,
    "error",
    reason="An export changes with each release of a `CanaryRelease`. CloudFormation cannot change one that is in use, "
    "so every release fails.",
    fix="Give other stacks release.alias, and keep release.version, release.metric() and release.alarms in the "
    "release's own.",
    at_synth=True,
)
PROVISIONED_VERSION = ReviewRule(
    "provisioned-version",
    _RELEASES,
    "error",
    reason="The version of a `CanaryRelease` has provisioned concurrency. Versions are retained, so each would go on "
    "being billed.",
    fix="Set it on the alias.",
    at_synth=True,
)
BYTECODE_IN_ASSET = ReviewRule(
    "bytecode-in-asset",
    _RELEASES,
    "warning",
    reason="A released function's asset holds `__pycache__`, so running it locally causes a needless release.",
    fix="Exclude __pycache__ from the asset.",
)
HOOK_MAY_HANG = ReviewRule(
    "hook-may-hang",
    _RELEASES,
    "error",
    reason="A hook may not, or might not, report to CodeDeploy, which then waits for an hour.",
    fix="Report to CodeDeploy whatever happens, with a role and a timeout that allow it.",
    other_severity="warning",
)
ECS_UPDATE_CANNOT_RELEASE = ReviewRule(
    "ecs-update-cannot-release",
    _RELEASES,
    "warning",
    reason="An ECS service is under the CodeDeploy controller, where a stack update releases nothing.",
    fix="Use ECS's own CANARY strategy, unless a pipeline starts each deployment.",
)
ECS_ALARM_ON_ONE_GROUP = ReviewRule(
    "ecs-alarm-on-one-group",
    _RELEASES,
    "error",
    reason="Rollback alarms read only one of the two target groups, so every second release is judged on the old "
    "version.",
    fix="Watch both target groups.",
    other_severity="warning",
)
LISTENER_PRIORITY_TAKEN = ReviewRule(
    "listener-priority-taken",
    _RELEASES,
    "error",
    reason="Two rules of one listener have the same priority, which fails the deploy.",
    fix="Give each its own.",
    at_synth=True,
)

_QUEUES = "Queues and asynchronous calls"

VISIBILITY_TOO_SHORT = ReviewRule(
    "visibility-too-short",
    _QUEUES,
    "error",
    reason="Below the worker's timeout, Lambda refuses the mapping. Below six of them plus the batch window, a batch "
    "can be worked on twice.",
    fix="Set VisibilityTimeout to six timeouts plus the batch window, or more.",
    other_severity="warning",
)
NO_DEAD_LETTER_QUEUE = ReviewRule(
    "no-dead-letter-queue",
    _QUEUES,
    "warning",
    reason="A consumed queue has none, so a poison message is retried until it vanishes.",
    fix="Add a redrive policy with a maxReceiveCount of 5 or more.",
)
RETRIES_OUTLAST_RETENTION = ReviewRule(
    "retries-outlast-retention",
    _QUEUES,
    "error",
    reason="A failing message expires before it is dead-lettered.",
    fix="Lower maxReceiveCount, or raise MessageRetentionPeriod.",
)
DEAD_LETTERS_EXPIRE_EARLY = ReviewRule(
    "dead-letters-expire-early",
    _QUEUES,
    "error",
    reason="A dead-letter queue keeps messages no longer than its source, so they can expire on arrival.",
    fix="Keep dead letters for 14 days, and the source's messages for less.",
    other_severity="warning",
)
DEAD_LETTER_TYPE_MISMATCH = ReviewRule(
    "dead-letter-type-mismatch",
    _QUEUES,
    "error",
    reason="Only one of a queue and its dead-letter queue is FIFO, which fails the deploy.",
    fix="Make both FIFO, or neither.",
)
DEAD_LETTER_ALARM_BLIND = ReviewRule(
    "dead-letter-alarm-blind",
    _QUEUES,
    "error",
    reason="An alarm reads `NumberOfMessagesSent` of a dead-letter queue, which leaves out what SQS moves there.",
    fix="Use the Maximum of ApproximateNumberOfMessagesVisible.",
    other_severity="warning",
)
FAILURE_QUEUE_UNWATCHED = ReviewRule(
    "failure-queue-unwatched",
    _QUEUES,
    "warning",
    reason="A dead-letter or failure queue has no alarm that is heard, so failed work expires unseen.",
    fix="Add an alarm with an action on ApproximateNumberOfMessagesVisible above 0.",
    production_only=True,
)
BACKLOG_UNWATCHED = ReviewRule(
    "backlog-unwatched",
    _QUEUES,
    "warning",
    reason="A work queue has no alarm on its age or depth that is heard, so a stalled worker goes unseen.",
    fix="Add an alarm with an action on ApproximateAgeOfOldestMessage.",
    production_only=True,
)
BATCH_FAILURES_IGNORED = ReviewRule(
    "batch-failures-ignored",
    _QUEUES,
    "error",
    reason="Without `ReportBatchItemFailures`, records that are returned as failed are deleted. It is an error if the "
    "handler is seen to return them, or has a `CanaryRelease`.",
    fix="Set FunctionResponseTypes to [ReportBatchItemFailures], and return the failed records.",
    other_severity="warning",
    at_synth=True,
)
FIFO_BATCH_SPENDS_RECEIVES = ReviewRule(
    "fifo-batch-spends-receives",
    _QUEUES,
    "error",
    reason="A `WorkQueue` takes batches from a FIFO queue, so messages behind a failing one are dead-lettered without "
    "an attempt.",
    fix="Leave batch_size out, or acknowledge SafeDeploy::fifo-batch-spends-receives on the WorkQueue if throughput "
    "matters more.",
    at_synth=True,
)
WORKER_WILL_BE_THROTTLED = ReviewRule(
    "worker-will-be-throttled",
    _QUEUES,
    "warning",
    reason="A mapping can exceed its function's reserved concurrency, so a burst dead-letters good messages.",
    fix="Set ScalingConfig.MaximumConcurrency to at most the reserved concurrency.",
)
QUEUE_NOT_RETAINED = ReviewRule(
    "queue-not-retained",
    _QUEUES,
    "note",
    reason="Renaming or removing a queue destroys its messages.",
    fix="Set DeletionPolicy and UpdateReplacePolicy to Retain.",
)
ASYNC_SETTINGS_MISS_ALIAS = ReviewRule(
    "async-settings-miss-alias",
    _QUEUES,
    "error",
    reason="Retries and destinations are on `$LATEST` or one version, while calls go to an alias, which gets Lambda's "
    "defaults.",
    fix="Set Qualifier to the alias.",
    other_severity="warning",
    at_synth=True,
)
ASYNC_FAILURES_LOST = ReviewRule(
    "async-failures-lost",
    _QUEUES,
    "warning",
    reason="An asynchronous trigger has no failure destination, so an event that keeps failing is dropped.",
    fix="Give the qualifier that is called an on-failure queue, with an alarm on it.",
)

_FLAGS = "Flags, probes and limits"

FLAGS_WATCH_NO_SLO = ReviewRule(
    "flags-watch-no-slo",
    _FLAGS,
    "error",
    reason="`FeatureFlags` watch no SLO, so nothing would roll a flag back.",
    fix="Call watch(slo) on the FeatureFlags.",
    at_synth=True,
)
FLAG_MONITOR_IGNORED = ReviewRule(
    "flag-monitor-ignored",
    _FLAGS,
    "error",
    reason="An AppConfig monitor has its actions off, so AppConfig never rolls back on it.",
    fix="Set ActionsEnabled to true. It needs no actions.",
)
FLAG_MONITOR_LACKS_DATA = ReviewRule(
    "flag-monitor-lacks-data",
    _FLAGS,
    "warning",
    reason="An AppConfig monitor lacks data when traffic is idle, which rolls a good change back.",
    fix="Treat missing data as notBreaching.",
)
PROBES_FLATTER_SLO = ReviewRule(
    "probes-flatter-slo",
    _FLAGS,
    "warning",
    reason="An SLO on a function counts a rollout's probes as requests.",
    fix="Measure the API in front of the function instead.",
)
FREEZE_NEVER_LIFTS = ReviewRule(
    "freeze-never-lifts",
    _FLAGS,
    "error",
    reason="The hook of a budget freeze may not read the budget, so it refuses every release.",
    fix="Allow the hook's role application-signals:BatchGetServiceLevelObjectiveBudgetReport.",
)
ROLLOUT_NOTICE_BLOCKED = ReviewRule(
    "rollout-notice-blocked",
    _FLAGS,
    "error",
    reason="CodeDeploy's role may not use a trigger's topic or its key, so nobody hears of a rollback.",
    fix="Allow that role to publish to the topic, and to use its key.",
)
USAGE_PLAN_UNENFORCED = ReviewRule(
    "usage-plan-unenforced",
    _FLAGS,
    "warning",
    reason="A usage plan is on an API that requires no key, so a caller escapes it by leaving the key out.",
    fix="Set ApiKeyRequired on the methods.",
)
TOO_MUCH_RESERVED = ReviewRule(
    "too-much-reserved",
    _FLAGS,
    "error",
    reason="A stack with `Limits` reserves more concurrency than Lambda allows, or so much that the account's alarm "
    "always fires.",
    fix="Reserve less, or raise the quota.",
    at_synth=True,
)

_ANY = "Any resource or stack"

DEPENDENCY_CYCLE = ReviewRule(
    "dependency-cycle",
    _ANY,
    "error",
    reason="Resources wait for each other, through an update policy or a nested stack too, which fails the deploy.",
    fix="In rollback alarms and hooks, use the function's name and literal alias and stage names.",
    other_severity="warning",
    at_synth=True,
)
NAME_COLLIDES = ReviewRule(
    "name-collides",
    _ANY,
    "error",
    reason="Two alarms, SLOs, aliases or APIs have one name, or a composite has a default name that a second stack "
    "would share. Synth looks only at aliases.",
    fix="Put the stack's name in it.",
    other_severity="warning",
    at_synth=True,
)
NAME_TOO_LONG = ReviewRule(
    "name-too-long",
    _ANY,
    "error",
    reason="An alarm's or SLO's name is over its limit, which fails the deploy.",
    fix="Shorten it.",
)
TOKEN_ARITHMETIC = ReviewRule(
    "token-arithmetic",
    _ANY,
    "error",
    reason="A property holds the huge number that arithmetic on a CDK token leaves.",
    fix="Calculate with plain numbers, or pass the value on unchanged.",
)
STACK_NEAR_LIMIT = ReviewRule(
    "stack-near-limit",
    _ANY,
    "warning",
    reason="A stack with these constructs is at 80% or more of CloudFormation's 500 resources, 1 MB, 200 outputs or "
    "200 parameters.",
    fix="Move a Service into a NestedStack or another stack.",
    at_synth=True,
)
STACK_OVER_LIMIT = ReviewRule(
    "stack-over-limit",
    _ANY,
    "error",
    reason="A stack with these constructs is over one of CloudFormation's limits, which fails the deploy.",
    fix="Move a Service into a NestedStack or another stack.",
    at_synth=True,
)
DEVELOPMENT_STAGE = ReviewRule(
    "development-stage",
    _ANY,
    "note",
    reason="A stack holds a service with `production=False`, which has no canary, alarms or SLOs on purpose.",
    fix="Nothing to do, unless it serves real users: then leave production=False out.",
)
UNCHECKED = ReviewRule(
    "unchecked",
    _ANY,
    "note",
    reason="Something could not be resolved, so there is neither a pass nor an error.",
    fix="Check it by hand, or give the review more: --rpm, --parameter, or the whole cloud assembly.",
)

_SOURCE = "Python source"

CALL_WITHOUT_TIMEOUT = ReviewRule(
    "call-without-timeout",
    _SOURCE,
    "error",
    reason="requests, its sessions, urllib or urllib3 have no timeout, or httpx has `timeout=None`, so a hung "
    "dependency holds the function. boto3's 60 s is a warning.",
    fix="Pass a timeout well inside the function's own.",
    other_severity="warning",
)
STACKED_RETRIES = ReviewRule(
    "stacked-retries",
    _SOURCE,
    "warning",
    reason="A retry decorator or loop is around another, or around a client that retries by itself, so their attempts "
    "multiply.",
    fix="Retry in one layer. For boto3, set retries={'total_max_attempts': 1}.",
)
RETRIED_WRITE_WITHOUT_KEY = ReviewRule(
    "retried-write-without-key",
    _SOURCE,
    "warning",
    reason="A POST, PATCH or AWS send is retried with no idempotency key, so it can happen twice.",
    fix="Send a key that is the same on every attempt, or do not retry the write.",
)
BATCH_RESULT_IGNORED = ReviewRule(
    "batch-result-ignored",
    _SOURCE,
    "error",
    reason="The failed entries of a batch call are never read, so they are lost.",
    fix="Check the response for failed entries, and send those again or raise.",
)
BATCH_RESPONSE_DROPPED = ReviewRule(
    "batch-response-dropped",
    _SOURCE,
    "error",
    reason="A handler calls `process_batch` and does not return its response, so failed records can be deleted.",
    fix="Write return process_batch(...).",
)
MAX_ATTEMPTS_OFF_BY_ONE = ReviewRule(
    "max-attempts-off-by-one",
    _SOURCE,
    "note",
    reason="botocore's `max_attempts` leaves out the first call, so there is one more than it says.",
    fix="Use total_max_attempts, which counts the first.",
)
