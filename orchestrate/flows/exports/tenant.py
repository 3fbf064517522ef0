"""The tenant file, which holds what Workday would supply, and what a flow needs from it."""

from __future__ import annotations

import re
import stat
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from orchestrate.engine.inputs import Reading
from orchestrate.errors import FlowError
from orchestrate.expressions.functions.tenant import SEQUENCED
from orchestrate.flows.yaml_file import read_yaml
from orchestrate.options import (
    ANYTHING,
    AS_WRITTEN,
    FLAG,
    PATH,
    TEXT,
    Kind,
    Options,
    beside_flow,
    choice,
    many,
    named,
    nested,
    option,
)

DEFAULT_CONNECTION = {
    setting: {"env": f"WORKDAY_{setting.upper()}"} for setting in ("url", "username", "password")
}
_FILES_OF_A_CONNECTION = ("ca_bundle", "client_cert", "client_key")
_NOUNS = {
    "parameters": "the launch parameter",
    "documents": "the input document",
    "attributes": "the attribute",
    "maps": "the integration map",
    "context": "the context value",
    "reports": "the report",
    "attachments": "the attachment",
    "fixed_width_formats": "the layout for the fixed-width format",
    "integrations": "the flow for the integration",
    "credentials": "the credential",
}
_SECTIONS_BY_CALL = {
    "intsys.reportPath": "reports",
    "intsys.attachment": "attachments",
    "resource.fixedWidthFormat": "fixed_width_formats",
}


def _connection(value: Any) -> dict[str, Any]:
    settings = named(AS_WRITTEN).convert(value)
    return settings | {
        name: beside_flow(settings[name]) for name in _FILES_OF_A_CONNECTION if name in settings
    }


_CONNECTION = Kind("connection", {"type": "object"}, _connection)


def _rows(value: Any) -> Any:
    return many(named(ANYTHING)).convert(value) if isinstance(value, list) else PATH.convert(value)


REPORT_ROWS = Kind("list of rows, or path", {"type": ["array", "string"]}, _rows)


class InputDocument(Options):
    """A file that is attached to the integration event."""

    shorthand = "file"

    file = option(PATH, "The file, unless it is given by --input.", None)
    labels = option(many(TEXT), "Its document tags.", [])
    read = option(nested(Reading), "How to read it.", {})
    id = option(TEXT, "Its document id, for an export that picks by id.", None)


class CustomReport(Options):
    """A report of the integration system, under its alias or its OWNER/NAME."""

    shorthand = "path"

    path = option(TEXT, "Its OWNER/NAME, if it is listed under an alias.", None)
    service = option(TEXT, "The report service that it belongs to.", None)
    rows = option(REPORT_ROWS, "Its rows in the sandbox, or a file of them.", None)


def _all_or_some(value: Any) -> bool | list[str]:
    return many(TEXT).convert(value) if isinstance(value, list) else FLAG.convert(value)


def _blank_or(kind: Kind[Any]) -> Kind[Any]:
    """A skeleton leaves these blank."""
    return Kind(kind.label, kind.schema, lambda value: None if value is None else kind.convert(value), kind)


_STEPS = Kind("true or list of text", {"type": ["boolean", "array"]}, _all_or_some)


class TenantFile(Options):
    """What a tenant would supply to an export."""

    is_private = False  # Not every user may read its file.

    parameters = option(named(ANYTHING), "Launch parameters, by label.", {})
    documents = option(named(nested(InputDocument)), "Input documents, by input name.", {})
    attributes = option(named(ANYTHING), "Integration attributes, by name.", {})
    maps = option(named(ANYTHING), "Integration maps, by name.", {})
    types = option(
        named(choice("text", "number", "boolean")), "The declared type of a parameter or an attribute.", {}
    )
    references = option(many(named(TEXT)), "For each object, its ids by type.", [])
    context = option(named(ANYTHING), "Values such as `tenant` and `appReferenceId`.", {})
    services = option(named(named(ANYTHING)), "Integration services, each with its own attributes.", {})
    reports = option(named(_blank_or(nested(CustomReport))), "Custom reports, by alias or OWNER/NAME.", {})
    attachments = option(named(_blank_or(PATH)), "The file of each attachment service.", {})
    labels = option(named(TEXT), "The WID of each document label.", {})
    fixed_width_formats = option(named(_blank_or(PATH)), "A layout file for each fixed-width format.", {})
    integrations = option(named(AS_WRITTEN), "The export that each integration id means.", {})
    connection = option(_CONNECTION, "The connection to Workday.", DEFAULT_CONNECTION)
    credentials = option(named(_CONNECTION), "A connection for each of the export's credentials.", {})
    wsdl = option(many(PATH), "WSDL files for the sandbox to serve.", [])
    skip_invalid = option(FLAG, "Set aside a record whose request is malformed, and send the others.", False)
    reject_unauthorized = option(FLAG, "A refused permission rejects its record, and the run goes on.", False)
    allow_failed_reads = option(_STEPS, "Let these steps, or all, go on from a refused read.", False)
    trust_status = option(_STEPS, "For these steps, or all, a 2xx is a success whatever it holds.", False)
    exact = option(FLAG, "CSV folds leave even the cells that a spreadsheet would run.", False)
    resend_delivered = option(_STEPS, "Let these steps, or all, send what an earlier run has sent.", False)
    ignore_fields = option(many(TEXT), "Fields, as Tag.field, that are not supported and change nothing.", [])

    def mistakes(self) -> Iterator[str]:
        for name, entries in self.maps.items():
            if not isinstance(entries, Mapping | None):
                yield f'the map "{name}" must be a mapping of keys to values.'
        for file in filter(None, self.attachments.values()):
            if not file.is_file():
                yield f"there is no attachment {file}."

    def shared(self) -> dict[str, Any]:
        """What becomes the flow's `tenant`, less the blanks of a skeleton."""
        sections: dict[str, Any] = {"references": self.references}
        for section in ("attributes", "maps", "context"):
            entries = getattr(self, section).items()
            sections[section] = {name: value for name, value in entries if value is not None}
        sections |= {"services": self.services, "labels": self.labels, "types": self.types}
        sections |= self._of_files()
        sections["reports"] = {
            alias: {"path": report.path or alias} | ({"service": report.service} if report.service else {})
            for alias, report in self.reports.items()
            if report
        }
        return {section: entries for section, entries in sections.items() if entries}

    def _of_files(self) -> dict[str, Any]:
        layouts = self.fixed_width_formats.items()
        return {
            "document_ids": {
                each.file.name: each.id for each in self.documents.values() if each.file and each.id
            },
            "attachments": {
                service: {"name": file.name, "content": b64encode(file.read_bytes()).decode()}
                for service, file in self.attachments.items()
                if file and file.is_file()
            },
            "fixed_width_formats": {name: str(file.absolute()) for name, file in layouts if file},
        }

    def report_rows(self) -> dict[str, Any]:
        reports = ((alias, each) for alias, each in self.reports.items() if each and each.rows is not None)
        return {report.path or alias: report.rows for alias, report in reports}

    def supplies(self, need: Need) -> bool:
        if need.section == "attributes" and any(need.name in each for each in self.services.values()):
            return True
        value = getattr(self, need.section).get(need.name)
        return value is not None and (not isinstance(value, InputDocument) or value.file is not None)


