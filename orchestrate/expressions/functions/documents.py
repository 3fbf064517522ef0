"""Functions of any document, and of the documents attached to a run."""

from __future__ import annotations

import binascii
import io
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from orchestrate.data import Document, Source, format_of, limits, source_of
from orchestrate.errors import InputError, MissingValue, did_you_mean
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import Documents, as_document, as_flag, at_index

for _name, _format in {"asXML": "xml", "asJSON": "json", "asTEXT": "text"}.items():
    _as_format: Callable[..., Document] = partial(as_document, format=_format)
    define(f"Data.{_name}()", f"The same content, taken as {_name[2:]}. Nothing is parsed yet.", _as_format)
define("Data.contentLength()", "Its size in bytes.", lambda document: document.size)
define("Data.contentType()", "Its media type.", lambda document: document.media_type)
define(
    "Data.charset()", "Its stated encoding, else UTF-8.", lambda d: (d.options.encoding or "utf-8").upper()
)
define("Data.fileName()", "Its file name or title.", lambda document: document.label, addition=True)


def with_read_options(document: Document, options: Mapping[str, Any]) -> Document:
    typed: dict[str, Callable[[Any], Any]] = {"header": as_flag, "skip": int, "trailer": int}
    converted = {name: typed[name](value) if name in typed else value for name, value in options.items()}
    return document.with_options(**converted)


@function("Data.withOption(name: String, value: Any)", addition=True)
def with_option(document: Document, name: str, value: Any) -> Document:
    """To be read with another encoding, separator, quote, header, columns, sheet, skip or trailer."""
    return with_read_options(document, {name: value})


@function("Data.sheet(name: String, nestBy?: String, childSheets?: Strings)", addition=True)
def sheet(
    scope: Scope, document: Document, name: str, key: str | None = None, children: Iterable[str] = ()
) -> Source:
    """An iterator over a sheet. With `nestBy`, the rows that share that column's value are one record."""
    chosen = document.with_options(sheet=name, nest_by=key, child_sheets=list(children) or None)
    return scope.origins.watching(chosen.records())


def _typed(content: bytes, media_type: str) -> Document:
    encoding = media_type.lower().partition("charset=")[2].strip('" ;') or None
    format = format_of(media_type) or ("text" if media_type.startswith("text/") else "binary")
    stated = media_type.partition(";")[0].strip() if format in ("binary", "text") else None
    return with_read_options(Document(content, format), {"encoding": encoding, "media_type": stated})


@function("Data.base64encode()")
def base64_encode(document: Document) -> Document:
    """In Base64, on one line."""
    return Document(binascii.b2a_base64(document.content, newline=False), "text")


@function("Data.base64MimeEncode()")
def base64_mime_encode(document: Document) -> Document:
    """In Base64, in lines of 76 characters."""
    text = base64_encode(document).content
    return Document(b"\r\n".join(text[at : at + 76] for at in range(0, len(text), 76)), "text")


@function("Data.base64decode(contentType: String)", "Data.base64MimeDecode(contentType: String)")
def base64_decode(document: Document, media_type: str) -> Document:
    """Decoded from Base64, as a document of this media type."""
    text = b"".join(document.content.split())
    return _typed(binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True), media_type)


define("Data.toHex()", "Its bytes in hexadecimal.", lambda document: document.content.hex())
define("Data.fromHex()", "The bytes that it spells.", lambda d: Document(bytes.fromhex(d.text), "binary"))


def _digest(algorithm: str, document: Document, key: str | None = None) -> Document:
    import hashlib
    import hmac

    digest = hashlib.new(algorithm) if key is None else hmac.new(key.encode(), digestmod=algorithm)
    for block in document.blocks():
        digest.update(block)
    return Document(digest.digest(), "binary")


for _name in ("MD5", "SHA1", "SHA256", "SHA512"):
    define(f"Data.create{_name}()", f"Its {_name} hash, as bytes.", partial(_digest, _name.lower()))
    if _name != "MD5":
        define(
            f"Data.createHmac{_name}(key: String)",
            f"Its {_name} HMAC, as bytes.",
            partial(_digest, _name.lower()),
        )


@function("Data.gzip()")
def packed(document: Document) -> Document:
    """Compressed with gzip."""
    import gzip

    return Document(gzip.compress(document.content, mtime=0), "binary")


def _unpacked(opened: Callable[[], Any], packed_size: int, name: str) -> bytes:
    import zlib
    from zipfile import BadZipFile

    content = bytearray()
    try:
        stream = opened()
        while block := stream.read(1 << 20):
            content += block
            limits.check_expansion(len(content), packed_size, name)
    except (OSError, EOFError, zlib.error, BadZipFile, RuntimeError) as error:  # The last: it is encrypted.
        raise InputError(f"it cannot be unpacked: {error}.", name) from None
    return bytes(content)


