"""Can a message be lost, repeated or forgotten?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults, span
from safe_deploy.review.engine import check
from safe_deploy.template import functions, ours, references
from safe_deploy.template.alarms import Alarm, Metric, by_dimension
from safe_deploy.template.functions import find_function, triggers
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.queues import Queue
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError

_LEVELS = ("ApproximateNumberOfMessagesVisible", "ApproximateAgeOfOldestMessage")
_SENT = "NumberOfMessagesSent"
_OF_READERS = (
    "NumberOfMessagesReceived",
    "NumberOfMessagesDeleted",
    "NumberOfEmptyReceives",
    "ApproximateNumberOfMessagesNotVisible",
)
_BELOW = ("LessThanThreshold", "LessThanOrEqualToThreshold")
_WEEK = 604_800


@check("SQS::Queue")
def visibility(context: Context, resource: Resource) -> Faults:
    """A message must stay hidden while its batch runs, and is retried if throttled."""
    for trigger in triggers(context.graph, resource):
        seconds, timeout = Queue(context.graph, resource).visibility, functions.timeout(trigger.function)
        advised = 6 * timeout + trigger.resource["MaximumBatchingWindowInSeconds"].number(0)
        if seconds < advised:
            result = (
                "Lambda will refuse the mapping"
                if seconds < timeout
                else "a slow or throttled batch will be worked on twice"
            )
            yield rules.VISIBILITY_TOO_SHORT.fault(
                f"Messages reappear after {span(seconds)}, and {trigger.function.title} may run for {span(timeout)}, "
                f"so {result}.",
                severity="error" if seconds < timeout else "warning",
                fix=f"Set VisibilityTimeout to {advised:g} or more: six timeouts plus the batch window.",
            )


@check("SQS::Queue")
def retries_fit(context: Context, resource: Resource) -> Faults:
    """A failing message must reach a dead-letter queue before it expires."""
    queue = Queue(context.graph, resource)
    if queue.max_receives is None:
        if triggers(context.graph, resource) and not _is_last_stop(context.graph, resource):
            yield rules.NO_DEAD_LETTER_QUEUE.fault(
                f"A poison message will be retried for {span(queue.retention)} and then vanish."
            )
    elif queue.max_receives * queue.visibility >= queue.retention:
        yield rules.RETRIES_OUTLAST_RETENTION.fault(
            f"{queue.max_receives} attempts {span(queue.visibility)} apart outlast the retention of "
            f"{span(queue.retention)}, so a failing message will vanish instead of being dead-lettered."
        )


@check("SQS::Queue")
def dead_letters_keep(context: Context, resource: Resource) -> Faults:
    """On a standard queue, a dead letter's retention runs from its first send."""
    dead_letters = Queue(context.graph, resource)
    for source in _sources(context.graph).get(resource, []):
        if source.is_fifo != dead_letters.is_fifo:
            yield rules.DEAD_LETTER_TYPE_MISMATCH.fault(
                f"The deploy will fail: only one of it and {source.resource.title} is FIFO."
            )
        elif dead_letters.retention <= source.retention and not source.is_fifo:
            on_arrival = dead_letters.retention <= (source.max_receives or 0) * source.visibility
            is_ample = dead_letters.retention == source.retention >= _WEEK
            if is_ample and not on_arrival and resource.stack not in ours.stacks(context.graph):
                continue
            yield rules.DEAD_LETTERS_EXPIRE_EARLY.fault(
                f"It keeps messages for {span(dead_letters.retention)} from their first send, and "
                f"{source.resource.title} for {span(source.retention)}, so a dead letter "
                f"{'will' if on_arrival else 'can'} expire on arrival.",
                severity="error" if on_arrival else "warning",
            )


@check("SQS::Queue")
def is_watched(context: Context, resource: Resource) -> Faults:
    """Someone is told of failed work, and of work that is not being done."""
    graph, queue = context.graph, Queue(context.graph, resource)
    is_last_stop, consumed = _is_last_stop(graph, resource), bool(triggers(graph, resource))
    if context.heard(telling_metrics(graph, resource), resource):
        return
    if resource.id in references.names_in(resource.stack.left_out("CloudWatch::Alarm"), resource.stack):
        raise UnresolvedError("its alarm exists only with other parameters")
    if is_last_stop and not consumed:
        yield rules.FAILURE_QUEUE_UNWATCHED.fault("Failed work will collect here and expire, and nobody is told.")
    elif (consumed or queue.redrive) and not any(
        _notices_a_stall(context, each.function) for each in triggers(graph, resource)
    ):
        yield rules.BACKLOG_UNWATCHED.fault("If its worker stalls, nobody is told.")


def telling_metrics(graph: Graph, queue: Resource) -> list[Metric]:
    """The metrics that show work collecting in a queue."""
    # Lambda's and SNS's own sends do count as sends.
    names = [*_LEVELS, *([_SENT] if _is_last_stop(graph, queue) and queue not in _sources(graph) else [])]
    return [Queue(graph, queue).metric(name) for name in names]


def _notices_a_stall(context: Context, worker: Resource) -> bool:
    """Whether someone is told when the worker is called too seldom."""
    calls = Metric.of("AWS/Lambda", "Invocations", FunctionName=worker.name)
    return any(map(_fires_on_too_few, context.heard([calls], worker)))


def _fires_on_too_few(alarm: Alarm) -> bool:
    return len(alarm.queries.by_id) == 1 and alarm.resource["ComparisonOperator"].symbol in _BELOW


