"""Many files as one source: a list, a folder, a glob or a zip archive."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from orchestrate import lazy
from orchestrate.data import limits
from orchestrate.data.document import Document, File, format_of, is_open_file
from orchestrate.data.reading import Chained
from orchestrate.data.records import DocumentSource
from orchestrate.data.row import Header, Row, loosely
from orchestrate.data.source import SMALL_DOCUMENT, Chunk, Needs, Parsed, Source
from orchestrate.data.streams import unchanged
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.values import for_python
from orchestrate.data.workers import IN_RANGES
from orchestrate.errors import (
    EvaluationError,
    FlowError,
    InputError,
    OrchestrateError,
    Problem,
    Problems,
    as_a_flag,
    reading_option,
)
from orchestrate.system import shell_word

FileName = str | os.PathLike[str]
SAME_CONTENT = "same_content"  # The code of a note that stops a run that writes.

# What operating systems, Office and Spark leave beside people's files.
_LITTER = lazy.pattern(
    r"(^|/)(\.[^/]*|~\$[^/]*|__MACOSX|_SUCCESS|Thumbs\.db|desktop\.ini)(/|$)", re.IGNORECASE
)
_ENCRYPTED = 1  # Among the flags of a zip file's entry.
_UNPACK_IT = "Unpack it yourself, and give the folder."
_IN_A_ZIP = lazy.pattern(r"(.+?\.zip)(?:[/\\](.+))?", re.IGNORECASE)


class Files(Document):
    """Several documents whose records are read as one source, in order. It has no content of its own."""

    def __init__(self, documents: Sequence[Document], paths: Sequence[str] = ()) -> None:
        first, *others = self.documents = list(documents)
        name = f"{first.label} and {len(others):,} more" if others else first.label
        super().__init__(b"", first.format, name, first.labels)
        self.options = first.options
        self.paths = list(paths)  # These open the same files again, whatever a folder has gained since.
        self.notes: list[Problem] = []

    def blocks(self, size: int = 0) -> Iterator[bytes]:
        fix = "Loop over their records with .iterator(), or over the files with documents.iterator()."
        raise EvaluationError(f"these are many files, where one document is needed. {fix}", self.label)

    @property
    def content(self) -> bytes:
        return b"".join(self.blocks())

    utf8 = content

    @property
    def size(self) -> int:
        return sum(document.size for document in self.documents)

    @property
    def files(self) -> list[Path]:
        paths = (zipped[1] if (zipped := _in_a_zip(path)) else path for path in self.paths)
        return [*map(Path, paths), *super().files]

    def digest(self) -> str:
        return Document(" ".join(document.digest() for document in self.documents), "text").digest()

    def trailer_rows(self) -> list[Row]:
        fix = "Loop over documents.iterator(), and check each file in an inner loop."
        raise EvaluationError(f"each of these files has its own trailer. {fix}", self.label)

    def relabelled(
        self, format: str | None = None, name: str | None = None, labels: Iterable[str] | None = None
    ) -> Files:
        return self._with([document.relabelled(format, None, labels) for document in self.documents])

    def with_options(self, **options: Any) -> Files:
        return self._with([document.with_options(**options) for document in self.documents])

    def _with(self, documents: list[Document]) -> Files:
        twin = Files(documents, self.paths)
        twin.notes = self.notes
        return twin

    def records(
        self, path: str | None = None, namespaces: Mapping[str, str] | None = None, *, exact: bool = False
    ) -> Source:
        kinds: dict[str, str] = {}
        for document in self.documents:
            kinds.setdefault(_KINDS.get(document.format, document.format), document.label)
        if len(kinds) > 1:
            found = ", ".join(
                f"{name} is {kind.replace('binary', 'unknown')}" for kind, name in kinds.items()
            )
            fix = f"Pick those of one format with a pattern, such as {shell_word('in/*.csv')}"
            fix += f" or {shell_word('in.zip/*.csv')}."
            raise InputError(f"these files differ in format: {found}. {fix}", self.label, code="files_differ")
        return _FilesSource(self, [each.records(path, namespaces, exact=exact) for each in self.documents])


_KINDS = {"csv": "a table", "excel": "a table", "parquet": "a table", "jsonl": "json"}


def open_files(given: Any, format: str | None = None, **options: Any) -> Document:
    """Open a file, or as `Files` a folder, a glob or a list of any of these."""
    if isinstance(given, bytes | bytearray) or is_open_file(given):
        return Document.from_file(given, format, **options)
    names = [os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given)]
    if not names:
        raise FlowError("the list of files is empty. Name at least one.")
    notes: list[Problem] = []
    paths = [path for name in names for path in _expanded(name, notes)]
    is_stated = format not in (None, "binary") or options.get("layout")
    # A lone archive stays whole until its records are asked for, since a flow may send or unzip it instead.
    if paths == names[:1] and (not (zipped := _in_a_zip(paths[0])) or not (zipped[2] or is_stated)):
        return Document.from_file(paths[0], format, **options)
    if "-" in paths:
        raise FlowError("standard input cannot be one of several files. Save it as a file.")
    _refuse_repeats(paths)
    documents = []
    for path, name in zip(paths, _short_names(paths), strict=True):
        if zipped := _in_a_zip(path):
            archive = Document.from_file(zipped[1], "binary", **(options | {"layout": None}))
            documents += _members(archive, zipped[2] or "*", format, options)
        else:
            documents.append(Document.from_file(path, format, **options).relabelled(name=name))
    files = Files(documents, [os.path.abspath(path) for path in paths])
    files.notes = notes
    return files


def unzipped(document: Document) -> Document:
    """The files in a zip archive. Any other document is returned as it is."""
    if document.format != "binary" or not document.name.lower().endswith(".zip"):
        return document
    paths = [str(document.path)] if document.is_lasting else []
    return Files(_members(document, "*", None, document.options._asdict()), paths)


def read(
    file: File | Sequence[FileName],
    items: str | None = None,
    namespaces: Mapping[str, str] | None = None,
    format: str | None = None,
    **options: Any,
) -> Source:
    """The records of a file, a folder, a glob, a zip, a list of those, an open file or bytes, read lazily.

    `items` is an XPath or a JSONPath; `options` are ReadOptions.
    """
    source = unzipped(open_files(file, format, **options)).records(items, namespaces)
    source.present = for_python
    return source


def _in_a_zip(path: str) -> re.Match[str] | None:
    found = _IN_A_ZIP.fullmatch(path)
    return found if found and os.path.isfile(found[1]) else None


def _in_order(names: Iterable[str]) -> list[str]:
    """Sort names as people number files: part2 before part10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name.casefold()), name))


