"""Paths that are read from a record, when what they name stands above the records."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from orchestrate import lazy
from orchestrate.data.document import Document, Record
from orchestrate.data.jsonpaths import locate
from orchestrate.data.source import Chunk, Field, Needs, PathUse, Source
from orchestrate.data.xpaths import matches
from orchestrate.errors import EvaluationError, InputError

_FIRST_STEP = {
    "xml": lazy.pattern(r"(@?(?:[\w.-]+:)?([\w.-]+))(?:\[[^\]]*\])*(?:/(?!/)|$)"),
    "json": lazy.pattern(r"""(([\w-]+)|\[['"]([^'"]+)['"]\])(?:\[[^\]'"]*\])*(?:\.(?!\.)|$|(?=\[))"""),
}


class _Suspect(NamedTuple):
    """A path that the first records lack."""

    written: str
    start: str  # The path of its first step alone. A record that has that clears it.
    rest: str  # What would follow the `../`.
    name: str  # The first in `rest`.


def with_misplaced_paths_refused(chunks: Iterable[Chunk], needs: Needs, source: Source) -> Iterator[Chunk]:
    """The chunks, and then an error for a path that no record has, and an ancestor has.

    An optional field is common, so the file is read again only if no record has it and its name is there.
    """
    suspects: dict[Field, _Suspect] | None = None
    format = ""
    for chunk in chunks:
        if suspects is None:
            format, suspects = chunk.format, dict(_suspects(chunk, needs, source))
        else:
            suspects = {field: each for field, each in suspects.items() if _is_absent(field, chunk)}
        yield chunk
    for field, suspect in (suspects or {}).items():
        if path := _path_above(suspect, format, needs, source):
            cause = f"`{suspect.written}` is in no record, but stands above them."
            read = f'item.stringAt{"XPath" if format == "xml" else "JsonPath"}("{path}")'
            test = test_of(field)
            right = read if field.kind == "named" else path
            fix = f"Write `{right}`. If a record's own is meant, test it with {test}."
            raise InputError(f"{cause} {fix}", source.name, code="no_match")


def test_of(field: Field) -> str:
    if field.kind == "named":
        return f"item.{field}.isMissing()"
    return f'item.{"exists" if field.kind == "xpath" else "isValueAtJsonPath"}("{field}")'


def _is_absent(field: Field, chunk: Chunk) -> bool:
    return all(isinstance(value, EvaluationError) for value in chunk.column(field))


def levels_around(format: str, source: Source) -> list[str]:
    """The name of each element around the records, or the key that leads out of each object."""
    if format == "json":
        return [key for key in source.layout.wrappers if key != "[*]"]
    return [re.split(r"[\s>]", tag[1:])[0].rpartition(":")[2] for tag in source.layout.wrappers]


def one_of_each_parent(chunk: Chunk) -> Iterable[Record]:
    return {record._ancestors: record for record in chunk.records() if isinstance(record, Record)}.values()


def _suspects(chunk: Chunk, needs: Needs, source: Source) -> Iterator[tuple[Field, _Suspect]]:
    document, format = getattr(source, "document", None), chunk.format
    if format not in _FIRST_STEP or document is None or not document.files or source.is_reject_file:
        return
    levels = levels_around(format, source)
    # A loop that also reads the name from above means the record's own, as in `own.orElse(inherited)`.
    upward = {
        name for field in needs.paths if "../" in str(field) for name in re.findall(r"[\w-]+", str(field))
    }
    for field, use in needs.paths.items() if levels else ():
        suspect = _suspect(field, format, levels) if use.must_match else None
        if (
            suspect
            and suspect.name not in upward
            and _is_absent(field, chunk)
            and _holds(document, suspect.name)
        ):
            yield field, suspect


def _suspect(field: Field, format: str, levels: list[str]) -> _Suspect | None:
    if field.kind not in ("named", "xpath" if format == "xml" else "jsonpath") or str(field).startswith(".."):
        return None
    path = ("/" if format == "xml" else ".").join(field.parts)
    rest = re.sub(r"^\.?//|^\./|^\$\.{0,2}", "", path)
    if not (step := _FIRST_STEP[format].match(rest)):
        return None
    start = path.removesuffix(rest) + step[1]
    if format == "json" and field.kind == "named":
        start = f"$.{start}"
    while _name_in(step) in levels and (following := _FIRST_STEP[format].match(rest[step.end() :])):
        rest, step = following.string, following
    return _Suspect(str(field), start, rest, _name_in(step))


def _name_in(step: re.Match[str]) -> str:
    return next(filter(None, step.groups()[1:]))


def _holds(document: Document, name: str) -> bool:
    """Whether a name is anywhere in the text, which is far quicker to tell than where."""
    wanted = name.encode()
    for each in getattr(document, "documents", [document]):
        end = b""
        for block in each.utf8_blocks():
            if wanted in block or wanted in end + block[: len(wanted)]:
                return True
            end = block[-len(wanted) :]
    return False


def _path_above(suspect: _Suspect, format: str, needs: Needs, source: Source) -> str | None:
    """The nearest `../` path that matches, unless a record has the name after all, be it as a null."""
    paths = ["../" * up + suspect.rest for up in range(1, len(levels_around(format, source)) + 1)]
    fields = map(Field.xpath if format == "xml" else Field.jsonpath, paths)
    wanted = Needs(
        records=True, namespaces=needs.namespaces, paths=dict.fromkeys(fields, PathUse(True, False))
    )
    found: set[str] = set()
    for chunk in source.again(wanted):
        records = [record for record in chunk.records() if isinstance(record, Record)]
        for record in one_of_each_parent(chunk):
            found.update(path for path in paths if _has(record, path, chunk))
        holders = (record for record in records if suspect.name.encode() in record.content)
        if any(_has(record, suspect.start, chunk) for record in holders):
            return None
    return min(found, key=len, default=None)


def _has(record: Record, path: str, chunk: Chunk) -> bool:
    with suppress(EvaluationError):
        return bool(
            matches(record, path, chunk.namespaces) if record.format == "xml" else locate(record, path)
        )
    return False
