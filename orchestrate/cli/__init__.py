"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import gc
import io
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
from orchestrate.system import IS_WINDOWS, why_not


class _Commands(click.Group):
    """Imports only a command's own file, where that has the command's name."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        self._load(cmd_name)
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._load("")
        return super().list_commands(ctx)

    def _load(self, wanted: str) -> None:
        files = [module.name for module in iter_modules(commands.__path__)]
        for file in sorted(files, key=wanted.__ne__):
            if wanted in self.commands:
                return
            for command in vars(import_module(f"{commands.__name__}.{file}")).values():
                if isinstance(command, click.Command):
                    self.add_command(command)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="orchestrate-bulk")
def cli() -> None:
    """Cut records into batches, send them, and account for every one.

    \b
    Example:
      orchestrate batch workers.xml --size 1000 --out batches
    """


def _refuse_undecodable(arguments: list[str]) -> None:
    """Refuse an argument that is not UTF-8, whose bytes Python keeps as lone surrogates."""
    for argument in arguments:
        if re.search("[\udc80-\udcff]", argument):
            cause = f"The argument {argument!a} is not UTF-8."
            raise FlowError(f"{cause} Retype it, or rename the file.", code="usage")


def _at_home(argument: str) -> str:
    """Windows' shells leave `~` to the program. Nothing else is expanded: `*` or `$x` may be in an XPath."""
    return os.path.expanduser(argument) if IS_WINDOWS and argument[:2] in ("~/", "~\\") else argument


def _print_any_text() -> None:
    """Pipes and files get UTF-8 everywhere. A terminal gets an escape for what it cannot show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def main() -> NoReturn:
    as_json = "--json" in sys.argv
    _print_any_text()
    gc.set_threshold(50_000)  # At the usual 700, each chunk of records is searched for cycles many times.
    try:
        _refuse_undecodable(sys.argv[1:])
        sys.exit(cli.main([*map(_at_home, sys.argv[1:])], "orchestrate", standalone_mode=False))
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
        cause = f"{why_not(error)}."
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