def own_tenant_file(export: Path) -> Path:
    return export.with_suffix(".tenant.yaml")


def tenant_file_for(export: Path) -> Path | None:
    return next(filter(Path.is_file, (own_tenant_file(export), export.with_name("tenant.yaml"))), None)


def read_tenant_file(path: Path | None) -> TenantFile:
    declared = (path and read_yaml(path)) or {}
    if not isinstance(declared, Mapping):
        raise FlowError("a tenant file is a mapping with sections such as `parameters`.", path)
    tenant = TenantFile.of(declared)
    tenant.is_private = bool(path and not path.stat().st_mode & stat.S_IROTH)
    return tenant


class Need(NamedTuple):
    """A value that an export reads, and the section of the tenant file that it belongs in."""

    section: str
    name: str

    def __str__(self) -> str:
        return f'{_NOUNS[self.section]} "{self.name}"'

    @property
    def is_input(self) -> bool:
        return self.section in ("parameters", "documents")


def need_of(call: str, arguments: list[Any]) -> tuple[Need, bool] | None:
    """What a call of this function reads from the tenant, and whether it fails without it."""
    qualifier, _, name = call.partition(".")
    has_default = bool(re.search(r"(With|Or)Default|[eE]xists", name))
    if name in ("getParam", "getParams", "getParamWithDefault", "hasParam") and not qualifier:
        section, key, has_default = "parameters", arguments[0], True
    elif call == "lp.sequencedValue":
        section, key = "parameters", arguments[-1] if arguments else SEQUENCED
    elif call.startswith(tuple(_SECTIONS_BY_CALL)) and arguments:
        section, key = (
            next(v for start, v in _SECTIONS_BY_CALL.items() if call.startswith(start)),
            arguments[0],
        )
    elif call == "intsys.integrationServiceExists":
        return None
    elif qualifier == "lp" and arguments:
        own_arguments = 1 + name.startswith(("referenceData", "numberParamWith", "descriptor"))
        section, key = "parameters", arguments[-own_arguments]
    elif qualifier in ("intsys", "attrstore") and arguments:
        is_map = name.startswith(("map", "stringMap"))
        section, key = "maps" if is_map else "attributes", arguments[0]
        has_default = name == "mapExists" if is_map else has_default
    elif qualifier in ("lp", "context", "bp") or call.startswith("system.apiGateway"):
        section, key = "context", name.removesuffix("WithDefault").removesuffix("AsDateTime")
    else:
        return None
    return (Need(section, key), not has_default) if isinstance(key, str) else None


def credential_from_environment(name: str) -> dict[str, Any]:
    prefix = re.sub(r"\W", "_", name).upper()
    return {"url": {"env": f"{prefix}_URL"}, "token": {"env": f"{prefix}_TOKEN"}}


def skeleton(needs: Iterable[Need], labels: Iterable[str]) -> dict[str, Any]:
    """A tenant file with an empty place for each need."""
    sections: dict[str, Any] = {}
    for section, name in needs:
        blanks = {
            "documents": {"file": None, "labels": list(labels)},
            "credentials": credential_from_environment(name),
        }
        sections.setdefault(section, {})[name] = blanks.get(section)
    return sections | {"connection": DEFAULT_CONNECTION}
