"""`safe-deploy review`."""

import argparse
import json
from pathlib import Path
from typing import Any

from safe_deploy.cli.console import FINE, FOUND_SOMETHING, add_parameter_option, say
from safe_deploy.model import options


def add_to(commands: Any) -> None:
    """Add the subcommand."""
    about = "find silent safety faults in templates, and unsafe calls in handlers"
    parser = commands.add_parser("review", help=about, description=f"{about.capitalize()}. Exits with 1 on any error.")
    parser.add_argument(
        "path",
        nargs="?",
        help="a cloud assembly, or a CloudFormation or SAM template (default: cdk.out, unless --source is given)",
    )
    parser.add_argument(
        "--source", type=Path, action="append", default=[], metavar="DIR", help="Python handlers to review"
    )
    parser.add_argument("--rpm", type=float, help="the usual requests a minute (default: what the template declares)")
    add_parameter_option(parser)
    parser.add_argument("--format", choices=("text", "json", "sarif"), default="text")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    from safe_deploy.review import formats
    from safe_deploy.review.findings import fails
    from safe_deploy.review.source import review_source
    from safe_deploy.review.templates import review_templates
    from safe_deploy.template.load import load

    rpm = None if arguments.rpm is None else options.number("rpm", arguments.rpm, 0.0001, 100_000_000)
    findings = []
    if arguments.path or not arguments.source:
        findings += review_templates(load(arguments.path or "cdk.out", dict(arguments.parameter)), rpm)
    for folder in arguments.source:
        findings += review_source(folder)
    if arguments.format == "text":
        say(*formats.as_text(findings))
    else:
        print(json.dumps({"json": formats.as_json, "sarif": formats.as_sarif}[arguments.format](findings), indent=2))
    return FOUND_SOMETHING if fails(findings) else FINE
