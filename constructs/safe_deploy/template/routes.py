"""The routes of an API or load balancer, and the share of its traffic that each carries."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from safe_deploy.template import apis, functions
from safe_deploy.template.alarms import by_dimension
from safe_deploy.template.graph import Graph, index, once_per_graph
from safe_deploy.template.identity import split_function
from safe_deploy.template.slos import declared_rpm, slos
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import UnresolvedError, Value

Dimensions = frozenset[tuple[str, str]]

_ROUTE_DIMENSIONS = {"Resource", "Route", "TargetGroup"}


@dataclass(frozen=True)
class Route:
    """One way through a door. `key` is such as "GET /orders"; a balancer's route has target `groups` instead."""

    resource: Resource
    key: str = ""
    function: Resource | None = None
    qualifier: str = ""
    groups: tuple[Resource, ...] = ()

    def is_counted_in(self, dimensions: Dimensions) -> bool:
        """Whether its requests are in the door's metrics that have these dimensions."""
        named = dict(dimensions)
        if "TargetGroup" in named:
            return any(group.name == named["TargetGroup"] for group in self.groups)
        if "Route" in named:
            return named["Route"] == self.key
        if "Resource" in named:
            method, _, path = self.key.rpartition(" ")
            return named["Resource"] == path and method in ("", "ANY", named.get("Method"))
        return True


@dataclass(frozen=True)
class Split:
    """How a door's traffic divides. The weights are requests a minute if `is_declared`, and otherwise all 1."""

    weights: dict[Route, float]
    is_declared: bool
    guessed: list[Route]
    """The routes that declare no traffic of their own."""

    def weight(self, routes: list[Route]) -> float:
        """The sum for these routes."""
        return sum(self.weights[each] for each in routes)


def names_a_route(dimensions: Dimensions) -> bool:
    """Whether a door's metric counts only some of its routes."""
    return bool(dict(dimensions).keys() & _ROUTE_DIMENSIONS)


def dimension_sets(graph: Graph, door: Resource) -> list[Dimensions]:
    """The door's own sets, and those by route that an alarm or SLO reads."""
    key = apis.key_dimension(door)
    if door.type.endswith(apis.BALANCER):
        more = [("TargetGroup", group.name) for group in functions.target_groups(graph, door)]
    else:
        more = [("Stage", stage["StageName"].symbol) for stage in apis.stages(graph, door)]
    metrics = [metric for alarm in by_dimension(graph).get(key, []) for metric in alarm.metrics]
    metrics += [metric for slo in _slos_on(graph).get(key, []) for metric in slos(graph)[slo].metrics]
    read = [each.dimensions for each in metrics if key in each.dimensions]
    by_route = [each for each in read if dict(each).keys() & {"Resource", "Route"}]
    return list(dict.fromkeys([frozenset([key]), *(frozenset([key, each]) for each in more), *by_route]))


def split(graph: Graph, door: Resource) -> Split:
    """Routes that declare nothing share what is left of the door's traffic, or are as busy as the others' mean."""
    found = routes(graph, door)
    declared = {route: rpm for route in found if (rpm := _route_rpm(graph, door, route, found))}
    guessed = [each for each in found if each not in declared]
    left = (_door_rpm(graph, door) or 0) - sum(declared.values())
    if left > 0 and guessed:
        each_gets = left / len(guessed)
    else:
        each_gets = sum(declared.values()) / len(declared) if declared else 1
    return Split({route: declared.get(route, each_gets) for route in found}, bool(declared) or left > 0, guessed)


def routes(graph: Graph, door: Resource) -> list[Route]:
    """Its routes in the templates, less the answers to CORS preflights."""
    if door.type.endswith(apis.BALANCER):
        return list(_balancer_routes(graph, door))
    found = [*(_methods if door.type.endswith(apis.REST) else _http_routes)(graph, door)]
    with suppress(UnresolvedError):  # a definition that is included from elsewhere shows no routes
        found += _operations(graph, door)
    return [each for each in dict.fromkeys(found) if each.function or not each.key.startswith("OPTIONS ")]


def _route(graph: Graph, resource: Resource, key: str, uri: Value, groups: tuple[Resource, ...] = ()) -> Route:
    function = functions.find_function(graph, uri.symbol, resource) if uri else None
    return Route(resource, key, function, split_function(uri.symbol)[1] if function else "", groups)