def _expanded(name: str, notes: list[Problem]) -> list[str]:
    """The files that a name stands for. A file's own name is never taken for a pattern."""
    if os.path.isdir(name):
        found = [os.path.join(name, each) for each in os.listdir(name)]
    elif os.path.lexists(name) or _in_a_zip(name) or not re.search(r"[*?[]", name):
        return [name]
    else:
        root = next(folder for folder in Path(name).parents if folder.is_dir())  # Its name is no pattern.
        matches = glob.glob(str(Path(name).relative_to(root)), root_dir=root, recursive=True)
        found = [str(root / match) for match in matches]
    found = _in_order(path for path in found if not _LITTER.search(os.path.basename(path)))
    files, folders = [path for path in found if not os.path.isdir(path)], filter(os.path.isdir, found)
    deeper = shell_word(os.path.join(name, "**", "*"))
    fix = f"To read inside folders too, give {deeper}." if os.path.isdir(name) else ""
    if not files:
        raise InputError(f"there is no file here. {fix or 'Check the pattern.'}", name, code="no_files")
    if fix and (unread := ", ".join(map(os.path.basename, folders))):
        notes.append(Problem("folders_left_out", f"{name}: its folders were not read: {unread}. {fix}"))
    return files


def _refuse_repeats(paths: list[str]) -> None:
    seen: set[str] = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise FlowError("this file is named twice, which would double its records. Name it once.", path)
        seen.add(real)


def _short_names(paths: list[str]) -> list[str]:
    """Each file's name, with as many of its folders as it takes to tell all the files apart."""
    parts, depth = [Path(os.path.abspath(path)).parts for path in paths], 1
    while len({each[-depth:] for each in parts}) < len(parts):
        depth += 1
    return ["/".join(each[-depth:]) for each in parts]


