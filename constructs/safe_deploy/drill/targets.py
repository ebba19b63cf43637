"""Find what a template offers to drill, and what serves the requests of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from safe_deploy.template import apis, functions
from safe_deploy.template.alarms import Metric, by_dimension, readers, with_ancestors
from safe_deploy.template.catalog import why_absent
from safe_deploy.template.development import is_development
from safe_deploy.template.functions import AliasRelease, Trigger
from safe_deploy.template.graph import Graph
from safe_deploy.template.queues import Queue
from safe_deploy.template.rollouts import AnyRelease, ContainerRelease, FlagRelease
from safe_deploy.template.slos import TemplateSlo, declared_rpm, slos
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError
from safe_deploy_runtime import contract

Dimensions = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Callee:
    """A function, as its callers reach it. `version` is the newest behind the `alias`."""

    name: str
    alias: str = ""
    version: str = ""
    timeout: float = 3
    slow_ms: float | None = None
    """The wrapper's threshold, or None without the wrapper."""
    operation: str = ""
    has_throttle_alarm: bool = False


@dataclass(frozen=True)
class Door:
    """An API, balancer or function URL. It publishes under each of `dimension_sets`, and has `peers` more backends."""

    kind: Literal["rest", "http", "alb", "url"]
    dimension_sets: frozenset[Dimensions]
    peers: int = 0
    groups: tuple[str, ...] = ()
    """A balancer's target groups for the new version and for the old."""
    prober: str = ""
    """The function that probes it from outside."""


@dataclass(frozen=True)
class Target:
    """A release, an SLO, an API with alarms, or a queue, with what lies on the path of its requests."""

    kind: Literal["release", "slo", "queue"]
    name: str
    resource: Resource
    callee: Callee | None = None
    door: Door | None = None
    queue: Queue | None = None
    mapping: Resource | None = None
    release: AnyRelease | None = None
    slo: TemplateSlo | None = None
    counters: dict[Metric, str] = field(default_factory=dict)
    """The user's own metrics, each counting the `total`, `good` or `bad` requests."""
    rpm: float | None = None
    """The declared requests a minute."""


def find_targets(graph: Graph) -> tuple[list[Target], dict[str, str]]:
    """The targets, and the reasons why others cannot be modelled, by name. A development stage has neither."""
    finders = [
        *((release.alias, _release_targets(graph, release)) for release in functions.releases(graph).values()),
        *((slo.resource, _slo_target(graph, slo)) for slo in slos(graph).values()),
        *((service, _container_targets(graph, service)) for service in graph.of_type("ECS::Service")),
        *((each, _flag_targets(graph, each)) for each in graph.of_type("AppConfig::Deployment")),
        *((queue, _queue_target(graph, queue)) for queue in graph.of_type("SQS::Queue")),
    ]
    targets: list[Target] = []
    skipped = {}
    for resource, finder in finders:
        if is_development(resource) and resource not in functions.releases(graph):
            continue
        try:
            targets += finder
        except UnresolvedError as error:
            skipped[resource.title] = str(error)
    covered = {each for target in targets if target.slo and target.door for each in target.door.dimension_sets}
    for resource in graph.of_type(apis.REST, apis.HTTP, apis.BALANCER):
        if is_development(resource):
            continue
        try:
            targets += _alarmed_door(graph, resource, covered)
        except UnresolvedError as error:
            skipped[resource.title] = str(error)
    return targets, skipped


def _release_targets(graph: Graph, release: AliasRelease) -> Iterator[Target]:
    """One for each way in, since each fails in its own way."""
    function, alias = release.function, release.alias["Name"].symbol
    bypasses = [] if function.acknowledges("trigger-bypasses-canary") else release.bypasses
    ways = [each for each in functions.triggers(graph, function) if each.qualifier == alias]
    ways = (
        [each for each in ways if not (each.kind == "queue" and each.source and Queue(graph, each.source).is_side)]
        or ways
    ) + bypasses
    distinct = {
        (each.kind if each.kind in _FRONTS else "", each.source, each.qualifier == alias): each for each in ways
    }
    base = Target(
        "release",
        release.group.title.removesuffix("/Group"),
        release.alias,
        release=release,
        rpm=declared_rpm(release.group),
    )
    if not distinct:
        yield replace(base, callee=_callee(function, alias, release.version))
    for trigger in distinct.values():
        callee = _callee(function, alias, release.version) if trigger.qualifier == alias else _callee(function)
        via = f" via {(trigger.source or trigger.resource).title}" if len(distinct) > 1 else ""
        yield _through(graph, replace(base, name=base.name + via, callee=callee), trigger)


