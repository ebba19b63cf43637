"""A service's dashboard: what is firing, the budgets, new against old version, and the queues."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jsii
from aws_cdk import aws_cloudwatch as cloudwatch, aws_sqs as sqs

from safe_deploy.infra.adapters import REGION, node_of
from safe_deploy.infra.names import title
from safe_deploy.infra.oncall.slo import Slo
from safe_deploy.infra.release.canary import CanaryRelease
from safe_deploy.model import options
from safe_deploy.model.metric_math import Queries, Series, literal
from safe_deploy.model.objective import TIERS
from safe_deploy.model.sources import Alias, queue_metric

_WIDTH = 24

Panel = tuple[str, dict[str, Any]]
"""A widget's type and properties."""


class Row(NamedTuple):
    """Panels side by side."""

    panels: Sequence[Panel]
    height: int = 6


@jsii.implements(cloudwatch.IWidget)
class Rows:
    """One widget that writes all rows as plain JSON. CDK's graph classes would cost a call to Node for every metric."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._top: float = 0

    @property
    def width(self) -> float:
        return _WIDTH

    @property
    def height(self) -> float:
        return sum(row.height for row in self.rows)

    @property
    def warnings(self) -> list[str] | None:
        return None

    @property
    def warnings_v2(self) -> Mapping[str, str] | None:
        return None

    def position(self, x: float, y: float) -> None:
        self._top = y

    def to_json(self) -> list[Any]:
        widgets, top = [], self._top
        for panels, height in self.rows:
            width = _WIDTH // len(panels)
            for column, (kind, properties) in enumerate(panels):
                widgets.append(
                    {
                        "type": kind,
                        "x": column * width,
                        "y": top,
                        "width": width,
                        "height": height,
                        "properties": properties,
                    }
                )
            top += height
        return widgets


def header(name: str, owner: str, runbook: str) -> Row:
    """Whose service this is."""
    link = runbook if options.is_token(runbook) else re.sub(r"[()<>\\]", lambda found: f"%{ord(found[0]):02X}", runbook)
    return Row([("text", {"markdown": f"# {_plain(name)}\nOwner: {_plain(owner)} | [Runbook]({link})"})], height=2)


def _plain(text: str) -> str:
    """Escape Markdown."""
    return text if options.is_token(text) else re.sub(r"[\\`*_{}\[\]()#+!<>|~&]", r"\\\g<0>", text)


def alarm_row(name: str, alarms: Sequence[cloudwatch.CfnAlarm | cloudwatch.CfnCompositeAlarm]) -> Row:
    """The state of the alarms that reach a person."""
    return Row([("alarm", {"title": name, "alarms": [alarm.attr_arn for alarm in alarms]})], height=3)


def slo_row(slo: Slo) -> Row:
    """The budget left, how fast it burns, and the counts behind both."""
    name, objective, counts = title(slo), slo.objective, slo.sli.counts
    budget = literal(objective.budget)
    left = _graph(
        f"{name}: budget left over {objective.period_days} days (%)",
        {**counts, "left": f"100 * (1 - bad / total / {budget})"},
        {"left": "Budget left"},
        view="singleValue",
        start=f"-P{objective.period_days}D",
        end="P0D",
        setPeriodToTimeRange=True,
    )
    lines = [
        {
            "label": f"{tier.severity} if kept up for {tier.long_minutes // 60} h",
            "value": round(objective.error_ratio(tier) / objective.budget, 2),
        }
        for tier in TIERS
    ]
    burn = _graph(
        f"{name}: burn rate",
        {**counts, "burn": f"bad / total / {budget}"},
        {"burn": "Burn rate"},
        period=300,
        annotations={"horizontal": lines},
    )
    return Row([left, burn, _graph(f"{name}: requests", counts, {"total": "All", "bad": "Bad"})])


def release_row(release: CanaryRelease) -> Row:
    """The newest version beside the rest of the alias's traffic."""
    name, function_name = title(release), release.function.function_name
    new, alias = Alias(function_name, release.version.version), Alias(function_name)
    calls: Queries = {"nc": new.lambda_metric("Invocations"), "na": alias.lambda_metric("Invocations")}
    panels = [_graph(f"{name}: calls", {**calls, "new": "nc", "old": "na - nc"}, _VERSIONS)]

    def compare(what: str, metric: Any, part: str, whole: str, scale: int = 100) -> None:
        counts = {
            "fc": metric(new, part),
            "nc": metric(new, whole),
            "fa": metric(alias, part),
            "na": metric(alias, whole),
        }
        panels.append(
            _graph(
                f"{name}: {what}",
                {**counts, "new": f"{scale} * fc / nc", "old": f"{scale} * (fa - fc) / (na - nc)"},
                _VERSIONS,
            )
        )

    compare("crashes and timeouts (%)", Alias.lambda_metric, "Errors", "Invocations")
    if release.wrapped:
        compare("failed requests (%)", Alias.wrapper_metric, "Failures", "Requests")
    compare("mean duration (ms)", Alias.lambda_metric, "Duration", "Invocations", scale=1)
    return Row(panels)


_VERSIONS = {"new": "New version", "old": "Old version"}


def queue_row(name: str, failed: sqs.IQueue, waiting: Sequence[sqs.IQueue] = ()) -> Row:
    """What waits and for how long, and what has failed."""

    def panel(queues: Sequence[sqs.IQueue], metric: str, what: str) -> Panel:
        by_id = {f"queue{position}": queue for position, queue in enumerate(queues)}
        levels = {id: queue_metric(queue.queue_name, metric, "Maximum") for id, queue in by_id.items()}
        return _graph(f"{name}: {what}", levels, {id: node_of(queue).id for id, queue in by_id.items()})

    depth = "ApproximateNumberOfMessagesVisible"
    panels = (
        [
            panel(waiting, depth, "messages waiting"),
            panel(waiting, "ApproximateAgeOfOldestMessage", "oldest message (s)"),
        ]
        if waiting
        else []
    )
    return Row([*panels, panel([failed], depth, "dead letters")])


def _graph(name: str, queries: Queries, shown: dict[str, str], **more: Any) -> Panel:
    """A graph of the queries in `shown`, which maps their ids to labels."""
    metrics = [_entry(id, query, shown.get(id)) for id, query in queries.items()]
    return "metric", {
        "title": name,
        "region": REGION,
        "view": "timeSeries",
        "period": 60,
        "metrics": metrics,
        **more,
    }


def _entry(id: str, query: Series | str, label: str | None) -> list[Any]:
    look: dict[str, Any] = {"id": id, "label": label} if label else {"id": id, "visible": False}
    if isinstance(query, str):
        return [{"expression": query, **look}]
    dimensions = [part for pair in sorted(query.dimensions.items()) for part in pair]
    return [query.namespace, query.name, *dimensions, {"stat": query.stat, **look}]
