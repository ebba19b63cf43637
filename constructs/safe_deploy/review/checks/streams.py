"""Can a record of a Kinesis or DynamoDB stream hold up its shard, or be skipped, without anyone knowing?"""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.template.alarms import Metric, alarms
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.identity import split_function
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, is_unknown

_LAG = {
    ("AWS/Lambda", "IteratorAge"): "FunctionName",
    ("AWS/Kinesis", "GetRecords.IteratorAgeMilliseconds"): "StreamName",
    ("AWS/Kinesis", "SubscribeToShardEvent.MillisBehindLatest"): "StreamName",
}
_NOT_SHARDED = ("Topics", "SelfManagedEventSource", "DocumentDBEventSourceConfig")


@check("Lambda::EventSourceMapping")
def failures_are_seen(context: Context, mapping: Resource) -> Faults:
    """By default, Lambda retries a failing batch until its records expire, and reads nothing behind it."""
    if not mapping["StartingPosition"] or any(mapping[key] for key in _NOT_SHARDED):
        return
    if mapping["Enabled"].symbol.lower() == "false":
        return
    has_destination = bool(mapping["DestinationConfig"]["OnFailure"])
    if any(mapping[key].number(-1) >= 0 for key in ("MaximumRetryAttempts", "MaximumRecordAgeInSeconds")):
        if not has_destination:
            yield rules.STREAM_FAILURES_LOST.fault("Records that keep failing will be skipped without a trace.")
    elif not _is_watched(context.graph, mapping):
        yield rules.STREAM_STALLS_UNSEEN.fault(
            "One bad record will hold up its shard until it expires, a day or more later, and no alarm reads "
            "IteratorAge." + (" Its failure destination gets nothing before then." if has_destination else "")
        )


def _is_watched(graph: Graph, mapping: Resource) -> bool:
    """Whether an alarm reads its lag. Whether that alarm is heard is for the pager's rules to say."""
    watched, source = _watched(graph), mapping["EventSourceArn"].symbol
    function = split_function(mapping["FunctionName"].symbol)[0]
    stream = source.rpartition(":stream/")[2].partition("/")[0]
    if {("FunctionName", function), ("FunctionName", ""), ("StreamName", stream)} & watched.keys():
        return True
    if "IteratorAge" in str(mapping.stack.left_out("CloudWatch::Alarm")):
        raise UnresolvedError("an alarm on IteratorAge exists only with other parameters")
    if any(key == "StreamName" and (is_unknown(name) or is_unknown(source)) for key, name in watched):
        raise UnresolvedError("an alarm on a stream's lag may or may not be on its stream")
    return False


@once_per_graph
def _watched(graph: Graph) -> dict[tuple[str, str], list[Resource]]:
    def subject(metric: Metric) -> tuple[str, str]:
        key = _LAG[metric.namespace, metric.name]
        return key, dict(metric.dimensions).get(key, "")

    return index(
        alarms(graph), lambda alarm: [subject(each) for each in alarms(graph)[alarm].metrics if each[:2] in _LAG]
    )
