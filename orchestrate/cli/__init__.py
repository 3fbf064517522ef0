"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import gc
import os
import re
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import NoReturn

import click

from orchestrate.cli import commands
from orchestrate.cli.summary import refuse
from orchestrate.errors import FlowError, OrchestrateError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="orchestrate-bulk")
def cli() -> None:
    """Cut records into batches, send them, and account for every one.

    \b
    Example:
      orchestrate batch workers.xml --size 1000 --out batches
    """


for module in iter_modules(commands.__path__):
    for command in vars(import_module(f"{commands.__name__}.{module.name}")).values():
        if isinstance(command, click.Command):
            cli.add_command(command)


def _refuse_undecodable(arguments: list[str]) -> None:
    """Refuse an argument that is not UTF-8, whose bytes Python keeps as lone surrogates."""
    for argument in arguments:
        if re.search("[\udc80-\udcff]", argument):
            cause = f"The argument {argument!a} is not UTF-8."
            raise FlowError(f"{cause} Retype it, or rename the file.", code="usage")


def main() -> NoReturn:
    as_json = "--json" in sys.argv
    try:
        _refuse_undecodable(sys.argv[1:])
        sys.exit(cli.main(prog_name="orchestrate", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        where = getattr(error, "ctx", None)
        hint = f" See `{where.command_path} --help`." if where else ""
        refuse(FlowError(error.format_message() + hint, code="usage"), as_json)
    except click.Abort:
        refuse(OrchestrateError("Stopped.", code="interrupted"), as_json, "failed")
    except OrchestrateError as error:
        refuse(error, as_json)
    except OSError as error:
        cause = f"{error.strerror or error}."
        refuse(OrchestrateError(cause, error.filename, code="file"), as_json, "failed")
    except Exception as error:
        if os.environ.get("ORCHESTRATE_DEBUG"):
            raise
        cause = (
            f"Orchestrate failed unexpectedly: {error!a:.300}. `orchestrate show last` tells what was sent. "
            "Please report this; ORCHESTRATE_DEBUG=1 shows where it happened."
        )
        refuse(OrchestrateError(cause, code="internal"), as_json, "failed")
    finally:
        gc.freeze()  # Python would search all that is left for cycles, just before the process ends.
