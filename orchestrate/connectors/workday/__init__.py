"""Workday's addresses, paging, imports and lookups. Importing this adds them to the seams' tables."""

from orchestrate.connectors.workday import imports, lookup, paging, vendor

__all__ = ["imports", "lookup", "paging", "vendor"]
