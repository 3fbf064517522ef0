"""Reading a reply in any format: its values, and the records, counts and links at a path."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from orchestrate import lazy
from orchestrate.batching import well_formed
from orchestrate.connectors.messages import Reply, Request, header_in
from orchestrate.connectors.multipart import BatchPart, change_sets, in_request_order, is_multipart
from orchestrate.data import (
    Document,
    Element,
    Row,
    check_jsonpath,
    check_xpath,
    evident_format,
    jsonpath,
    limits,
    local_name,
    to_json,
    to_text,
    xpath,
)
from orchestrate.data.json_tree import JSON_STRING
from orchestrate.errors import InputError
from orchestrate.options import TEXT, Kind, to_whole

HEADER = "header:"
_JSON_STRING = lazy.pattern(JSON_STRING + b"?")
_JSON_LINES = lazy.pattern(rb"\s*+\{[^\n]*+(?:(?<=\})|(?<=\}\r))\n\{")  # No one JSON value starts so.
_ROOT_STEP = lazy.pattern(r"/[^\W\d][\w.:-]*(?=/[^|]*$)")


def _reply_path(value: object) -> str:
    path = TEXT.convert(value).strip()
    if not path.startswith(HEADER):
        (check_jsonpath if format_for(path) == "json" else check_xpath)(path)
    return path


REPLY_PATH = Kind("JSONPath or XPath", {"type": "string"}, _reply_path)


def format_for(path: str) -> str:
    return "json" if path.startswith("$") else "xml"


class ReplyReader:
    """One reply, parsed once. The path decides the format, since servers often mislabel it."""

    def __init__(self, reply: Reply, namespaces: Mapping[str, str], request: Request | None = None) -> None:
        self.reply, self._namespaces = reply, namespaces
        self.payload = _parts_as_json(reply, request) if is_multipart(reply.content_type) else reply.payload
        if self.payload.format == "text" and not reply.is_web_page:
            start = self.payload.utf8[:200].decode(errors="replace")
            self.payload = self.payload.relabelled(evident_format(start, is_template=True))
        if self.payload.format == "json" and _JSON_LINES.match(self.payload.content):
            self.payload = self.payload.relabelled("jsonl")

    @property
    def is_plainly_well_formed(self) -> bool:
        """A quick look, with no tree built. Where it says no, `values` tells why."""
        if self.payload is self.reply.payload is not self.reply.document:  # It was parsed for its envelope.
            return True
        format, content = self.payload.format, self.payload.utf8
        if format in ("json", "jsonl"):
            if not content.isascii():
                content = self.payload.text.encode()
            _refuse_deep_json(content)
        return not well_formed(content, format)

    def top(self, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
        """Some of the outermost members. In XML they are the root, its attributes and its children."""
        if self.payload.format == "xml" and self.payload.content.strip():
            root = self.payload.tree
            members = {local_name(name): text for name, text in root.items() if is_wanted(local_name(name))}
            wanted = (each for each in (root, *root.iterchildren("*")) if is_wanted(local_name(each.tag)))
            return members | {local_name(each.tag): _plain(each) for each in wanted}
        values = self.values if self.payload.format == "json" else None
        return {name: values[name] for name in filter(is_wanted, values)} if isinstance(values, dict) else {}

    @cached_property
    def values(self) -> Any:
        """The content as dicts, lists and scalars, whatever its format. Raises InputError if it is broken."""
        document = self.payload
        if not document.content.strip() or document.format not in ("json", "xml", "jsonl", "csv", "text"):
            return None
        if document.format in ("json", "jsonl"):
            _refuse_deep_json(document.utf8)
        if document.format == "json":
            return document.tree
        if document.format == "xml":
            return {local_name(document.tree.tag): _plain(document.tree)}
        if document.format == "text":
            return document.utf8.decode(errors="replace").strip()
        return [
            row.tree if isinstance(row, Document) else dict(row) if isinstance(row, Row) else row
            for row in self.rows() or ()
        ]

    def rows(self) -> list[Any] | None:
        """The members of a reply that is itself a list: CSV, JSON Lines, a JSON array or multipart."""
        if self.payload.format in ("csv", "jsonl"):
            return list(self.payload.records()) if self.payload.content.strip() else []
        is_array = self.payload.format == "json" and self.payload.utf8.lstrip().startswith(b"[")
        return jsonpath(self.payload, "$[*]") if is_array else None

    def _document_for(self, path: str) -> Document:
        if self.payload.format != format_for(path):
            self.payload = self.payload.relabelled(format=format_for(path))
        return self.payload

    def records(self, path: str) -> list[Any] | None:
        """None if the reply has no such place. One object where a list was expected is one record."""
        if path in ("$", "$[*]") and self.payload.format in ("csv", "jsonl"):
            return self.rows()
        document = self._document_for(path)
        if document.format == "xml":
            root = _ROOT_STEP.match(path)
            is_other_document = root and not xpath(document, root[0], self._namespaces, elements=True)
            return None if is_other_document else xpath(document, path, self._namespaces, elements=True)
        _refuse_deep_json(document.utf8)
        # RFC 9535 would take `[*]` on a lone object as each of its values.
        holder = path if path.endswith("..[*]") else path.removesuffix("[*]")
        if not (found := jsonpath(document, holder)):
            return [] if _list_is_there(document, holder) else None
        return [record for value in found for record in _members(value)]

    def text(self, path: str) -> str | None:
        """The first match, or a header's value. None if there is no such place; a null is empty."""
        if path.startswith(HEADER):
            return self.reply.header(path.removeprefix(HEADER).strip())
        document = self._document_for(path)
        is_json = document.format == "json"
        found = jsonpath(document, path) if is_json else xpath(document, path, self._namespaces)
        if not found:
            return None
        return "" if found[0] is None else to_text(found[0]).strip()

    def count(self, path: str) -> int | None:
        if not (text := self.text(path)):
            return None
        try:
            return to_whole(text, minimum=0)
        except ValueError:
            raise InputError(f"{path} in the reply is not a count. Check the path.") from None


