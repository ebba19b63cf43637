"""`safe-deploy review`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safe_deploy.cli.console import FINE, FOUND_SOMETHING, add_parameter_option, add_stack_option, say
from safe_deploy.model import options

if TYPE_CHECKING:
    from safe_deploy.review.findings import Finding
    from safe_deploy.review.settings import Settings


def add_to(commands: Any) -> None:
    """Add the subcommand."""
    about = "find silent safety faults in templates, and unsafe calls in handlers"
    parser = commands.add_parser(
        "review", help=about, description=f"{about.capitalize()}. Exits with 1 on any error that is new."
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a cloud assembly, or a CloudFormation or SAM template (default: cdk.out, unless --source is given)",
    )
    parser.add_argument(
        "--source", type=Path, action="append", default=[], metavar="DIR", help="Python handlers to review"
    )
    parser.add_argument(
        "--skip-non-templates", action="store_true", help="pass over a file that is not a template, even if all are"
    )
    parser.add_argument("--rpm", type=float, help="the usual requests a minute (default: what the template declares)")
    add_parameter_option(parser)
    add_stack_option(parser)

    choice = parser.add_argument_group(
        "what counts", "These can be set in pyproject.toml, in [tool.safe-deploy.review]."
    )
    choice.add_argument("--select", action="append", default=[], metavar="RULES", help="only these rules, with commas")
    choice.add_argument("--ignore", action="append", default=[], metavar="RULES", help="not these rules, with commas")
    choice.add_argument("--baseline", type=Path, metavar="FILE", help="report only what is not in this file")
    choice.add_argument("--fail-on", choices=("error", "warning"), help="the least that exits with 1 (default: error)")

    output = parser.add_argument_group("output")
    output.add_argument("--format", choices=("text", "json", "sarif"), default="text")
    output.add_argument("--notes", action="store_true", help="also show notes, advice and what is unchecked")
    output.add_argument("--ungrouped", action="store_true", help="show each resource's finding by itself")
    output.add_argument("--write-baseline", type=Path, metavar="FILE", help="record today's findings for --baseline")
    output.add_argument("--explain", metavar="RULE", help="give a rule's reason and an example of its fix")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    from safe_deploy.review import baseline, formats, text
    from safe_deploy.review.findings import fails
    from safe_deploy.review.settings import read_settings, rule_named

    if arguments.explain is not None:
        say(*text.explanation(rule_named("--explain", arguments.explain)))
        return FINE
    settings = read_settings(Path.cwd()).overridden(
        select=arguments.select, ignore=arguments.ignore, baseline=arguments.baseline, fail_on=arguments.fail_on
    )
    findings = [each for each in _findings(arguments, settings) if settings.reports(each.rule)]
    if file := arguments.write_baseline:
        count = baseline.write(file, findings)
        say(f"Wrote {count} finding{'' if count == 1 else 's'} to {file}. Commit it, and pass --baseline {file}.")
        return FINE
    if settings.baseline:
        findings = baseline.marked(settings.baseline, findings)
    if arguments.format == "text":
        say(*text.as_text(findings, notes=arguments.notes, ungrouped=arguments.ungrouped))
    elif arguments.format == "json":
        print(json.dumps(formats.as_json(findings), indent=2))
    else:
        print(json.dumps(formats.as_sarif(findings, notes=arguments.notes), indent=2))
    return FOUND_SOMETHING if fails(findings, on_warning=settings.fail_on == "warning") else FINE


def _findings(arguments: argparse.Namespace, settings: "Settings") -> list["Finding"]:
    from safe_deploy.review.source import review_source
    from safe_deploy.review.templates import review_templates
    from safe_deploy.template.load import load_each
    from safe_deploy.template.selection import selected

    rpm = None if arguments.rpm is None else options.number("rpm", arguments.rpm, 0.0001, 100_000_000)
    graphs = load_each(_paths(arguments), dict(arguments.parameter))
    chosen = set(selected(graphs, arguments.stack)) if graphs else set()
    findings = []
    for graph in graphs:
        stacks = [stack for stack in graph.stacks if stack in chosen]
        findings += review_templates(graph, rpm, stacks=stacks, asked_for=settings.select)
    return findings + [each for folder in arguments.source for each in review_source(folder)]


def _paths(arguments: argparse.Namespace) -> list[str]:
    """Among several files, those that are not templates are passed over. If none is one, the first is refused."""
    from safe_deploy.template.files import is_other_document

    paths: list[str] = list(dict.fromkeys(arguments.paths))
    if not paths:
        return [] if arguments.source or arguments.skip_non_templates else ["cdk.out"]
    if len(paths) == 1 and not arguments.skip_non_templates:
        return paths
    templates = [each for each in paths if not is_other_document(Path(each))]
    return templates if templates or arguments.skip_non_templates else paths
