"""A canary release that rolls itself back."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch, aws_codedeploy as codedeploy, aws_lambda as lambda_, aws_sqs as sqs
from constructs import Construct

from safe_deploy.infra.adapters import declare_traffic, node_of, resource_of, same, seconds, stack_of
from safe_deploy.infra.final import check_as_written
from safe_deploy.infra.function import Function
from safe_deploy.infra.inventory import Inventory, check_at_synth
from safe_deploy.infra.oncall.alarms import metric_alarm
from safe_deploy.infra.oncall.pager import Pager
from safe_deploy.infra.release import _hooks, _version, _wiring, _wrapper
from safe_deploy.infra.release._deployment import Deployment
from safe_deploy.infra.release._emergency import is_emergency
from safe_deploy.infra.release.probes import probe_rollouts
from safe_deploy.model import objective as objectives, options
from safe_deploy.model.metric_math import Rule
from safe_deploy.model.objective import Objective
from safe_deploy.model.rollback import Judge, probes_per_minute
from safe_deploy.model.rollout import Rollout
from safe_deploy.model.sources import Alias

if TYPE_CHECKING:
    from safe_deploy.infra.oncall.sli import Sli
    from safe_deploy.infra.oncall.slo import Slo

_MOST_ALARMS = 10  # in a deployment group

RollbackAlarm = cloudwatch.IAlarm | cloudwatch.CfnAlarm


class CanaryRelease(Construct):
    """Sends each new version of a function a share of the traffic, and takes it back if it does worse than the old.

    Point every trigger at `alias`.

    Args:
        function: A function defined in this stack, in any runtime.
        objective: The percentage of calls that should succeed.
        period_days: The period over which the objective holds.
        expected_rpm: The usual calls a minute. It is recorded in the template.
        rollout: By default 10% for 10 minutes; for 15 or 30 if the function's timeout needs that long.
        alarms: Your own metric alarms, any of which also rolls back.
        smoke_events: Events that the new version must handle before it gets traffic. They really run.
        probe_events: Events without side effects, sent through the alias during a rollout, so that a quiet service's
            canary has enough to go on.
        pre_traffic_hook: A function to call before traffic moves. If it raises or times out, the release stops.
        post_traffic_hook: The same, once all traffic has moved.
        release_id: Change it to release when only a value from outside the app has changed, such as a parameter's.
        wrapper: Whether a Python handler is wrapped, to count returned failures and slow calls. By default it is,
            where that is known to be safe.
        alias: An existing `live` alias to adopt. One beside or under the function is found without this.
        latency: A call slower than this is slow. By default half the timeout.
        latency_objective: The percentage of calls that should not be slow.
    """

    function: lambda_.Function
    version: lambda_.Version
    alias: lambda_.Alias
    deployment_group: codedeploy.CfnDeploymentGroup
    rollout: Rollout
    alarms: list[RollbackAlarm]
    """Every alarm that rolls the release back."""
    wrapped: bool
    _before: Function | None
    _after: Function | None
    probes_per_minute: int

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        function: lambda_.Function,
        objective: float = objectives.DEFAULT_PERCENT,
        period_days: int = objectives.DEFAULT_PERIOD_DAYS,
        expected_rpm: float | None = None,
        rollout: Rollout | None = None,
        alarms: Sequence[RollbackAlarm] = (),
        smoke_events: Sequence[object] = (),
        probe_events: Sequence[object] = (),
        pre_traffic_hook: lambda_.IFunction | None = None,
        post_traffic_hook: lambda_.IFunction | None = None,
        release_id: str | None = None,
        wrapper: bool | None = None,
        alias: lambda_.Alias | None = None,
        latency: cdk.Duration | None = None,
        latency_objective: float = objectives.DEFAULT_LATENCY_PERCENT,
    ) -> None:
        timeout = timeout_of("function", function, scope)
        if existing := CanaryRelease.of(function):
            raise options.OptionError(
                "function", function, f"{existing.node.path} releases it already. Use that one's alias."
            )
        availability = Objective.checked(objective, period_days)
        speed = Objective.checked(latency_objective, period_days, "latency_objective")
        expected_rpm = objectives.checked_rpm(expected_rpm)
        self.rollout = Rollout.for_timeout(timeout, rollout)
        slow_ms = 1000 * (timeout / 2 if latency is None else seconds("latency", latency, 0.001, timeout))
        self.wrapped = _wrapper.should_wrap(function, wrapper)
        if release_id is not None and options.is_token(options.line("release_id", release_id, 256)):
            raise options.OptionError(
                "release_id", release_id, "it must be known at synth. Pass a plain string, such as a commit id."
            )
        user_alarms = options.items("alarms", alarms)
        encoded_events = _hooks.encode_events("smoke_events", smoke_events)
        samples = _hooks.encode_events("probe_events", probe_events)
        self.probes_per_minute = (samples and probes_per_minute(availability, self.rollout)) or 0
        if samples and not self.probes_per_minute:
            raise options.OptionError(
                "probe_events",
                probe_events,
                f"no fair number of them shows a 5% bug at {availability.percent:g}% and {self.rollout}. "
                "Tighten the objective, or lengthen the rollout.",
            )
        before = _hooks.seconds_for("pre_traffic_hook", pre_traffic_hook, function) + len(smoke_events) * timeout
        _hooks.check_time_left(
            self.rollout, before, _hooks.seconds_for("post_traffic_hook", post_traffic_hook, function)
        )
        super().__init__(scope, id)

        self.function = function
        self.alias = _version.live_alias(function, alias)
        if self.wrapped:
            _wrapper.wrap(function, slow_ms, is_vouched_for=wrapper is True)
        self.version = _version.publish(function, self.alias, release_id)
        _Released(function, self)

        emergency = self._emergency = is_emergency(self)
        self._deployment = Deployment(self, function, None if emergency else self.rollout)
        self.deployment_group = self._deployment.group
        declare_traffic(self.deployment_group, expected_rpm)
        if emergency:  # the import check stays: a version that cannot load is no fix
            encoded_events = pre_traffic_hook = post_traffic_hook = None
        self._add_hooks(encoded_events, pre_traffic_hook, post_traffic_hook)
        if samples:
            probe_rollouts(self, function, samples, self.probes_per_minute)

        self.alarms = []
        self._doors = 0
        self._alarm_names: list[str] = []
        self._judge = Judge(function.function_name, self.version.version, availability, self.rollout, timeout)
        self._add_rules(self._judge.crashes(), "raises or times out more often than the old one")
        if self.wrapped:
            self._add_rules(self._judge.failures(), "fails more requests than the old one")
        slow = self._judge.slow_calls(speed) if self.wrapped else self._judge.slow_durations(slow_ms)
        self._add_rules(slow, f"takes over {slow_ms:g} ms more often than the old one")
        for alarm in user_alarms:
            self.add_alarm(alarm)
        check_at_synth(self, self._check_wiring)
        resource = resource_of(function, lambda_.CfnFunction)
        check_as_written(resource, "returned-failures-unwatched", partial(_wiring.unjudged_executions, function))
        check_as_written(resource, "timeout-changed", partial(_wiring.longer_timeout, timeout))

    @staticmethod
    def of(function: lambda_.IFunction) -> "CanaryRelease | None":
        """The release of `function`, if it has one."""
        marker = node_of(function).try_find_child(_Released.ID)
        return marker.release if isinstance(marker, _Released) else None

    def metric(self, name: str, statistic: str = "Sum") -> cloudwatch.Metric:
        """Lambda's Errors, Invocations or Duration for the new version alone, by the minute, for your own alarms."""
        if name not in ("Errors", "Invocations", "Duration"):
            raise options.OptionError(
                "name", name, "Lambda publishes only Errors, Invocations and Duration by version."
            )
        series = Alias(self.function.function_name, self.version.version).lambda_metric(name)
        return cloudwatch.Metric(
            namespace=series.namespace,
            metric_name=name,
            dimensions_map=series.dimensions,
            statistic=statistic,
            period=cdk.Duration.minutes(1),
        )

    def add_alarm(self, alarm: RollbackAlarm) -> None:
        """Roll back when `alarm` fires. While it is firing it stops every release, a fix included."""
        if isinstance(alarm, cloudwatch.CompositeAlarm | cloudwatch.CfnCompositeAlarm) or not hasattr(
            alarm, "alarm_name"
        ):
            raise options.OptionError(
                "alarms", alarm, "pass metric alarms. CodeDeploy is not documented to read composites."
            )
        if any(same(alarm, each) for each in self.alarms):
            return
        self._stop_on([alarm])
        check_at_synth(self, lambda inventory: _wiring.cycle(inventory, alarm, self.alias))
        check_at_synth(self, lambda _: _wiring.blind_alarm(alarm, self.function, self.rollout))

    def notify(self, pager: Pager) -> None:
        """Open a ticket when a release is stopped or fails. The first pager that is given stands."""
        if not node_of(self).try_find_child("Notices"):
            self._deployment.notify(options.instance("pager", pager, Pager, "pass a safe_deploy.Pager."))

    def freeze(self, slo: "Slo", *, below: float = 0.1) -> None:
        """Refuse a release while less than the share `below` of the SLO's error budget is left."""
        if not hasattr(slo, "page_alarm") or node_of(self).try_find_child("Freeze"):
            raise options.OptionError("slo", slo, "pass an Slo, such as api.availability_slo, and only one.")
        options.number("below", below, 0, 0.99)
        self.notify(slo.pager)
        check_at_synth(self, lambda inventory: _wiring.cycle(inventory, slo.resource, self.alias))
        if self._emergency:
            return
        self._before = self._before or _hooks.create_hook(
            self, "BeforeTraffic", function=self.function, group_arn=self._deployment.group_arn, always=True
        )
        if self._before:
            _hooks.add_freeze(self, self._before, slo.resource.attr_arn, below, slo.pager)
        self._deployment.move(self.alias, self._before, self._after)

    def watch(self, sli: "Sli") -> None:
        """Without the wrapper, roll back when the failures of an API or load balancer in front of the alias jump.

        With the wrapper this adds nothing, since it counts each version's failures exactly.
        """
        if not hasattr(sli, "counts"):
            raise options.OptionError("sli", sli, "pass an Sli, such as Sli.rest_api(api).")
        if not self.wrapped:
            self._add_door(self._judge.front_door(sli.counts), "coincides with a jump in failed requests")

    def watch_queue(self, queue: sqs.IQueue, *, batch_size: int = 10, batch_window: cdk.Duration | None = None) -> None:
        """The same for a queue that the alias consumes, with the mapping's batch settings."""
        size = options.whole("batch_size", batch_size, 1, 10_000)
        window = 0 if batch_window is None else seconds("batch_window", batch_window, 0, 300)
        if not self.wrapped:
            self._add_door(
                self._judge.queue_door(queue.queue_name, size, window), "coincides with a jump in failed messages"
            )

    def _check_wiring(self, inventory: Inventory) -> Iterator[str]:
        yield from _wiring.bypasses(inventory, self.function)
        yield from _wiring.misplaced(inventory, self.function, self.alias)
        yield from _wiring.unseen_failures(inventory, self.function, self.alias, self.wrapped or self._doors > 0)

    def _add_door(self, rules: dict[str, Rule], problem: str) -> None:
        self._doors += 1
        self._add_rules({f"Door{self._doors}{name}": rule for name, rule in rules.items()}, problem)

    def _add_rules(self, rules: dict[str, Rule], problem: str) -> None:
        # With the version in its name, each release gets fresh alarms, and a fix never inherits ALARM.
        description = f"Rolls the release back: the new version {problem}. Between releases its state means nothing."
        self._stop_on(
            [metric_alarm(self, id, rule, description, f"-v{self._judge.version}") for id, rule in rules.items()]
        )

    def _stop_on(self, alarms: Sequence[RollbackAlarm]) -> None:
        if len(self.alarms) + len(alarms) > _MOST_ALARMS:
            own = sum(each.node.path.startswith(f"{self.node.path}/") for each in [*self.alarms, *alarms])
            theirs = [each for each in [*self.alarms, *alarms] if not each.node.path.startswith(f"{self.node.path}/")]
            raise options.OptionError(
                "alarms",
                (theirs or alarms)[-1],
                f"CodeDeploy reads at most {_MOST_ALARMS} alarms, and the release needs {own} itself. "
                "Merge some of yours with metric math.",
            )
        self.alarms += alarms
        self._alarm_names += [
            alarm.ref if isinstance(alarm, cloudwatch.CfnAlarm) else alarm.alarm_name for alarm in alarms
        ]
        self._deployment.stop_on(self._alarm_names)

    def _add_hooks(
        self, smoke_events: str | None, pre: lambda_.IFunction | None, post: lambda_.IFunction | None
    ) -> None:
        function, group_arn = self.function, self._deployment.group_arn
        self._before = _hooks.create_hook(
            self,
            "BeforeTraffic",
            function=function,
            group_arn=group_arn,
            ping=self.wrapped,
            smoke_events=smoke_events,
            user_hook=pre,
        )
        self._after = _hooks.create_hook(self, "AfterTraffic", function=function, group_arn=group_arn, user_hook=post)
        self._deployment.move(self.alias, self._before, self._after)
        for hook in filter(None, (pre, post)):
            check_at_synth(self, lambda inventory, hook=hook: _wiring.cycle(inventory, hook, self.alias))  # type: ignore[misc]


class _Released(Construct):
    """Marks a function with its release."""

    ID = "SafeDeployRelease"

    def __init__(self, function: lambda_.Function, release: CanaryRelease) -> None:
        super().__init__(function, self.ID)
        self.release = release


def timeout_of(option: str, function: lambda_.Function, scope: Construct) -> float:
    """The timeout, in seconds, of a function that can be released from `scope`."""
    options.instance(
        option,
        function,
        lambda_.Function,
        "pass an aws_lambda.Function that this stack defines, not an alias or an import.",
    )
    if not same(stack_of(function), stack_of(scope)):
        raise options.OptionError(
            option,
            function,
            "it is in another stack, and its version must change together with the alarms. "
            "Release it from its own stack.",
        )
    return options.number(f"{option}.timeout", resource_of(function, lambda_.CfnFunction).timeout or 3, 1, 900)