@function("Data.gunzip(contentType: String)")
def gunzip(scope: Scope, document: Document, media_type: str) -> Document:
    """Unpacked from gzip, as a document of this media type."""
    import gzip

    content = document.content  # A gzip file is unpacked as it is read.
    if document.path is None:
        content = _unpacked(partial(gzip.open, io.BytesIO(content)), len(content), document.label)
    found = _typed(content, media_type)
    if found.options.encoding and scope.dialect.follows_reference:  # A tenant keeps all text in UTF-8.
        return _typed(found.text.encode(), media_type.partition(";")[0])
    return found


class _ZipReader:
    """A zip archive whose files are unpacked on demand."""

    def __init__(self, document: Document) -> None:
        from zipfile import BadZipFile, ZipFile

        try:
            self._zip, self._size = ZipFile(io.BytesIO(document.content)), document.size
        except BadZipFile:
            raise InputError("this is not a zip archive.", document.label) from None
        entries = self._zip.infolist()
        limits.check_expansion(sum(entry.file_size for entry in entries), self._size, document.label)
        self.paths = [entry.filename for entry in entries if not entry.is_dir()]

    def file(self, path: str) -> Document:
        if path not in self._zip.NameToInfo:
            raise MissingValue(f'the archive has no "{path}".{did_you_mean(path, self.paths)}')
        content = _unpacked(partial(self._zip.open, path), self._size, path)
        return Document(content, format_of(path) or "binary", path)


def _define_for_zip(signature: str, doc: str, run: Callable[..., Any]) -> None:
    define(f"Data.{signature}", doc, lambda document, *rest: run(_ZipReader(document), *rest))


_define_for_zip("listFilesInZipArchive()", "The paths of the files in a zip archive.", lambda z: z.paths)
_define_for_zip(
    "isFileInZipArchive(path: String)", "Whether a zip archive holds it.", lambda z, p: p in z.paths
)
_define_for_zip("fetchFileFromZipArchive(path: String)", "One file out of a zip archive.", _ZipReader.file)
_define_for_zip(
    "unzip()", "An iterator over the files in a zip archive.", lambda z: source_of([*map(z.file, z.paths)])
)


def _those(keeps: Callable[[Document, Any], bool], documents: Documents, wanted: Any) -> Documents:
    return Documents(document for document in documents if keeps(document, wanted))


for _signature, _doc, _keeps in (
    ("name(name: String)", "Those with this file name.", lambda d, name: d.name == name),
    ("names(names: Strings)", "Those with one of these file names.", lambda d, names: d.name in names),
    ("labels(labels: Strings)", "Those with all of these labels.", lambda d, w: set(w) <= set(d.labels)),
    ("labelsMatchAny(labels: Strings)", "Those with any of them.", lambda d, w: bool({*w} & {*d.labels})),
    ("minFileSize(bytes: Whole)", "Those of at least this size.", lambda d, size: d.size >= size),
):
    define(f"Documents.{_signature}", _doc, partial(_those, _keeps))


@function("Documents.get(index?: Whole)")
def get(documents: Documents, index: int = 0) -> Any:
    """The document at a position, from 0; the first unless given one."""
    if not documents:
        raise MissingValue("no attached document has that name or those labels.")
    return at_index(documents.documents, index)


@function("Documents.getLabels(index?: Whole)")
def labels(documents: Documents, index: int | None = None) -> list[str]:
    """The labels of one document, or of all."""
    chosen = documents if index is None else [get(documents, index)]
    return list(dict.fromkeys(label for document in chosen for label in document.labels))


define("Documents.getDocumentCount()", "How many there are.", len)
define("Documents.iterator()", "An iterator over the documents.", lambda found: source_of(found.documents))


def _define_property(word: str, noun: str, of: Callable[[Document], Any]) -> None:
    def sort(documents: Documents, reverse: bool = False) -> Documents:
        return Documents(sorted(documents, key=of, reverse=reverse))

    define(f"Documents.get{word}(index: Whole)", f"The {noun} of one document.", lambda d, at: of(get(d, at)))
    define(f"Documents.get{word}s()", f"The {noun} of each document.", lambda d: list(map(of, d)))
    define(f"Documents.sort{word}Asc()", f"By {noun}, ascending.", sort)
    define(f"Documents.sort{word}Desc()", f"By {noun}, descending.", partial(sort, reverse=True))


_define_property("FileName", "file name", lambda document: document.name)
_define_property("FileSize", "size in bytes", lambda document: document.size)
