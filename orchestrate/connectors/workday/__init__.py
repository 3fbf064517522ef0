"""Workday's addresses, paging, imports and lookups. Importing this adds them to the seams' tables."""

from orchestrate.connectors.workday import conventions, imports, paging

__all__ = ["conventions", "imports", "paging"]
