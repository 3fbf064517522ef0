"""Finding records, counts and links in a reply by a path."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from orchestrate.connectors.messages import Reply
from orchestrate.data import Document, check_jsonpath, check_xpath, jsonpath, to_text, xpath
from orchestrate.errors import InputError
from orchestrate.options import TEXT, Kind, to_whole

HEADER = "header:"
_ROOT_STEP = re.compile(r"/[^\W\d][\w.:-]*(?=/[^|]*$)")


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

    def __init__(self, reply: Reply, namespaces: Mapping[str, str]) -> None:
        self.reply, self._namespaces = reply, namespaces
        self.payload = reply.payload

    def _document_for(self, path: str) -> Document:
        if self.payload.format != format_for(path):
            self.payload = self.payload.relabelled(format=format_for(path))
        return self.payload

    def records(self, path: str) -> list[Any] | None:
        """None if the reply has no such place. One object where a list was expected is one record."""
        document = self._document_for(path)
        if document.format == "xml":
            root = _ROOT_STEP.match(path)
            is_other_document = root and not xpath(document, root[0], self._namespaces, elements=True)
            return None if is_other_document else xpath(document, path, self._namespaces, elements=True)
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


def _list_is_there(document: Document, path: str) -> bool:
    """For `$.results[?@.failed]`: whether nothing matched merely because no member did."""
    holder, bracket, _ = path.partition("[*]" if "[*]" in path else "[?")
    return bool(bracket) and not holder.endswith(".") and bool(jsonpath(document, holder))


def _members(value: Any) -> list[Any]:
    if isinstance(value, Document) and value.content.lstrip().startswith(b"["):
        return jsonpath(value, "$[*]")
    return [] if value is None else [value]
