"""`safe-deploy dlq`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safe_deploy import options
from safe_deploy.cli.console import FINE, FOUND_SOMETHING
from safe_deploy.cli.deployed import add_command, columns, confirmed, report

if TYPE_CHECKING:
    from safe_deploy.ops.dead_letters import DeadLetterQueue
    from safe_deploy.ops.session import Session
    from safe_deploy.template.graph import Graph


def add_to(commands: Any) -> None:
    """Add the subcommand."""
    about = "look at dead letters and failed events, and replay them"
    actions = commands.add_parser("dlq", help=about, description=f"{about.capitalize()}.").add_subparsers(
        required=True, metavar="ACTION"
    )
    add_command(actions, "list", "count the messages in each dead-letter and failure queue", _list)
    peek = add_command(actions, "peek", "group a queue's messages by error, and delete nothing", _peek)
    export = add_command(actions, "export", "write a queue's messages to JSON Lines, and delete nothing", _export)
    replay = add_command(
        actions, "replay", "send a queue's messages back to where they came from", _replay, changes=True
    )
    for parser in (peek, export, replay):
        parser.add_argument("queue", nargs="?", help="part of its name, or of its source's (default: the only one)")
    peek.add_argument("--limit", type=int, default=200, help="the most messages to read (default: 200)")
    export.add_argument("--output", type=Path, required=True, metavar="FILE", help="a new file")
    which = replay.add_mutually_exclusive_group()
    which.add_argument("--match", metavar="TEXT", help="only messages with this in their body or error")
    which.add_argument(
        "--from", dest="export", type=Path, metavar="FILE", help="only the messages in an export, as edited there"
    )
    replay.add_argument("--rate", type=int, default=20, help="messages a second, up to 500 (default: 20)")


def _chosen(arguments: argparse.Namespace, graph: "Graph") -> "DeadLetterQueue":
    from safe_deploy.ops.dead_letters import dead_letter_queues
    from safe_deploy.ops.stacks import choose

    return choose("dead-letter queue", arguments.queue, dead_letter_queues(graph), lambda each: each.names)


def _bar(total: int) -> Any:
    from tqdm import tqdm

    return tqdm(total=total, unit=" messages", disable=None, leave=False)


def _list(arguments: argparse.Namespace, session: "Session", graph: "Graph") -> int:
    from safe_deploy.ops.dead_letters import dead_letter_queues, depth

    found = [
        {
            "name": each.resource.title,
            "url": each.url,
            "messages": sum(depth(session, each.url)),
            "replays_to": each.destination,
        }
        for each in dead_letter_queues(graph)
    ]
    rows = [
        ("Queue", "Messages", "Replays to"),
        *((each["name"], each["messages"], each["replays_to"]) for each in found),
    ]
    report(arguments, {"queues": found}, columns(rows) if found else ["The stack has no dead-letter queue."])
    return FOUND_SOMETHING if any(each["messages"] for each in found) else FINE


def _peek(arguments: argparse.Namespace, session: "Session", graph: "Graph") -> int:
    from safe_deploy.ops.dead_letters import depth, peek

    queue = _chosen(arguments, graph)
    total = sum(depth(session, queue.url))
    groups = peek(session, queue.url, options.whole("--limit", arguments.limit, 1, 10_000))
    lines = [
        line
        for each in groups
        for line in (f"{each['count']:6}  {each['error']}", f"        such as: {each['example']['body'][:200]}")
    ]
    read = sum(each["count"] for each in groups)
    report(
        arguments,
        {"messages": total, "read": read, "groups": groups},
        [*lines, f"Read {read:,} of about {total:,}. Nothing was deleted."],
    )
    return FOUND_SOMETHING if groups else FINE


def _export(arguments: argparse.Namespace, session: "Session", graph: "Graph") -> int:
    from safe_deploy.ops.dead_letters import depth
    from safe_deploy.ops.exports import export

    queue = _chosen(arguments, graph)
    total = sum(depth(session, queue.url))
    with _bar(total) as bar:
        written = export(session, queue.url, arguments.output, total, bar.update)
    lines = [f"Wrote {written:,} of about {total:,} messages to {arguments.output}. Nothing was deleted."]
    if written < total:
        lines.append("Another reader holds the rest, or on a FIFO queue they wait behind these: replay these first.")
    report(arguments, {"messages": total, "written": written}, lines)
    return FOUND_SOMETHING if written < total else FINE


def _replay(arguments: argparse.Namespace, session: "Session", graph: "Graph") -> int:
    from safe_deploy.ops.dead_letters import depth, error_of, scratch_database
    from safe_deploy.ops.exports import Edits
    from safe_deploy.ops.replay import Replay

    queue, rate, text = _chosen(arguments, graph), options.whole("--rate", arguments.rate, 1, 500), arguments.match
    total, held = depth(session, queue.url)
    with scratch_database() as database:
        edits = Edits(arguments.export, database) if arguments.export else None
        which = (
            f"the {edits.count:,} in {arguments.export}" if edits else "all" if text is None else f"those with {text!r}"
        )
        plan = (
            f"{queue.resource.title} holds about {total:,} messages. "
            f"Send {which} to {queue.destination}, {rate} a second, and delete each once it is sent."
        )
        is_fifo, is_partial = queue.url.endswith(".fifo"), bool(edits) or text is not None
        order = ["They will overtake those of their message group that stay."] * (is_fifo and is_partial)
        if not confirmed(arguments, plan, *order):
            return FINE
        with _bar(edits.count if edits else total) as bar:
            replay = Replay(session, queue, rate, bar.update)
            if edits is None and text is None:
                sent = replay.everything()
            else:
                select = (
                    edits.apply
                    if edits
                    else lambda record: record if text in record["body"] or text in error_of(record) else None
                )
                sent = replay.selected(select, hold_seconds=total / min(rate, 25))
    lines = [f"Sent {sent:,}."]
    unread = max(total - replay.read, 0) if is_partial else 0
    if unread:
        why = "SQS hides a group's later messages behind those that stay" if is_fifo else "another reader took them"
        lines.append(f"About {unread:,} could not be looked at: {why}.")
    if edits and sent < edits.count:
        lines.append(
            f"{edits.count - sent:,} of the file's were not found in the queue: already replayed, expired or held."
        )
    if held:
        lines.append(
            f"{held:,} were held by another reader, or by a run that was killed. Run this again once they are back."
        )
    report(arguments, {"sent": sent, "held": held, "unread": unread}, lines)
    return FOUND_SOMETHING if held or unread else FINE
