"""A drill's report as one self-contained HTML page, with a timeline for each incident."""

from importlib import resources
from typing import Any

import jinja2
import numpy as np

from safe_deploy.drill import text
from safe_deploy.drill.outcome import Outcome
from safe_deploy.drill.summary import summarize
from safe_deploy.drill.verdicts import Report

_WIDTH, _HEIGHT = 300, 40


def render(report: Report) -> str:
    """The page."""
    summary = summarize(report)
    for target, drilled in zip(summary["targets"], report.targets, strict=True):
        for incident, result in zip(target["incidents"], drilled.results, strict=True):
            incident["timeline"] = _timeline(result.outcome)
    source = (resources.files(__package__) / "page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return str(template.render(summary=summary, text=text, width=_WIDTH, height=_HEIGHT))


def _timeline(outcome: Outcome) -> dict[str, Any]:
    """The shapes for one run: the median, by when it was first dealt with."""
    events = {"rollback": outcome.rollback_minute, "page": outcome.first("page"), "ticket": outcome.first("ticket")}
    run = outcome.median_run
    marks = {name: float(minutes[run]) for name, minutes in events.items() if np.isfinite(minutes[run])}
    end = min(float(outcome.minutes[-1]), max(15, 3 * max(marks.values()))) if marks else float(outcome.minutes[-1])
    shown = int(np.searchsorted(outcome.minutes, end))
    xs = np.minimum(outcome.minutes[: shown + 1] / end, 1) * _WIDTH
    levels = {name: curve[0, :shown] for name, curve in outcome.curves.items()}
    top = max(1.0, *(float(each.max()) for each in levels.values()))
    curves = []
    for name, values in levels.items():
        steps = "".join(f"V{_HEIGHT * (1 - value / top):.1f}H{x:.1f}" for value, x in zip(values, xs[1:], strict=True))
        curves.append({"name": name, "path": f"M0,{_HEIGHT}{steps}V{_HEIGHT}"})
    return {
        "curves": curves,
        "top": f"{top:,.0f}{'%' if '%' in curves[0]['name'] else ''}",
        "end": text.span(end),
        "marks": [
            {"name": name, "x": round(min(minute / end, 1) * _WIDTH, 1), "when": text.span(minute)}
            for name, minute in reversed(marks.items())  # so that a rollback is drawn over its own ticket
        ],
    }