def _methods(graph: Graph, api: Resource) -> Iterator[Route]:
    for method in graph.referrers("ApiGateway::Method", "RestApiId", api):
        parts: list[Resource] = []
        parent = method["ResourceId"].symbol
        while (part := graph.find("ApiGateway::Resource", parent, method)) and part not in parts:
            parts.append(part)
            parent = part["ParentId"].symbol
        path = "/" + "/".join(each["PathPart"].symbol for each in reversed(parts))
        yield _route(graph, method, f"{method['HttpMethod'].symbol.upper()} {path}", method["Integration"]["Uri"])


def _http_routes(graph: Graph, api: Resource) -> Iterator[Route]:
    for route in graph.referrers("ApiGatewayV2::Route", "ApiId", api):
        target = route["Target"].symbol.removeprefix("integrations/")
        integration = graph.find("ApiGatewayV2::Integration", target, route)
        uri = integration["IntegrationUri"] if integration else Value(None)
        yield _route(graph, route, route["RouteKey"].symbol, uri)
    if api["Target"]:
        yield _route(graph, api, api["RouteKey"].symbol or "$default", api["Target"])


def _operations(graph: Graph, api: Resource) -> Iterator[Route]:
    for path, operations in api["Body"]["paths"].pairs():
        for verb, operation in operations.pairs():
            if isinstance(operation.raw, dict) and (integration := operation["x-amazon-apigateway-integration"]):
                method = "ANY" if verb == "x-amazon-apigateway-any-method" else verb.upper()
                key = "$default" if path.lstrip("/") == "$default" else f"{method} {path}"
                yield _route(graph, api, key, integration["uri"])


def _balancer_routes(graph: Graph, balancer: Resource) -> Iterator[Route]:
    """A container service's two target groups take turns, so they are one route."""
    left = functions.target_groups(graph, balancer)
    for service in graph.of_type("ECS::Service"):
        with suppress(UnresolvedError):
            for each in service["LoadBalancers"]:
                arns = (each["TargetGroupArn"].symbol, each["AdvancedConfiguration"]["AlternateTargetGroupArn"].symbol)
                if groups := tuple(group for group in left if group.arn() in arns):
                    left = [group for group in left if group not in groups]
                    yield Route(service, groups=groups)
    for group in left:
        yield _route(graph, group, "", next((each["Id"] for each in group["Targets"]), Value(None)), (group,))


def _route_rpm(graph: Graph, door: Resource, route: Route, every: list[Route]) -> float | None:
    """What the route, an SLO on it, or its function declares. A function's traffic is spread over its routes."""
    if route.resource is not door and (own := declared_rpm(route.resource)):
        return own
    for slo, sets in _objectives(graph, door):
        counted = [each for each in every if any(map(each.is_counted_in, sets))]
        if all(map(names_a_route, sets)) and route in counted and (rpm := declared_rpm(slo)):
            return rpm / len(counted)
    if route.function is None:
        return None
    holders = [route.function]
    for alias in graph.referrers("Lambda::Alias", "FunctionName", route.function):
        with suppress(UnresolvedError):
            holders += [functions.releases(graph)[alias].group] if alias in functions.releases(graph) else []
    rpm = next(filter(None, map(declared_rpm, holders)), None)
    return rpm and rpm / sum(each.function is route.function for each in every)


def _door_rpm(graph: Graph, door: Resource) -> float | None:
    whole = [slo for slo, sets in _objectives(graph, door) if not all(map(names_a_route, sets))]
    return next(filter(None, map(declared_rpm, [door, *whole])), None)


def _objectives(graph: Graph, door: Resource) -> Iterator[tuple[Resource, list[Dimensions]]]:
    key = apis.key_dimension(door)
    for slo in _slos_on(graph).get(key, []):
        if apis.find_door(graph, frozenset([key]), slo) is door:
            yield slo, [each.dimensions for each in slos(graph)[slo].metrics if key in each.dimensions]


@once_per_graph
def _slos_on(graph: Graph) -> dict[tuple[str, str], list[Resource]]:
    return index(slos(graph), lambda slo: [each for metric in slos(graph)[slo].metrics for each in metric.dimensions])
