"""The resources of a development stage, which has no canary, alarm or SLO on purpose."""

from safe_deploy.template.functions import AliasRelease, releases
from safe_deploy.template.graph import Graph, once_per_graph
from safe_deploy.template.slos import slos
from safe_deploy.template.stack import Resource


def is_development(resource: Resource) -> bool:
    """Whether it has `Metadata: {SafeDeploy: {Production: false}}`."""
    match resource.definition.get("Metadata"):
        case {"SafeDeploy": {"Production": False | "false"}}:
            return True
    return False


@once_per_graph
def development_resources(graph: Graph) -> list[Resource]:
    """Every resource that is marked so."""
    return [each for stack in graph.stacks for each in stack.resources.values() if is_development(each)]


def development_aliases(graph: Graph) -> list[AliasRelease]:
    """Its aliases. Each has a function, but no deployment group."""
    marked = filter(is_development, graph.of_type("Lambda::Alias"))
    return [AliasRelease(graph, alias) for alias in marked if alias not in releases(graph)]


def is_only_development(graph: Graph) -> bool:
    """Whether there is a development stage, and no release or SLO of a production one beside it."""
    others = [each for each in graph.of_type("ECS::Service", "AppConfig::Deployment") if not is_development(each)]
    return bool(development_resources(graph)) and not (releases(graph) or slos(graph) or others)
