"""Workday's addresses, markup and imports."""
