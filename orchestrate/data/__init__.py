"""Documents, records and their readers. `__all__` is public, and the rest is for our other packages."""

# ruff: noqa: F401
# mypy: implicit-reexport

from orchestrate.data.ancestors import with_paths_checked
from orchestrate.data.convert import (
    checked_text,
    commonest_separator,
    csv_cell,
    csv_line,
    csv_record,
    fields_of_record,
    to_json,
    to_markup,
    to_number,
    to_numbers,
    to_python,
    to_text,
)
from orchestrate.data.document import (
    FORMATS,
    Document,
    Format,
    Record,
    add_format,
    evident_format,
    format_of,
    is_open_file,
)
from orchestrate.data.fields import field_or_error, read_field
from orchestrate.data.files import SAME_CONTENT, Files, open_files, read, unzipped
from orchestrate.data.formats import fitting_extension, outermost_of, write_records
from orchestrate.data.jsonpaths import check_jsonpath, jsonpath, locate, path_of
from orchestrate.data.objects import chained, source_of
from orchestrate.data.options import ReadOptions
from orchestrate.data.packing import decode, encode
from orchestrate.data.path_syntax import NAME
from orchestrate.data.patterns import timed_pattern
from orchestrate.data.reading import restored_chunk
from orchestrate.data.recoding import LINE_ENDINGS, recoded
from orchestrate.data.records import DocumentSource, RecordsChunk, ValuesChunk
from orchestrate.data.row import GROUPED_OR_DECIMAL, PLAIN_NUMBER, Header, Row
from orchestrate.data.search import holds, holds_any_of
from orchestrate.data.source import (
    Candidate,
    Chunk,
    Field,
    JoinedTexts,
    Layout,
    Needs,
    PathUse,
    Points,
    Source,
    picked,
)
from orchestrate.data.streams import (
    declared_encoding,
    file_hash,
    open_private,
    unchanged,
    watching,
    write_all,
)
from orchestrate.data.tables.writing import CsvWriter, inert, workbook, write_table
from orchestrate.data.values import all_for_python, are_single_values, as_dicts, as_record, for_python, plain
from orchestrate.data.workers import OnlyInTurn, Workers
from orchestrate.data.xml_tree import (
    Element,
    declarations,
    growing_tree,
    in_scope,
    is_well_formed,
    leaf_text,
    local_name,
    parse_xml,
    quoted,
    serialised,
    with_namespaces,
)
from orchestrate.data.xpaths import (
    DEFAULT_PREFIX,
    WELL_KNOWN,
    as_xpath_1,
    bindings,
    check_xpath,
    matches,
    prefixes_in,
    select,
    step_for,
    xpath,
)

__all__ = ["Chunk", "Document", "DocumentSource", "Format", "Needs", "Row", "Source", "ValuesChunk", "read"]
