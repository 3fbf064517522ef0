"""Workday's exported orchestrations, translated into the plain data that a YAML flow file holds."""
