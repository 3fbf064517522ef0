"""What a run's flow says about its records: their key, their schema and each field's column."""

from __future__ import annotations

from collections import deque
from functools import cached_property
from pathlib import Path
from typing import Any

from orchestrate.connectors.soap.schema import Schema, SchemaNode
from orchestrate.connectors.soap.wsdl import XSD
from orchestrate.connectors.wsdls import load_wsdl
from orchestrate.data import parse_xml
from orchestrate.engine.flow import FlowModel
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression
from orchestrate.options import everything_in
from orchestrate.reconcile.columns import columns_in, columns_read, mapped_columns
from orchestrate.reconcile.trees import TEXT, FieldPath
from orchestrate.steps.loops import OverRecords
from orchestrate.steps.request import RequestStep

_DEEPEST_RECORD = 4


class Declared:
    """Everything is optional, since the flow may have been built in Python, or have changed."""

    def __init__(self, flow: FlowModel | None, loop: str, step: str) -> None:
        loops = (part for part in (everything_in(flow) if flow else ()) if isinstance(part, OverRecords))
        self._loop: Any = next((each for each in loops if each.name == loop), None)
        steps = everything_in(self._loop) if self._loop else ()
        self.step = next(
            (each for each in steps if isinstance(each, RequestStep) and each.name == step), None
        )

    @property
    def key(self) -> Expression | None:
        return getattr(self._loop, "key", None)

    @cached_property
    def _columns(self) -> dict[FieldPath, str]:
        rules = getattr(self._loop, "group_by", ())
        groups = {rule.name or "key": ", ".join(columns_read(rule.value.tree, {})) for rule in rules}
        fold, mapping = getattr(self._loop, "fold", None), getattr(self._loop, "mapping", None)
        if mapping is not None and mapping.outline is not None:
            return mapped_columns(mapping.outline.request)
        if fold is not None and fold.item is not None:
            return columns_in([fold.item], groups) | columns_in([fold.header, fold.item], groups)
        return columns_in([self.step.text if self.step else None], groups)

    def column_of(self, path: FieldPath) -> str:
        """For a path from the top of what was sent."""
        path = tuple(name for name in path if name != TEXT)
        return self._columns.get(path, "")

    @property
    def has_template(self) -> bool:
        """Otherwise records are sent as they are, and a field is its own column."""
        fold = getattr(self._loop, "fold", None)
        return bool((fold and (fold.item or fold.value)) or self._columns or getattr(self._loop, "map", None))

    @property
    def has_own_text(self) -> bool:
        """Whether the step fills in a template of its own, with no fold to give it the records."""
        return bool(self.step and self.step.text and not getattr(self._loop, "fold", None))

    def schema_of(self, root: FieldPath) -> SchemaNode | None:
        """The declaration of the element at this path, by the write's WSDL file or its XSD."""
        for top in self._tops() if root else ():
            waiting = deque([top])
            while waiting:
                if (node := waiting.popleft()).name == root[-1] and node.base is None:
                    return node
                if len(node.path) < _DEEPEST_RECORD:
                    waiting += (each for each in node.elements if not each.name.endswith("Reference"))
        return None

    def _tops(self) -> list[SchemaNode]:
        described = getattr(self._loop, "mapping", None) or self.step
        location, operation = getattr(described, "wsdl", None), getattr(described, "operation", None)
        if isinstance(location, Path):
            wsdl = load_wsdl(location)
            names = (
                [operation]
                if operation
                else [each for each in wsdl.operations if not each.startswith("Get_")]
            )
            schema = Schema(wsdl.schemas())
            return [schema.root(element) for name in names if (element := wsdl.request_element(name))]
        if not (xsd := (self.step and self.step.schema) or getattr(self._loop, "schema", None)):
            return []
        root = parse_xml(xsd.read_bytes(), str(xsd))
        if root.find(f"{XSD}import") is not None or root.find(f"{XSD}include") is not None:
            return []
        namespace = root.get("targetNamespace", "")
        try:
            schema = Schema([(namespace, root)])
            return [
                schema.root(f"{{{namespace}}}{each.get('name')}")
                for each in root.iterchildren(f"{XSD}element")
            ]
        except FlowError:
            return []
