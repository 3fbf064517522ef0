"""A local imitation of a Workday tenant, for trying flows without one."""

from orchestrate.sandbox.server import Sandbox
from orchestrate.sandbox.settings import Settings

__all__ = ["Sandbox", "Settings"]
