"""The `safe-deploy` command. Each subcommand imports what it needs only when it runs, so that --help is quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from safe_deploy.cli import changes, dlq, drill, review, status
from safe_deploy.cli.console import COULD_NOT_RUN, say
from safe_deploy.options import OptionError
from safe_deploy.template.values import TemplateError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. It returns 0 if all is fine, 1 if it found something, and 2 if it could not run."""
    parser = argparse.ArgumentParser(prog="safe-deploy", description="Prove that a stack rolls back and pages.")
    parser.add_argument("--version", action="version", version=version("cdk-safe-deploy"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (review, drill, status, changes, dlq):
        module.add_to(commands)
    parsed = parser.parse_args(arguments)
    try:
        return int(parsed.run(parsed))
    except (TemplateError, OptionError) as error:
        say(f"safe-deploy: {error}", file=sys.stderr)
    except RecursionError:
        say("safe-deploy: the input refers to itself too deeply to be followed.", file=sys.stderr)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
    except KeyboardInterrupt:
        return 130
    return COULD_NOT_RUN
