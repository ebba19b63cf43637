"""A drill's summary in words."""

from collections import Counter
from typing import Any

from safe_deploy.text.terminal import columns

HEADINGS = ("Incident", "Verdict", "Rolled back", "Failed", "Budget", "Notified")

_RARE = 0.02  # a notification this unlikely is left to the JSON


def span(minutes: float) -> str:
    """A time, to the precision that a person wants."""
    return (
        f"{minutes:.0f} min"
        if minutes < 120
        else f"{minutes / 60:.0f} h"
        if minutes < 4320
        else f"{minutes / 1440:.0f} d"
    )


def heading(target: dict[str, Any]) -> str:
    """What a target is, and the traffic that it was drilled at."""
    kind = {"release": "Release", "slo": "SLO", "queue": "Queue"}[target["kind"]]
    return f"{kind} {target['name']}, at {target['rpm']:,g} a minute ({target['traffic']})"


def cells(incident: dict[str, Any]) -> tuple[str, ...]:
    """One for each of `HEADINGS`."""
    chance, minutes, spent = incident["rollback_chance"], incident["rollback_minutes"], incident["budget_spent"]
    when = "" if minutes is None else f" in {span(minutes)}" if minutes else " at the start"
    return (
        incident["name"],
        incident["verdict"].upper() if incident["verdict"] in ("blind", "blocked") else incident["verdict"],
        "-" if chance is None else _percent(chance) + when,
        f"{incident['requests_failed']:,.0f}",
        "-" if spent is None else f"{spent:.1%}",
        "; ".join(_notified(incident)) or "nobody",
    )


def remarks(incident: dict[str, Any]) -> list[str]:
    """What the cells leave unsaid."""
    found = [incident["advice"]]
    if incident.get("drain_minutes", 0) != 0:
        drain = incident["drain_minutes"]
        found.append(
            "The backlog never drains."
            if drain is None
            else f"After {span(incident['lasts_minutes'])}, the backlog takes {span(max(drain, 1))} to drain."
        )
    if incident.get("expired"):
        found.append(f"{incident['expired']:,.0f} lost to expiry.")
    return [each for each in found if each]


def is_only_development(summary: dict[str, Any]) -> bool:
    """Whether it found a development stage, and nothing else."""
    return bool(summary["development"]) and summary["passed"] and not summary["targets"]


def development(summary: dict[str, Any]) -> list[str]:
    """A sentence for each stack that holds a development stage."""
    names: dict[str, list[str]] = {}
    for each in summary["development"]:
        names.setdefault(each["stack"], []).append(each["name"])
    return [
        f"Development stage in {stack}, with nothing to prove: {', '.join(found)}." for stack, found in names.items()
    ]


def conclusion(summary: dict[str, Any]) -> str:
    """The count of each verdict."""
    if is_only_development(summary):
        return "This is a development stage. It has no canary, alarm or SLO on purpose, so nothing was drilled."
    verdicts = Counter(incident["verdict"] for target in summary["targets"] for incident in target["incidents"])
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()) or "none"
    ending = (
        "No protection is blind."
        if summary["passed"]
        else "FAILED: a protection is blind, blocks every release, or could not be checked."
    )
    if summary["development"]:
        ending += " The development stage was not drilled."
    return f"{verdicts.total()} incidents, with {summary['runs']} runs each: {counts}. {ending}"


def render(summary: dict[str, Any]) -> list[str]:
    """The report's lines."""
    lines = []
    for target in summary["targets"]:
        table = [f"  {line}" for line in columns([HEADINGS, *map(cells, target["incidents"])])]
        lines += [heading(target), table[0]]
        for row, incident in zip(table[1:], target["incidents"], strict=True):
            lines += [row, *(f"    {remark}" for remark in remarks(incident))]
        lines += [*(f"  Note: {note}" for note in target["notes"]), ""]
    for title, key in (("BLIND", "blind"), ("Not modelled", "not_modelled")):
        lines += [f"{title}: {each['name']}: {each['reason']}." for each in summary[key]]
    return [*lines, *development(summary), conclusion(summary)]


def _notified(incident: dict[str, Any]) -> list[str]:
    """The likeliest early word to each topic."""
    by_topic: dict[str, dict[str, Any]] = {}
    for each in sorted(incident["notified"], key=lambda each: (-round(each["chance"], 1), each["minutes"])):
        if each["chance"] >= _RARE:
            by_topic.setdefault(each["topic"], each)
    return [
        f"{each['severity']} in {span(each['minutes'])}"
        + ("" if each["chance"] > 0.99 else f" ({_percent(each['chance'])})")
        + f" {'NOT DELIVERED by' if each['undelivered'] else 'to'} {'/'.join(each['topic'].split('/')[-2:])}"
        + f", by {'/'.join(each['alarm'].split('/')[-2:])}"
        for each in by_topic.values()
    ]


def _percent(chance: float) -> str:
    return f"{chance:.0%}" if chance in (0, 1) or 0.01 <= chance <= 0.99 else f"{chance:.1%}"
