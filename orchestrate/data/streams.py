"""Files as blocks of bytes: unpacked, turned into UTF-8 and cut at lines."""

from __future__ import annotations

import codecs
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar
from weakref import WeakKeyDictionary, finalize

from orchestrate import lazy
from orchestrate.data import limits
from orchestrate.data.search import count_in
from orchestrate.errors import InputError, Place, reading_option
from orchestrate.system import keep_private, why_not

T = TypeVar("T")
Stamp = tuple[int, ...]
_WATCHED: dict[int, dict[str, Stamp | None]] = {}  # The files of each run that is under way.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0?\0": "utf-16-le",
    b"\0<\0?": "utf-16-be",
}
_HASHED_AT_ONCE = 2 << 20  # After each block, the thread that hashes must wait for the interpreter.
_DECLARED = lazy.pattern(rb"""(\s*<\?xml\s[^>]*?encoding\s*=\s*["'])([\w.-]+)""")

# Once glibc has freed one block this large, it keeps smaller ones for reuse, instead of handing each back
# and faulting the next in afresh. That is a tenth of the time to read JSON. These pages are never touched.
bytes(16 << 20)
_copies: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def open_file(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"cannot be read: {why_not(error)}.", path) from None


def open_private(path: Path, mode: str = "wb") -> IO[bytes]:
    """Open a binary file that, if new, only its owner can read."""
    is_new = not os.path.lexists(path)
    file = open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    if is_new:
        keep_private(path)
    return file


def write_all(file: IO[bytes], content: bytes) -> None:
    """Write to a file that has no buffer, which may take only some of it at a time."""
    unwritten = memoryview(content)
    while unwritten:
        unwritten = unwritten[file.write(unwritten) :]


def file_hash(path: str | Path) -> str:
    """The SHA-256 of a file as it is on disk."""
    import hashlib

    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_HASHED_AT_ONCE):
            digest.update(block)
    return digest.hexdigest()


def spooled(stream: IO[bytes]) -> IO[bytes]:
    """A private file with all that a pipe holds. It is deleted when the last reference goes."""
    import shutil
    import tempfile

    # Windows lets nobody else open a file that deletes itself, and readers open this one by name.
    spool = tempfile.NamedTemporaryFile(prefix="orchestrate-", delete=False)  # noqa: SIM115
    finalize(spool, _discard, spool.file, spool.name)
    shutil.copyfileobj(stream, spool)
    spool.flush()
    return spool


def _discard(file: IO[bytes], path: str) -> None:
    with suppress(OSError):
        file.close()
    with suppress(OSError):
        os.unlink(path)


def gunzipped(content: bytes) -> bytes | None:
    """What gzip holds, or any other content as it is. None if it only starts as gzip does."""
    if not content.startswith(b"\x1f\x8b"):
        return content
    import gzip

    try:
        return gzip.decompress(content)
    except (EOFError, OSError, zlib.error):
        return None


def is_gzip(path: Path) -> bool:
    with open_file(path) as file:
        return file.read(3) == b"\x1f\x8b\x08"


def _stamp(path: str | Path) -> Stamp | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@contextmanager
def watching(paths: Iterable[str]) -> Iterator[None]:
    """Inside, reading one of these files fails once it is no longer what it is now."""
    stamps = {path: _stamp(path) for path in paths}
    _WATCHED[id(stamps)] = stamps
    try:
        yield
    finally:
        del _WATCHED[id(stamps)]


def _first_stamp(path: Path) -> Stamp | None:
    """What tells a file's versions apart: as it was when its run began, or else as it is now."""
    name = str(path.absolute())
    return next(
        (stamps[name] for stamps in reversed([*_WATCHED.values()]) if name in stamps), None
    ) or _stamp(path)


