"""Documents, records and their readers."""

from orchestrate.data.candidates import Candidate, survey
from orchestrate.data.convert import (
    checked_text,
    csv_line,
    fields_of_record,
    to_json,
    to_markup,
    to_number,
    to_numbers,
    to_text,
)
from orchestrate.data.document import Document, ReadOptions, Record
from orchestrate.data.fields import Field, read_field
from orchestrate.data.formats import format_of
from orchestrate.data.jsonpaths import check_jsonpath, jsonpath
from orchestrate.data.packing import decode, encode
from orchestrate.data.reading import chained, read, source_of
from orchestrate.data.row import Header, Row
from orchestrate.data.source import Chunk, Layout, Needs, Source, ValuesChunk, picked
from orchestrate.data.writing import write_records, write_table
from orchestrate.data.xml_tree import declarations, parse_xml, with_namespaces
from orchestrate.data.xpaths import check_xpath, xpath

__all__ = [
    "Candidate",
    "Chunk",
    "Document",
    "Field",
    "Header",
    "Layout",
    "Needs",
    "ReadOptions",
    "Record",
    "Row",
    "Source",
    "ValuesChunk",
    "chained",
    "check_jsonpath",
    "check_xpath",
    "checked_text",
    "csv_line",
    "declarations",
    "decode",
    "encode",
    "fields_of_record",
    "format_of",
    "jsonpath",
    "parse_xml",
    "picked",
    "read",
    "read_field",
    "source_of",
    "survey",
    "to_json",
    "to_markup",
    "to_number",
    "to_numbers",
    "to_text",
    "with_namespaces",
    "write_records",
    "write_table",
    "xpath",
]