@check("CloudWatch::Alarm")
def sees_dead_letters(context: Context, resource: Resource) -> Faults:
    """An alarm that reads only a dead-letter or failure queue should notice a message arriving there."""
    graph, alarm = context.graph, context.alarm(resource)
    names = {
        dict(each.dimensions).get("QueueName", "") if each.namespace == "AWS/SQS" else "" for each in alarm.metrics
    }
    queue = graph.find("SQS::Queue", names.pop(), resource) if len(names) == 1 else None
    if queue is None or not _is_last_stop(graph, queue) or not (why := _why_blind(graph, alarm, queue)):
        return
    others = by_dimension(graph).get(("QueueName", queue.name), [])
    is_covered = any(not _why_blind(graph, each, queue) for each in others)
    reads_sends = any(each.name == _SENT for each in alarm.metrics)
    is_in_doubt = queue in _destinations(graph) if reads_sends else _may_be_read_elsewhere(graph, queue)
    if reads_sends or not is_covered:
        yield rules.DEAD_LETTER_ALARM_BLIND.fault(
            f"{why}, so dead letters will not fire it.",
            severity="warning" if is_covered or is_in_doubt else "error",
            fix="Use the Sum of NumberOfMessagesReceived." if triggers(graph, queue) else None,
        )


def _why_blind(graph: Graph, alarm: Alarm, queue: Resource) -> str | None:
    names = {each.name for each in alarm.metrics}
    if names <= set(_LEVELS):
        is_inverted = _fires_on_too_few(alarm) and alarm.resource["AlarmActions"] and not alarm.parents
        return f"It fires when {queue.title} is empty, and not when it fills" if is_inverted else None
    blind = (
        {} if _is_read(graph, queue) else dict.fromkeys(_OF_READERS, f"stays at 0 while nothing reads {queue.title}")
    )
    if queue in _sources(graph):
        blind[_SENT] = f"does not count the messages that SQS moves to {queue.title}"
    return f"{min(names)} {blind[min(names)]}" if names <= blind.keys() else None


def _may_be_read_elsewhere(graph: Graph, queue: Resource) -> bool:
    grants = (str(each.definition) for each in references.users(graph).get(queue, []))
    return queue in references.exported(graph) or any("sqs:ReceiveMessage" in each for each in grants)


def _is_read(graph: Graph, queue: Resource) -> bool:
    pipes = graph.referrers("Pipes::Pipe", "Source", queue)
    return bool(
        triggers(graph, queue) or pipes or graph.referrers("Lambda::EventSourceMapping", "EventSourceArn", queue)
    )


@check("SQS::Queue")
def is_retained(context: Context, resource: Resource) -> Faults:
    """A rename is a removal."""
    matters = triggers(context.graph, resource) or _is_last_stop(context.graph, resource)
    if matters and not resource.attribute("DeletionPolicy").text().startswith("Retain"):
        yield rules.QUEUE_NOT_RETAINED.fault("Renaming or removing it will destroy its messages.")


@check("Lambda::EventSourceMapping")
def fits_concurrency(context: Context, mapping: Resource) -> Faults:
    """A throttled batch uses up an attempt of each of its messages."""
    function = find_function(context.graph, mapping["FunctionName"].symbol, mapping)
    if (
        function
        and ":sqs:" in mapping["EventSourceArn"].symbol
        and function["ReservedConcurrentExecutions"].raw is not None
    ):
        queue = context.graph.find("SQS::Queue", mapping["EventSourceArn"].symbol, mapping)
        if queue and not Queue(context.graph, queue).redrive:
            return  # a throttled message only waits
        reserved = function["ReservedConcurrentExecutions"].number()
        if mapping["ScalingConfig"]["MaximumConcurrency"].number(1000) > reserved:
            yield rules.WORKER_WILL_BE_THROTTLED.fault(
                f"It can call {function.title} more often than its reserved concurrency of {reserved:g} allows, so a "
                "burst will dead-letter good messages."
            )


def _is_last_stop(graph: Graph, queue: Resource) -> bool:
    return queue in _sources(graph) or queue in _destinations(graph)


@once_per_graph
def _sources(graph: Graph) -> dict[Resource | None, list[Queue]]:
    """The queues that redrive to each dead-letter queue."""
    queues = [Queue(graph, each) for each in graph.of_type("SQS::Queue")]
    return index(queues, lambda queue: [(queue.dead_letters and queue.dead_letters.resource) or None])


@once_per_graph
def _destinations(graph: Graph) -> dict[Resource | None, list[Resource]]:
    """The functions, rules and subscriptions that send their failures to each queue."""

    def queues(sender: Resource) -> list[Resource | None]:
        arns = [
            sender["DeadLetterConfig"]["TargetArn"],
            sender["DestinationConfig"]["OnFailure"]["Destination"],
            sender["RedrivePolicy"]["deadLetterTargetArn"],
            *(target["DeadLetterConfig"]["Arn"] for target in [*sender["Targets"], *sender["Target"]]),
        ]
        return [graph.find("SQS::Queue", arn.symbol, sender) for arn in arns if ":sqs:" in arn.symbol]

    kinds = (
        "Lambda::Function",
        "Lambda::EventInvokeConfig",
        "Lambda::EventSourceMapping",
        "SNS::Subscription",
        "Events::Rule",
        "Scheduler::Schedule",
    )
    return index(graph.of_type(*kinds), queues)