def unchanged(parts: Iterable[T], path: Path | None) -> Iterator[T]:
    """What is read from a file, with none of it given out once the file has changed."""
    before = path and _first_stamp(path)

    def check() -> None:
        if path and _stamp(path) not in (before, None):  # A file that was moved away is still read whole.
            cause = "it changed while the run was reading it. Wait until it is complete, and start a new run."
            raise InputError(cause, path, code="source_changed")

    try:
        for part in parts:
            check()
            yield part
    except InputError:  # Half-written content may be all that is wrong.
        check()
        raise
    check()


def file_blocks(path: Path, size: int, name: str) -> Iterator[bytes]:
    return unchanged(_file_blocks(path, size, name), path)


def _file_blocks(path: Path, size: int, name: str) -> Iterator[bytes]:
    with open_file(path) as file:
        if not is_gzip(path):
            yield from iter(lambda: file.read(size), b"")
            return
        # A bomb shows in its first bytes. Unpack those before any time and memory go to its records.
        for _ in _unpacked(file, 1 << 18, name):
            if file.tell() > 2 * limits.FREE_EXPANSION_BYTES // limits.MAX_EXPANSION:
                break
        file.seek(0)
        yield from _unpacked(file, size, name)


def _unpacked(file: IO[bytes], size: int, name: str) -> Iterator[bytes]:
    import gzip

    unpacked, line = gzip.GzipFile(fileobj=file), 1
    try:
        while block := unpacked.read(size):
            limits.check_expansion(unpacked.tell(), file.tell(), name)
            line += count_in(block, b"\n")
            yield block
    except (EOFError, OSError, zlib.error):
        cause = "the gzip file is cut short or damaged after this line. Get it again."
        raise InputError(cause, Place(name, line)) from None


def declared_encoding(xml: bytes) -> str | None:
    declared = _DECLARED.match(xml)
    return declared[2].decode() if declared else None


def declared_utf8(xml: bytes) -> bytes:
    """XML that is now in UTF-8, with a declaration that says so."""
    if declared := _DECLARED.match(xml):
        xml = declared[1] + b"UTF-8" + xml[declared.end() :]
    misplaced = re.match(rb"(\s+)(<\?xml\s[^>]*>)", xml)  # Blanks go behind it, which keeps the line numbers.
    return misplaced[2] + misplaced[1] + xml[misplaced.end() :] if misplaced else xml


def as_utf8(blocks: Iterator[bytes], stated: str | None, is_xml: bool, name: str) -> Iterator[bytes]:
    first = next(blocks, b"")
    encoding = next((encoding for mark, encoding in _MARKS.items() if first.startswith(mark)), stated)
    if not encoding and is_xml:
        encoding = declared_encoding(first)
    blocks = chain([first], blocks)
    try:
        if encoding and codecs.lookup(encoding).name != "utf-8" and "a".encode(encoding):
            blocks = _transcoded(blocks, encoding, name)
    except LookupError:
        raise InputError(f'the encoding "{encoding}" is not known.', Place(name, 1)) from None
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    return filter(None, chain([declared_utf8(first) if is_xml else first], blocks))


def unless_utf8(blocks: Iterator[bytes], stated: str, name: str) -> Iterator[bytes]:
    """A file's blocks. Raises if it is plainly in UTF-8, which the stated encoding would garble."""
    line = 1
    for block in blocks if codecs.lookup(stated).name not in ("utf-8", "utf-8-sig") else ():
        if not block.isascii():
            with suppress(UnicodeDecodeError):
                text = codecs.getincrementaldecoder("utf-8")().decode(block)
                # Not any letter: in cp1252, the end of „Fuß“ is valid UTF-8 too.
                found = re.search("[\xa0-\u017f\u0800-\ud7ff]|[\u0370-\u06ff]{2}", text)
                if found and not text.startswith("\ufeff") and "\0" not in text:
                    garbled = found[0].encode().decode(stated, "replace")
                    cause = f'this is UTF-8 text, and as {stated} its "{found[0]}" would become "{garbled}".'
                    place = Place(name, line + text.count("\n", 0, found.start()))
                    raise InputError(f"{cause} State no encoding, or utf-8.", place, code="bad_encoding")
            yield block
            break
        line += count_in(block, b"\n")
        yield block
    yield from blocks


