"""Settings of a queue, a listener rule, the flags or the limits that only the finished app shows to be wrong."""

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.template import ours
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import is_unknown

_LISTENER_RULE = "ElasticLoadBalancingV2::ListenerRule"
_UNRESERVED = 100  # what Lambda keeps back from reservations
_ALARM_SHARE = 0.8


@check("Lambda::EventSourceMapping", at_synth=True)
def fifo_messages_get_an_attempt(context: Context, mapping: Resource) -> Faults:
    """A FIFO batch goes back together, and its messages cannot be sent again without losing their order."""
    if ours.part(mapping) != "queue":
        return
    source, size = mapping["EventSourceArn"].symbol, mapping["BatchSize"].number(10)
    queue = context.graph.find("SQS::Queue", source, mapping)
    is_fifo = queue["FifoQueue"].flag() if queue else source.endswith(".fifo") or ours.mark(mapping, "Fifo").flag()
    if is_fifo and size > 1:
        yield rules.FIFO_BATCH_SPENDS_RECEIVES.fault(
            f"{ours.mark(mapping, 'Path').symbol} has batch_size={size:g} on a FIFO queue. Messages behind a slow or "
            "failing one would use up their receives, and be dead-lettered without an attempt."
        )


@check(_LISTENER_RULE, at_synth=True)
def priority_is_free(context: Context, rule: Resource) -> Faults:
    """No two rules of a listener may share one."""
    # Ours come last, so that the fault is on one of them.
    twins = sorted(
        _by_priority(context.graph).get(_priority(rule), []), key=ours.guarded_rules(context.graph).__contains__
    )
    if rule in twins[1:]:
        yield rules.LISTENER_PRIORITY_TAKEN.fault(
            f"The deploy will fail: it and {twins[0].title} have the same priority, {rule['Priority'].symbol}."
        )


def _priority(rule: Resource) -> tuple[object, ...]:
    listener, priority = rule["ListenerArn"].symbol, rule["Priority"].symbol
    # A stand-in, such as a parameter's, means the same thing only within one stack.
    is_local = is_unknown(listener + priority)
    return rule.stack if is_local else None, listener, priority


@once_per_graph
def _by_priority(graph: Graph) -> dict[tuple[object, ...], list[Resource]]:
    return index(graph.of_type(_LISTENER_RULE), lambda rule: [] if rule.is_conditional else [_priority(rule)])


@check("CloudWatch::CompositeAlarm", at_synth=True)
def flags_watch_an_slo(context: Context, monitor: Resource) -> Faults:
    """The monitor's rule names the SLOs' alarms."""
    if ours.part(monitor) == "flags" and monitor["AlarmRule"].symbol == "FALSE":
        yield rules.FLAGS_WATCH_NO_SLO.fault("It watches no SLO, so nothing would roll a flag back.")


@check("CloudWatch::Alarm", at_synth=True)
def reservations_fit(context: Context, alarm: Resource) -> Faults:
    """Reserved concurrency counts as claimed, whether it is used or not."""
    if ours.part(alarm) != "limits":
        return
    quota = ours.mark(alarm, "AccountConcurrency").number()
    functions = [each for each in context.graph.of_type("Lambda::Function") if each.stack.root is alarm.stack.root]
    wanted = [each["ReservedConcurrentExecutions"] for each in functions if not each.is_conditional]
    reserved = sum(each.number(0) for each in wanted if not is_unknown(each.raw))
    if reserved and reserved > min(quota - _UNRESERVED, _ALARM_SHARE * quota):
        yield rules.TOO_MUCH_RESERVED.fault(
            f"The stack reserves {reserved:g} of the account's {quota:,.0f}. Lambda keeps {_UNRESERVED} back, and the "
            f"alarm fires at {_ALARM_SHARE:.0%}."
        )