class _Unpacked:
    """A private folder that is removed when the last document in it goes."""

    def __init__(self) -> None:
        import shutil
        import tempfile
        import weakref

        self.path = Path(tempfile.mkdtemp(prefix="orchestrate-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _members(
    archive: Document, pattern: str, format: str | None, options: Mapping[str, Any]
) -> list[Document]:
    """Unpack the files whose path or name matches. They are numbered on disk, so no path can lead outside."""
    import io
    import shutil
    import zipfile
    import zlib

    folder, documents = _Unpacked(), []
    try:
        with zipfile.ZipFile(archive.path or io.BytesIO(archive.content)) as opened:
            entries = defaultdict(list)
            for entry in opened.infolist():
                name = entry.filename.replace("\\", "/").removeprefix("./")
                if not (name.endswith("/") or _LITTER.search(name.replace("../", ""))):
                    entries[name].append(entry)
            names = [n for n in _in_order(entries) if fnmatch(n, pattern) or fnmatch(n, f"*/{pattern}")]
            for name in filter(_IN_A_ZIP.fullmatch, map(os.path.basename, names)):
                raise InputError(
                    f"it holds another archive, {name}. Unpack it, and give the folder.", archive.label
                )
            chosen = [(name, entry) for name in names for entry in entries[name]]
            limits.check_expansion(sum(entry.file_size for _, entry in chosen), archive.size, archive.label)
            for number, (name, entry) in enumerate(chosen):
                if entry.flag_bits & _ENCRYPTED:
                    raise InputError(f"it has a password. {_UNPACK_IT}", archive.label)
                with opened.open(entry) as packed, open(folder.path / str(number), "wb") as file:
                    shutil.copyfileobj(packed, file)
                stated = format or (None if options.get("layout") else format_of(name))
                document = Document.from_file(folder.path / str(number), stated, **options)
                document._spool, document.format_is_guessed = (
                    folder,
                    not format and document.format != "fixed",
                )
                documents.append(document.relabelled(name=f"{archive.label}/{name}", labels=archive.labels))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"it cannot be unpacked ({error}). {_UNPACK_IT}", archive.label) from None
    if not documents:
        raise InputError(f"it holds no file that matches {pattern}.", archive.label, code="no_files")
    return documents


