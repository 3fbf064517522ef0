"""Workday's addresses, paging, imports and lookups. Importing this adds them to the seams' tables."""

from orchestrate.connectors.workday import imports, paging, vendor

__all__ = ["imports", "paging", "vendor"]
