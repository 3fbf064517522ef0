"""One self-contained HTML page about a plan or a run."""

from orchestrate.report.page import write_report

__all__ = ["write_report"]
