"""What the subcommands share: exit codes, safe output, and the arguments that name a template."""

import argparse
import sys
from typing import TextIO

from safe_deploy.text.terminal import printable

FINE, FOUND_SOMETHING, COULD_NOT_RUN = range(3)


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines that may quote a user's text, which must not drive the terminal."""
    stream = file or sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def add_template_options(parser: argparse.ArgumentParser, *, stack_filter: bool = True) -> None:
    """Add the path, --parameter, --stack and --format of a subcommand that reads one template or assembly."""
    parser.add_argument("path", nargs="?", default="cdk.out", help="a cloud assembly or a template (default: cdk.out)")
    add_parameter_option(parser)
    if stack_filter:
        add_stack_option(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def add_parameter_option(parser: argparse.ArgumentParser) -> None:
    """Add --parameter, which gives a list of (name, value)."""
    parser.add_argument(
        "--parameter",
        action="append",
        default=[],
        type=_pair,
        metavar="NAME=VALUE",
        help="a template parameter, in place of its default",
    )


def add_stack_option(parser: argparse.ArgumentParser) -> None:
    """Add --stack, which gives a list of patterns."""
    parser.add_argument(
        "--stack",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only this stack, or the stacks of this stage; globs work (default: all)",
    )


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=VALUE")
    return name, value
