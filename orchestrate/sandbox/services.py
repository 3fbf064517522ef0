"""The SOAP services on offer, each read from a WSDL: the sandbox's own, and any that it is given."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from orchestrate.connectors import Wsdl
from orchestrate.connectors.soap.schema import Schema, SchemaNode
from orchestrate.data import local_name
from orchestrate.errors import FlowError
from orchestrate.options import Options, everything_in
from orchestrate.sandbox import wsdl as outline
from orchestrate.sandbox.soap import WD, WORKDAY, Element, validation_fault

MOST_ERRORS_SHOWN = 100


class Service:
    def __init__(
        self,
        name: str,
        replies: dict[str, str],
        schemas: Callable[[], list[tuple[str, Element]]],
        combined: Callable[[], Element],
        document: Callable[[str], bytes],
    ) -> None:
        self.name = name
        self.replies = replies  # The root of each operation's reply, by that of its request.
        self.document = document  # Gives the WSDL for a service at this address.
        self._schemas, self._combined = schemas, combined
        self._roots: dict[str, SchemaNode] = {}
        self._lock = threading.Lock()  # A compiled schema has one error log.

    def root(self, element: str) -> SchemaNode:
        with self._lock:
            if element not in self._roots:
                self._roots[element] = self._schema.root(element)
            return self._roots[element]

    def validate(self, request: Element) -> None:
        with self._lock:
            if not self._compiled.validate(request):
                errors = islice(self._compiled.error_log, MOST_ERRORS_SHOWN)
                raise validation_fault([(error.message, error.path) for error in errors])

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self._schemas())

    @cached_property
    def _compiled(self) -> etree.XMLSchema:
        return etree.XMLSchema(self._combined())


class ServedOperation(NamedTuple):
    service: Service
    element: str

    @property
    def name(self) -> str:
        return local_name(self.element).removesuffix("_Request")

    @property
    def request(self) -> SchemaNode:
        return self.service.root(self.element)

    @property
    def reply(self) -> SchemaNode | None:
        """None if it is one-way."""
        element = self.service.replies[self.element]
        return self.service.root(element) if element else None


class Services:
    """A given WSDL takes the place of the sandbox's own for the operations that it has."""

    def __init__(self, files: Iterable[str | Path]) -> None:
        self._files: set[Path] = set()
        self.given: list[Service] = []
        self.add(files)

    def add(self, files: Iterable[str | Path]) -> None:
        for file in (Path(each).resolve() for each in files):
            if file not in self._files:
                self.given.append(_from_file(file))
                self._files.add(file)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(service.name for service in self.given), *outline.services()]))

    def named(self, name: str) -> list[Service]:
        own = [_own(name)] if name in outline.services() else []
        return [*(service for service in self.given if service.name == name), *own]

    def operation(self, service: str, element: str) -> ServedOperation | None:
        """Several services offer some operations, so a given WSDL answers under any service's name."""
        offering = (each for each in (*self.given, *self.named(service)) if element in each.replies)
        found = min(offering, key=lambda each: (each not in self.given, each.name != service), default=None)
        return ServedOperation(found, element) if found else None


def wsdls_named_in(flow: Options) -> list[Path]:
    """The WSDL files that a flow and its children name."""
    named = (getattr(part, "wsdl", None) for part in everything_in(flow) if isinstance(part, Options))
    return list(dict.fromkeys(file for file in named if isinstance(file, Path)))


@cache
def _own(name: str) -> Service:
    def schema() -> Element:
        return etree.fromstring(outline.schema(name))

    replies = {f"{WD}{each}_Request": WD + outline.response(each) for each in outline.services()[name]}
    return Service(name, replies, lambda: [(WORKDAY, schema())], schema, lambda at: outline.wsdl(name, at))


def _from_file(file: Path) -> Service:
    def download(address: str) -> bytes:
        fix = "Save that file beside the WSDL, and import it by its name."
        raise FlowError(f"it imports {address}, and the sandbox calls no server. {fix}", file)

    wsdl = Wsdl(file, download)
    replies = {
        element: wsdl.reply_element(name)
        for name in wsdl.operations
        if (element := wsdl.request_element(name))
    }

    def document(address: str) -> bytes:
        root = etree.fromstring(wsdl.documents[0], etree.XMLParser(resolve_entities=False, huge_tree=True))
        for element in root.iterfind("{*}service/{*}port/{*}address"):
            element.set("location", address)
        return etree.tostring(root, encoding="UTF-8", xml_declaration=True)

    return Service(next(iter(wsdl.ports), file.stem), replies, wsdl.schemas, wsdl.combined_schema, document)