def _container_targets(graph: Graph, service: Resource) -> Iterator[Target]:
    """One for each of two releases in a row, since the target groups swap roles."""
    if service["DeploymentConfiguration"]["Strategy"].text("ROLLING") == "ROLLING" or not service["LoadBalancers"]:
        return
    release = ContainerRelease(graph, service)
    door, names = _door(graph, functions.balancer_of(graph, release.groups[0])), [each.name for each in release.groups]
    for which, groups in (("first", names[::-1]), ("second", names)):
        name = f"{service.title.removesuffix('/Service/Service')}, {which} release"
        through = replace(door, groups=tuple(groups))
        yield Target("release", name, service, door=through, release=release, rpm=declared_rpm(service))


def _flag_targets(graph: Graph, deployment: Resource) -> Iterator[Target]:
    """One for each door whose SLO the monitors read. The review reports a gradual change with no monitor."""
    if not any(each["Monitors"] for each in graph.of_type("AppConfig::Environment")):
        return
    release = FlagRelease(graph, deployment)
    monitors = set(release.alarms.values())
    found: dict[object, Target] = {}
    for slo in slos(graph).values() if monitors else ():
        if monitors & set(with_ancestors(readers(graph, slo.metrics, deployment))):
            for target in _slo_target(graph, slo):
                found.setdefault((target.door, target.callee), target)
    if monitors and not found:
        raise UnresolvedError("its monitors read no metric of an SLO, so what a bad flag does to them is not known")
    for target in found.values():
        name = f"{deployment.title.removesuffix('/Deployment')} on {target.name}"
        yield replace(target, kind="release", name=name, resource=deployment, release=release)


_FRONTS = ("rest", "http", "alb", "url", "queue")


def _through(graph: Graph, target: Target, trigger: Trigger) -> Target:
    if trigger.kind == "queue":
        return replace(target, mapping=trigger.resource, queue=Queue(graph, trigger.source) if trigger.source else None)
    if trigger.kind == "url":
        return replace(target, door=Door("url", frozenset()))
    if trigger.kind in _FRONTS and trigger.source:
        backends = {each.function for each in functions.triggers(graph, trigger.source)}
        return replace(target, door=replace(_door(graph, trigger.source), peers=len(backends) - 1))
    return target


def _callee(function: Resource, alias: str = "", version: str = "") -> Callee:
    wrapped = functions.prints_metrics(function) and alias == contract.ALIAS  # the wrapper counts no other calls
    slow_ms = functions.variable(function, contract.SLOW_MS).number() if wrapped else None
    return Callee(function.name, alias, version, functions.timeout(function), slow_ms)


def _called_by(graph: Graph, function: Resource, qualifier: str) -> Callee:
    aliases = [
        each for each in graph.referrers("Lambda::Alias", "FunctionName", function) if each["Name"].symbol == qualifier
    ]
    callee = _callee(function, qualifier, aliases[0]["FunctionVersion"].symbol if aliases else "")
    throttles = readers(graph, [Metric.of("AWS/Lambda", "Throttles", FunctionName=function.name)], function)
    return replace(
        callee, has_throttle_alarm=any(each.resource["AlarmActions"] and len(each.metrics) == 1 for each in throttles)
    )


def _door(graph: Graph, resource: Resource) -> Door:
    key = apis.key_dimension(resource)
    if resource.type.endswith(apis.BALANCER):
        more = [("TargetGroup", group.name) for group in functions.target_groups(graph, resource)]
    else:
        more = [("Stage", stage["StageName"].symbol) for stage in apis.stages(graph, resource)]
    # A route with metrics of its own is taken to carry the whole incident.
    read = [
        metric for alarm in by_dimension(graph).get(key, []) for metric in alarm.metrics if key in metric.dimensions
    ]
    routes = [
        each.dimensions
        for each in read
        if dict(each.dimensions).keys() & {"Resource", "Route"} and not why_absent(graph, each, resource)
    ]
    probers = [
        each.name
        for each in functions.probers(graph, "from_outside")
        if functions.variable(each, "PROBE_URL").symbol.startswith(f"https://{resource.name}.")
    ]
    sets = frozenset([frozenset([key]), *(frozenset([key, each]) for each in more), *routes])
    return Door(_DOOR_KINDS[key[0]], sets, prober=next(iter(probers), ""))