def _transcoded(blocks: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for block in blocks:
            text = decoder.decode(block)
            line += text.count("\n")
            yield text.encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        raise _wrong_encoding(error, encoding, name, line) from None
    except UnicodeError as error:
        raise InputError(f"this is not {encoding} text: {error}.", Place(name, line)) from None


def is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def decoded(utf8: bytes, name: str, line: int = 1) -> str:
    try:
        return utf8.decode()
    except UnicodeDecodeError as error:
        raise _wrong_encoding(error, "UTF-8", name, line) from None


def _wrong_encoding(error: UnicodeDecodeError, encoding: str, name: str, line: int) -> InputError:
    line += line_breaks(error.object[: error.start].decode(error.encoding, "replace").encode())
    fix = f"Save it as UTF-8, or state its encoding. Excel's is {reading_option('encoding', 'cp1252')}."
    return InputError(f"this is not {encoding} text. {fix}", Place(name, line), code="bad_encoding")


def unencodable(error: UnicodeEncodeError, encoding: str) -> str:
    character = error.object[error.start]
    return (
        f"{encoding} has no {character!r} (U+{ord(character):04X}). Replace it, or choose another encoding."
    )


def line_breaks(block: bytes) -> int:
    return count_in(block, b"\n") + count_in(block, b"\r") - count_in(block, b"\r\n")


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks that end where a line does. A line past the record limit ends them, for the caller to refuse."""
    rest = bytearray()
    for block in blocks:
        end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        if end:
            yield b"".join((rest, memoryview(block)[:end]))
            rest.clear()
        rest += memoryview(block)[end:]
        if len(rest) > limits.MAX_RECORD_BYTES:
            break
    if rest:
        yield bytes(rest)


def check_last_line(block: bytes, name: str, line: int) -> None:
    """Refuse a block of `whole_lines` whose line is past the limit."""
    limit = limits.MAX_RECORD_BYTES
    for number, text in enumerate(block.splitlines() if len(block) > limit else (), line):
        if len(text) > limit:
            raise limits.record_too_large(Place(name, number))


def numbered_lines(blocks: Iterable[bytes], name: str) -> Iterator[tuple[int, list[bytes]]]:
    """Lines of checked UTF-8, a block at a time, each block with the number of its first line."""
    first = 1
    for block in whole_lines(blocks):
        check_last_line(block, name, first)
        decoded(block, name, first)
        lines = block.splitlines()
        yield first, lines
        first += len(lines)


def kept_copy(stream: Any, copy: Callable[[Any], T]) -> T:
    """Copy a stream that goes by only once, or give the copy that was made of it before."""
    if stream not in _copies:
        _copies[stream] = copy(stream)
    copied: T = _copies[stream]
    return copied


def spooled_file(file: Any) -> IO[bytes]:
    """A private copy of the rest of an open file, with text in UTF-8. It can be copied again."""
    try:
        start = file.tell() if file.seekable() else None
    except (AttributeError, OSError):  # A text file cannot tell once a loop has read from it.
        start = None
    if start is None:
        return kept_copy(file, _spooled_rest)
    try:
        spool = _spooled_rest(file)
    finally:
        file.seek(start)
    if start and not spool.tell():
        raise InputError("the open file is at its end, so it has no records. Call its seek(0) first.")
    return spool


def _spooled_rest(file: Any) -> IO[bytes]:
    spool = spooled(io.BytesIO())
    try:
        while block := file.read(1 << 20):
            spool.write(block.encode() if isinstance(block, str) else block)
    except UnicodeError as error:
        raise InputError(f"the file cannot be read as text: {error}. Open it with its encoding.") from None
    spool.flush()
    return spool
