"""The JSON and JSON Lines formats."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from orchestrate.data.convert import fields_of_record, to_json
from orchestrate.data.document import Document, Format, ItemsPath
from orchestrate.data.records import explained
from orchestrate.data.source import REASON_FIELD, Layout, Rejected, Source
from orchestrate.errors import EvaluationError


class JsonFormat(Format):
    name, extensions, media_types = "json", (".json",), ("application/json", "text/json")

    def read(self, document: Document, items: ItemsPath) -> Source:
        from orchestrate.data.json.source import JsonSource

        return JsonSource(document, items.path, items.exact)

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        return Document(_wrapped(layout, rejects), "json")


class JsonLinesFormat(Format):
    name, extensions = "jsonl", (".jsonl", ".ndjson")
    media_types = ("application/jsonl", "application/x-ndjson", "application/ndjson")

    def read(self, document: Document, items: ItemsPath) -> Source:
        from orchestrate.data.json.source import JsonLinesSource

        return JsonLinesSource(document, items.path, items.exact)

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        lines = (
            _wrapped(layout, [reject]).replace(b"\n", b" ") if layout.wrappers else _with_reason(*reject)
            for reject in rejects
        )
        return Document(b"".join(line + b"\n" for line in lines), "jsonl")


def _wrapped(layout: Layout, rejects: Iterable[Rejected]) -> bytes:
    """An array of the records, under the keys that they were found under."""
    opening = b"".join(b"[" if key == "[*]" else b"{" + to_json(key) + b":" for key in layout.wrappers)
    closing = b"".join(b"]" if key == "[*]" else b"}" for key in reversed(layout.wrappers))
    members = b",".join(b"\n" + _with_reason(*reject) for reject in rejects)
    return b"%s[%s\n]%s\n" % (opening, members, closing)


def _with_reason(record: Any, line: int, reason: str) -> bytes:
    markup = _any_json(record)
    if not markup.startswith(b"{"):
        return markup
    comma = b"" if markup[1:].strip() == b"}" else b","
    return to_json({REASON_FIELD: explained(line, reason)})[:-1] + comma + markup[1:]


def _any_json(value: Any) -> bytes:
    """A record may be rejected for the very value that JSON cannot hold. That one becomes an escaped text."""
    try:
        return to_json(value)
    except EvaluationError:
        if (members := fields_of_record(value)) is not None:
            pairs = (_any_json(str(name)) + b":" + _any_json(member) for name, member in members.items())
            return b"{" + b",".join(pairs) + b"}"
        if isinstance(value, list | tuple):
            return b"[" + b",".join(map(_any_json, value)) + b"]"
        return json.dumps(str(value)).encode()
