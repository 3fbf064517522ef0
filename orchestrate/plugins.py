"""Loading the installed packages that extend Orchestrate."""

import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from orchestrate.errors import FlowError

GROUP = "orchestrate.plugins"


def load_workday() -> None:
    """Load the one plug-in that comes with Orchestrate."""
    import_module("orchestrate.connectors.workday")


@cache
def load_plugins() -> None:
    """Import each entry point in the group `orchestrate.plugins`, and call it if it is a function."""
    if not any(map(_may_hold_plugins, map(Path, sys.path))):
        return
    from importlib.metadata import entry_points

    for entry in entry_points(group=GROUP):
        try:
            if callable(loaded := entry.load()):
                loaded()
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
            raise FlowError(
                f'The plug-in "{entry.name}" ({entry.value}) cannot be loaded: {cause}. '
                f"Repair it, or remove it with `pip uninstall {package}`.",
                code="plugin",
            ) from error


def _may_hold_plugins(place: Path) -> bool:
    """Importing `importlib.metadata` would slow every start, and most installations have no plug-in."""
    lists = place.glob("*-info/entry_points.txt")
    return place.is_file() or any(GROUP.encode() in file.read_bytes() for file in lists)
