"""Mapping tables: a row for each field of a request, held against a WSDL and folded through templates."""
