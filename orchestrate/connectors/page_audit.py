"""Checking that a paged read is whole."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

from orchestrate.connectors.paging import Paging
from orchestrate.connectors.redaction import redact_url
from orchestrate.connectors.selection import Selection
from orchestrate.data import Document, to_text
from orchestrate.errors import InputError, counted
from orchestrate.expressions import Scope

_CHANGED = "The data may have changed during the read. Run again, in an order that edits do not change."


class Audit:
    """Holds a read to what the server has stated, and stops it before a record is passed on twice."""

    def __init__(self, paging: Paging, scope: Scope, name: str) -> None:
        self._paging, self._scope, self._name = paging, scope, name
        self.read = 0
        self._total: int | None = None
        self._root: str | None = None
        self._pages: dict[bytes, int] = {}
        self._keys: set[str] = set()

    @property
    def is_complete(self) -> bool:
        return self._total is not None and self.read >= self._total

    def incomplete(self, cause: str) -> InputError:
        message = f"the read is incomplete after {counted(self.read, 'record')}: {cause}"
        return InputError(message, self._name, code="incomplete_read")

    def note_total(self, page: Selection, path: str | None, required: bool = True) -> None:
        total = page.count(path) if path and page.reply.body.strip() else None
        if path and required and total is None and self._total is None:
            raise self.incomplete(f"the reply has no total at {path}. Check the path.")
        if total is not None and self._total not in (None, total):
            raise self.incomplete(f"the stated total went from {self._total:,} to {total:,}. {_CHANGED}")
        self._total = self._total if total is None else total

    def note_page(self, page: Selection, records: list[Any], number: int, pointer: str) -> None:
        """A cursor may be used again, so a repeat is known by its records; an empty page, by its pointer."""
        if page.payload.format == "xml" and page.reply.body.strip():
            root = str(page.payload.tree.tag)
            if self._root not in (None, root):
                raise self.incomplete(f"page {number} is a {root}, where the first was a {self._root}.")
            self._root = root
        if not (records or pointer):
            return
        contents = (r.content if isinstance(r, Document) else repr(r).encode() for r in records)
        digest = sha256(b"\0".join(contents) if records else f"via {pointer}".encode()).digest()
        if (earlier := self._pages.setdefault(digest, number)) == number:
            return
        paging = self._paging
        if pointer:
            raise self.incomplete(f"the next {paging.style} {redact_url(pointer)} repeats page {earlier}.")
        parameter = paging.parameter or "Page"
        raise self.incomplete(
            f'page {number} repeats page {earlier}. Check that the server takes "{parameter}".'
        )

    def admit(self, count: int, records: list[Any]) -> None:
        if key := self._paging.key:
            self._note_keys([to_text(key.evaluate(self._scope.child(item=record))) for record in records])
        if self._total is not None and self.read + count > self._total:
            raise self.incomplete(f"the server states {self._total:,} records, but gives more. {_CHANGED}")
        self.read += count

    def _note_keys(self, keys: list[str]) -> None:
        repeated = []
        for key in keys:
            if key in self._keys:
                repeated.append(key)
            self._keys.add(key)
        if repeated:
            distinct, total = len(self._keys), self._total or 0
            cause = f'{distinct:,} distinct, key "{repeated[0]}" seen twice'
            if total > distinct:
                cause += f", {total - distinct:,} missing of the stated {total:,}"
            raise self.incomplete(f"{cause}. {_CHANGED}")

    def close(self) -> None:
        if self._total is not None and not self.is_complete:
            raise self.incomplete(f"the server states {self._total:,} records, but has no more pages.")