class _FilesSource(Chained):
    """Unlike sources that a flow combines, these must agree on their columns and on where the records are."""

    def __init__(self, files: Files, sources: list[Source]) -> None:
        from orchestrate.data.tables.source import TableSource

        super().__init__(sources)
        self.document, self.name = files, files.label
        self._is_mixed = files.options.mixed_columns
        self._columns = Header(())
        self.has_exact_markup = not self._is_mixed and all(source.has_exact_markup for source in sources)
        self.notes = list(files.notes)
        self._tables = [source for source in sources if isinstance(source, TableSource)]
        for table in self._tables:
            table.is_one_of_many = len(sources) > 1

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        from orchestrate.data.tables.source import refuse_uneven_margins

        self._columns = self._all_columns() if self._is_mixed else Header(())
        filled: dict[str, None] = {}
        for chunk in super().chunks(needs):
            filled[chunk.file] = None
            yield chunk
        refuse_uneven_margins(self._tables)
        self._say_each_path_once()
        self._note_copies([document for document in self.document.documents if document.label in filled])

    def _say_each_path_once(self) -> None:
        first: dict[str, Problem] = {}
        for source in self._sources:
            for note in source.notes:
                first.setdefault(note.message.removeprefix(source.name), note)
        kept = set(first.values())
        self.notes = [note for note in self.notes if note.code != "path_chosen" or note in kept]

    def _each_read(self, needs: Needs) -> Iterator[tuple[Source, Iterable[Chunk]]]:
        """Workers take small files whole."""
        if not needs.workers:
            yield from super()._each_read(needs)
            return
        for are_small, alike in groupby(self._sources, _is_a_small_text):
            sources: list[Any] = list(alike)
            if are_small and sources[1:] and needs.workers.take_on([each.rough_size() for each in sources]):
                parse = partial(_read_whole, needs._replace(workers=None))
                for source, found in needs.workers.read(parse, None, sources):
                    vars(source).update(found[1] if found else {})
                    yield source, unchanged(found[0], source.document.path) if found else source.chunks(needs)
            else:
                yield from ((source, source.chunks(needs)) for source in sources)

    def _fitted(self, chunk: Chunk, source: Source, needs: Needs) -> Chunk:
        if self.format != "csv":
            self._refuse_another_path(source)
            return super()._fitted(chunk, source, needs)
        theirs = source.layout
        if not self._columns.names:
            self._columns = Header(theirs.columns)
        self.layout.columns = ours = self._columns.names
        if (theirs.columns, theirs.separator) == (ours, self.layout.separator):
            return chunk
        positions = _positions(ours, theirs.columns)
        if not self._is_mixed and (None in positions or len(theirs.columns) != len(ours)):
            raise self._differing()
        rows = [
            [row.cells[at] if at is not None and at < len(row.cells) else None for at in positions]
            + list(row.cells[len(theirs.columns) :])
            for row in chunk.records()
        ]
        fitted = RowsChunk(self._columns, rows, chunk.lines, self.layout.separator)
        fitted.invalid, fitted.dropped = chunk.invalid, chunk.dropped
        return fitted

    def _headers(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The name and the columns of each file that has records. This reads the start of each again."""
        for document in self.document.documents:
            source = document.records()
            if next(source.chunks(Needs()), None) is not None:
                yield document.label, source.layout.columns

    def _all_columns(self) -> Header:
        names: list[str] = []
        for _, columns in self._headers():
            names += _lacking(columns, names)
        return Header(names)

    def _differing(self) -> InputError:
        (first, ours), *others = self._headers()
        problems = Problems()
        for name, theirs in others:
            differences = {"lacks": _lacking(ours, theirs), "adds": _lacking(theirs, ours)}
            if said := [f"{verb} {', '.join(names)}" for verb, names in differences.items() if names]:
                cause = f"{name}: its columns are not those of {first}: it {' and '.join(said)}."
                option = reading_option("mixed_columns", True)
                fix = f"Make them agree, or read absent cells as null: {option}."
                problems.add(Problem("files_differ", f"{cause} {fix}"))
        return InputError(problems.listed("… and {:,} more files.".format))

    def _refuse_another_path(self, source: Source) -> None:
        """With no path given, each file finds its own. A JSON file may hold one object in place of a list."""
        paths = [layout.items_path or "$" for layout in (self.layout, source.layout)]
        ours, theirs = (re.sub(r"[\w.-]+:(?!:)", "", path) for path in paths)
        if ours != theirs and not {ours, theirs} <= {"$", "$[*]"}:
            cause = f"its records seem to be {paths[1]}, but those of the files before it are {paths[0]}."
            fix = f"Say which in a flow's iterator(…) {as_a_flag('--items')}."
            raise InputError(f"{cause} {fix}", source.name, code="files_differ")

    def _note_copies(self, documents: list[Document]) -> None:
        by_size, by_content = defaultdict(list), dict[str, Document]()
        for document in documents:
            by_size[document.size].append(document)
        for document in (each for alike in by_size.values() if len(alike) > 1 for each in alike):
            if (first := by_content.setdefault(document.digest(), document)) is not document:
                cause = f"it is a copy of {first.label}, so those records are read twice. Leave one out."
                self.notes.append(Problem(SAME_CONTENT, f"{document.label}: {cause}"))


def _is_a_small_text(source: Source) -> bool:
    if not isinstance(source, DocumentSource) or source.document.format not in IN_RANGES:
        return False
    return source.rough_size() < SMALL_DOCUMENT


def _read_whole(needs: Needs, source: DocumentSource) -> Parsed | None:
    """Its chunks, and what reading made of the source. None for a file that must be read in its turn."""
    twin = copy(source)
    twin.notes, twin.layout, twin.noted = list(source.notes), replace(source.layout), set()
    try:
        chunks = list(twin.chunks(needs))
    except OrchestrateError:
        return None
    if twin.is_reject_file or any(chunk.invalid or chunk.dropped for chunk in chunks):
        return None
    return chunks, {name: value for name, value in vars(twin).items() if name not in ("document", "noted")}


def _positions(wanted: Sequence[str], columns: Sequence[str]) -> list[int | None]:
    """Where each wanted name is among the columns, whatever its case and blanks. Namesakes pair in order."""
    free = defaultdict(list)
    for at, name in enumerate(columns):
        free[loosely(name)].append(at)
    return [left.pop(0) if (left := free[loosely(name)]) else None for name in wanted]


def _lacking(wanted: Sequence[str], columns: Sequence[str]) -> list[str]:
    return [name for name, at in zip(wanted, _positions(wanted, columns), strict=True) if at is None]
