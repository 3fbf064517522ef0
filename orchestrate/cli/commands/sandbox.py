"""orchestrate sandbox"""

import time
from contextlib import suppress
from typing import Any

import click

from orchestrate.system import setting

SECONDS: dict[str, Any] = {"type": click.FloatRange(min=0), "metavar": "SECONDS"}
WHOLE_SECONDS: dict[str, Any] = {"type": click.IntRange(min=0), "metavar": "SECONDS"}
EVERY: dict[str, Any] = {"type": click.IntRange(min=1), "metavar": "N"}
SHARE: dict[str, Any] = {"type": click.FloatRange(0, 1), "metavar": "SHARE"}

WELCOME = """\
Sandbox listening at {sandbox.url}

Point a flow at it from another terminal:
  {settings}

WSDL      {sandbox.url}/{sandbox.services[0]}?wsdl
JSON API  {sandbox.origin}/api/orders

Records are kept in memory only. Press Ctrl-C to stop."""


@click.command("sandbox", short_help="Serve a local imitation of a Workday tenant.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 takes a free port."
)
@click.option("--wsdl", metavar="FILE", multiple=True, help="Serve this WSDL's operations too. Repeatable.")
@click.option("--references", metavar="FILE.csv", help="The ids that exist, in the columns type and id.")
@click.option("--username", help="The user to accept.  [default: demo@sandbox]")
@click.option("--password", help="The password to accept.  [default: demo]")
@click.option(
    "--token-lifetime", **WHOLE_SECONDS, help="How long an OAuth access token lasts.  [default: 3600]"
)
@click.option("--delay", **SECONDS, help="Answer no request sooner than this.")
@click.option("--import-time", **SECONDS, help="Keep each import processing for this long.")
@click.option("--throttle-every", **EVERY, help="Refuse every Nth write with 429.")
@click.option("--throttle-share", **SHARE, help="Refuse this share of writes with 429.")
@click.option("--retry-after", **WHOLE_SECONDS, help="The wait that a 429 asks for.  [default: 1]")
@click.option("--drop-every", **EVERY, help="Store every Nth write, then hang up without a reply.")
@click.option("--drop-share", **SHARE, help="Store this share of writes, then hang up without a reply.")
@click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Picks the writes in a share.  [default: 0]"
)
@click.option("--workers", type=click.IntRange(min=0), metavar="N", help="Workers to invent.  [default: 250]")
def sandbox_command(port: int, **options: Any) -> None:
    """Serve a local imitation of a Workday tenant on 127.0.0.1, for trying flows.

    \b
    Example:
      orchestrate sandbox --port 8765 --throttle-every 5
      orchestrate sandbox --wsdl Staffing.wsdl --references ids.csv
    """
    from orchestrate.sandbox import Sandbox

    given = {name: value for name, value in options.items() if value is not None}
    with suppress(KeyboardInterrupt), Sandbox(port, keep_requests=False, **given) as sandbox:
        password = "..." if "password" in given else sandbox.password
        values = {"URL": sandbox.url, "USERNAME": sandbox.username, "PASSWORD": password}
        settings = "\n  ".join(setting(f"WORKDAY_{name}", value) for name, value in values.items())
        click.echo(WELCOME.format(sandbox=sandbox, settings=settings))
        while True:
            time.sleep(3600)
