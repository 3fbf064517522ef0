"""The exports of one folder, which find each other by id and by name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrate.errors import FlowError
from orchestrate.flows.exports.children import SUBFLOW
from orchestrate.flows.exports.envelope import read_export
from orchestrate.flows.exports.exported import ExportedFlow
from orchestrate.flows.exports.flow import translate_flow
from orchestrate.flows.exports.tenant import own_tenant_file, read_tenant_file, tenant_file_for
from orchestrate.flows.exports.translation import Translation

MAX_CHAIN = 16


class App:
    def __init__(self, tenant_file: Path | None = None) -> None:
        """`tenant_file` is for the first export, in place of the one beside it."""
        self._tenant_file = tenant_file
        self._translations: dict[Path, Translation] = {}
        self._open: list[Translation] = []

    def flow(self, path: Path) -> ExportedFlow:
        translation = self.translate(path)
        flow = ExportedFlow.of(translation.placed(translation.data))
        flow.translation = translation
        return flow

    def translate(self, path: Path, caller: Translation | None = None) -> Translation:
        """Each file is translated once, so a flow may run itself."""
        if (identity := path.resolve()) in self._translations:
            return self._translations[identity]
        if len(self._open) > MAX_CHAIN:
            raise FlowError(f"exports run one another more than {MAX_CHAIN} deep.", path)
        export, own = read_export(path), own_tenant_file(path)
        if caller is None:
            tenant = read_tenant_file(self._tenant_file or tenant_file_for(path))
        elif own.is_file() and export.fields.get("type") != SUBFLOW:
            tenant = read_tenant_file(own)
        else:
            tenant = caller.tenant
        self._translations[identity] = translation = Translation(self, path, export, tenant)
        self._open.append(translation)
        translate_flow(translation, is_launched=caller is None or tenant is not caller.tenant)
        self._open.pop()
        return translation

    def callers(self, translation: Translation) -> Iterator[Translation]:
        """A flow that is being translated and, if it is a subflow, those that it runs as part of."""
        for caller in reversed(self._open[: self._open.index(translation) + 1]):
            yield caller
            if caller.export.fields.get("type") != SUBFLOW:
                return

    def subflow(self, folder: Path, flow_id: str) -> Path:
        for path in sorted(folder.glob("*.suborchestration")):
            with suppress(FlowError):  # A broken neighbour is no concern of this flow.
                if flow_id in map(read_export(path).fields.get, ("id", "name")):
                    return path
        raise ValueError(f'no readable .suborchestration in {folder} has the id "{flow_id}". Put it there.')

    def named(self, folder: Path, name: str) -> Path | None:
        return next((path for path in folder.glob("*.orchestration") if path.stem == name), None)
