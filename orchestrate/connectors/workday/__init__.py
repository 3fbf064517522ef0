"""Workday's addresses, imports and lookups."""
