"""A local imitation of a Workday tenant, for trying flows without one."""

from orchestrate.sandbox.applicants import Applicant
from orchestrate.sandbox.journals import AccountingJournal, JournalLine
from orchestrate.sandbox.server import Sandbox
from orchestrate.sandbox.settings import Settings
from orchestrate.sandbox.wire import Received

__all__ = ["AccountingJournal", "Applicant", "JournalLine", "Received", "Sandbox", "Settings"]