def _refuse_deep_json(content: bytes) -> None:
    if limits.nests_too_deep(content) and limits.nests_too_deep(_JSON_STRING.sub(b"", content)):
        raise InputError(limits.TOO_DEEP, code="limit")


def _plain(element: Element, depth: int = 1) -> Any:
    """A leaf's text, or else a dict of the attributes and children, with repeated ones in a list."""
    if depth > limits.MAX_DEPTH:
        raise InputError(limits.TOO_DEEP, code="limit")
    members: dict[str, Any] = {
        local_name(name): text for name, text in element.items() if "XMLSchema" not in name
    }
    for child in element.iterchildren("*"):
        name, value = local_name(child.tag), _plain(child, depth + 1)
        if name in members and not isinstance(members[name], list):
            members[name] = [members[name]]
        if name in members:
            members[name].append(value)
        else:
            members[name] = value
    text = (element.text or "").strip()
    return members | {"#text": text} if members and text else members or text


def _parts_as_json(reply: Reply, request: Request | None) -> Document:
    """A multipart reply as a JSON array, with each part's `status`, `headers` and `body`."""
    asked: list[list[BatchPart]] = []
    if request and is_multipart(sent_as := header_in(request.headers, "Content-Type") or ""):
        with suppress(InputError):
            asked = change_sets(sent_as, request.body)
    parts = in_request_order(change_sets(reply.content_type, reply.body), asked)
    if any(is_multipart(part.headers.get("content-type", "")) for part in parts):
        raise InputError("a part of it is itself a multipart reply.")
    bodies = [ReplyReader(Reply(200, part.headers, part.body), {}).values for part in parts]
    members = [
        {"status": part.status, "headers": part.headers, "body": body}
        for part, body in zip(parts, bodies, strict=True)
    ]
    return Document(to_json(members), "json", "reply")


def _list_is_there(document: Document, path: str) -> bool:
    """For `$.results[?@.failed]`: whether nothing matched merely because no member did."""
    holder, bracket, _ = path.partition("[*]" if "[*]" in path else "[?")
    return bool(bracket) and not holder.endswith(".") and bool(jsonpath(document, holder))


def _members(value: Any) -> list[Any]:
    if isinstance(value, Document) and value.content.lstrip().startswith(b"["):
        return jsonpath(value, "$[*]")
    return [] if value is None else [value]
