"""What a data file holds."""

from __future__ import annotations

import io
from contextlib import closing
from dataclasses import dataclass, field

from orchestrate.data import Candidate, Document, Layout, Needs, Source, survey
from orchestrate.data.xml_tree import growing_tree, in_scope
from orchestrate.errors import InputError, Place, Problem, counted
from orchestrate.scaffold.fields import MAX_FIELDS, Census, Column


@dataclass
class Profile:
    layout: Layout
    records: int | None = None  # None: it is not evident which they are.
    invalid: int = 0
    columns: list[Column] = field(default_factory=list)
    namespaces: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)


def profile_of(source: Source) -> Profile:
    """Reads every record once. Invalid ones are counted, and the first is named."""
    census, invalid, first_invalid = Census(), 0, ""
    for chunk in source.chunks(Needs(records=True)):
        for position, record in enumerate(chunk.records()):
            if position in chunk.invalid:
                invalid += 1
                place = Place(source.name, chunk.lines[position])
                first_invalid = first_invalid or f"{place}: {chunk.invalid[position]}"
            elif position not in chunk.dropped:
                census.add(record)
    warnings = [note for note in source.notes if note.code != "path_chosen"]
    if invalid:
        message = f"{counted(invalid, 'record')} cannot be read. The first is {first_invalid}"
        warnings.append(Problem("invalid_records", message))
    if census.is_full:
        message = f"{source.name}: fields past the limit of {MAX_FIELDS:,} are left out."
        warnings.append(Problem("limit", message))
    return Profile(source.layout, census.records, invalid, census.columns(), census.namespaces, warnings)


def inspect(document: Document, items: str | None) -> Profile:
    """The profile, with the other places where records might be."""
    try:
        profile = profile_of(document.records(items))
    except InputError as error:
        if error.problems[0].code != "no_items_path":
            raise
        profile = Profile(Layout(document.format), warnings=error.problems)
    profile.candidates = survey(document)
    if document.format == "xml":
        root, _, _ = next(growing_tree(document.utf8_blocks(), document.label))
        profile.namespaces = in_scope(root) | profile.namespaces
    if document.format == "excel":
        import openpyxl

        with closing(openpyxl.load_workbook(io.BytesIO(document.content), read_only=True)) as book:
            profile.sheets = book.sheetnames
    return profile