_DOOR_KINDS: dict[str, Literal["rest", "http", "alb"]] = {"ApiName": "rest", "ApiId": "http", "LoadBalancer": "alb"}


def _behind(graph: Graph, door: Resource) -> Callee | None:
    """The function behind a door, if there is just one."""
    found = {(each.function, each.qualifier) for each in functions.triggers(graph, door)}
    return _called_by(graph, *found.pop()) if len(found) == 1 else None


def _slo_target(graph: Graph, slo: TemplateSlo) -> Iterator[Target]:
    target = Target("slo", slo.resource.title, slo.resource, slo=slo, rpm=declared_rpm(slo.resource))
    if not slo.metrics:
        raise UnresolvedError("an SLO on a service that Application Signals discovers is not modelled")
    if slo.goal <= 1:
        raise UnresolvedError(f"its goal of {slo.goal:g} is read as a percentage")
    first = slo.metrics[0]
    dimensions = dict(first.dimensions)
    if first.namespace in ("AWS/ApiGateway", "AWS/ApplicationELB") and (key := dimensions.keys() & _DOOR_KINDS):
        resource = apis.find_door(graph, first.dimensions, slo.resource)
        door = _door(graph, resource) if resource else Door(_DOOR_KINDS[min(key)], frozenset())
        own = {each.dimensions for each in slo.metrics if not why_absent(graph, each, slo.resource)}
        yield replace(
            target,
            door=replace(door, dimension_sets=door.dimension_sets | own),
            callee=_behind(graph, resource) if resource else None,
        )
    elif first.namespace in ("AWS/Lambda", contract.NAMESPACE) and "FunctionName" in dimensions:
        function = functions.find_function(graph, dimensions["FunctionName"], slo.resource)
        qualifier = dimensions.get("Resource", "").partition(":")[2] or (
            contract.ALIAS if first.namespace == contract.NAMESPACE else ""
        )
        callee = _called_by(graph, function, qualifier) if function else Callee(dimensions["FunctionName"], qualifier)
        callee = replace(callee, operation=dimensions.get("Operation", ""))
        yield replace(target, callee=callee, door=Door("url", frozenset()) if first.name.startswith("Url") else None)
    else:
        yield replace(target, counters=slo.roles)


def _alarmed_door(graph: Graph, resource: Resource, covered: set[Dimensions]) -> Iterator[Target]:
    """An API with alarms but no SLO gets an SLO's incidents."""
    door = _door(graph, resource)
    namespace = "AWS/ApplicationELB" if door.kind == "alb" else "AWS/ApiGateway"
    errors = ("5XXError", "5xx", "HTTPCode_Target_5XX_Count", "HTTPCode_ELB_5XX_Count")
    alarms = readers(
        graph, [Metric(namespace, name, each) for name in errors for each in door.dimension_sets], resource
    )
    if not door.dimension_sets & covered and any(alarm.parents or alarm.resource["AlarmActions"] for alarm in alarms):
        yield Target(
            "slo", resource.title, resource, door=door, callee=_behind(graph, resource), rpm=declared_rpm(resource)
        )


def _queue_target(graph: Graph, resource: Resource) -> Iterator[Target]:
    queue, consumers = Queue(graph, resource), functions.triggers(graph, resource)
    target = Target("queue", resource.title.removesuffix("/Queue"), resource, queue=queue, rpm=declared_rpm(resource))
    if consumers:
        first = next((each for each in consumers if not is_development(each.resource)), None)
        if first is None:
            return
        if not first.resource["Enabled"].flag(True):
            raise UnresolvedError(f"{first.resource.title} is disabled, so nothing consumes it")
        callee = _called_by(graph, first.function, first.qualifier)
        yield replace(target, mapping=first.resource, callee=callee, rpm=target.rpm or declared_rpm(first.resource))
    elif queue.redrive:  # something outside Lambda consumes it
        yield target
