"""orchestrate test"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from textwrap import indent

import click

from orchestrate.cli import common
from orchestrate.cli.output import coloured, printable
from orchestrate.errors import counted


@click.command("test", short_help="Run the tests of flows.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--junit", type=Path, metavar="FILE", help="Also write the results as JUnit XML.")
@common.as_json
def test(paths: tuple[str, ...], junit: Path | None, as_json: bool) -> None:
    """Run test files, or every *.test.yaml under folders (by default, this one). No real server is called.

    \b
    Example:
      orchestrate test flows --junit results.xml
    """
    from orchestrate.testing import run_tests
    from orchestrate.testing.junit import junit_xml

    results = []
    for result in run_tests([*map(Path, common.matching(paths))] or [Path()]):
        results.append(result)
        verdict = coloured("failed") if result.failures else "passed"
        details = "".join(f"\n{indent(failure, '    ')}" for failure in result.failures)
        click.echo(f"{verdict}  {printable(f'{result.file}: {result.name}{details}')}", err=as_json)
    failed = sum(bool(result.failures) for result in results)
    click.echo(f"{counted(len(results), 'test')}, {failed:,} failed.", err=as_json)
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(junit_xml(results))
    if as_json:
        status, tests = "failed" if failed else "succeeded", [result._asdict() for result in results]
        click.echo(json.dumps({"status": status, "errors": [], "tests": tests}))
    sys.exit(1 if failed else 0)
