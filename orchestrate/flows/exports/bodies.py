"""The documents that an export makes: request and response bodies, JSON structures and CSV rows."""

from __future__ import annotations

import json
import re
from collections.abc import Container
from typing import Any, NamedTuple

from orchestrate.data import format_of
from orchestrate.flows.exports.envelope import Expr, Part, chosen
from orchestrate.flows.exports.names import hole
from orchestrate.flows.exports.translation import BUILT_IN, Data, Translation, present

_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\.?\[['"](.*?)['"]\]""")


class _Verbatim(str):
    """A part of a JSON template that goes in as it is."""


def text_format(media_type: str) -> str:
    format = format_of(media_type)
    return format if format in ("xml", "json", "csv") else "text"


def json_template(translation: Translation, key: str, mappings: list[Part]) -> str:
    """The skeleton, with a hole for each mapping."""
    content = translation.resource("fileLikeResources", key).get("content", str)
    try:
        root = {"$": json.loads(content, parse_float=_Verbatim, parse_int=_Verbatim)}
        for mapping in mappings:
            source = f"({translation.expression(mapping, 'expr')})"
            if _is_json(mapping.get("expr", Expr).type):
                value = hole(f"{source}.toJson()")
            else:
                value = '"' + hole(f"{source}.toString().escapeToJsonString()") + '"'
            _put(root, mapping.get("path", str), _Verbatim(value))
        return _written(root["$"], "\n")
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f'its JSON structure "{key}" cannot be read: {error}.') from None


def _is_json(type: Any) -> bool:
    """Whether a value of this type goes into JSON as other than a string."""
    name = type[0] if isinstance(type, list) and type else type
    return name in ("Number", "BigDecimal", "Boolean", "Json", "List", "Map", "Iterator")


def _put(root: Data, path: str, value: _Verbatim) -> None:
    steps = list(_PATH_STEP.finditer(path))
    keys = ["$", *(int(step[2]) if step[2] else step[1] or step[3] for step in steps)]
    holder: Any = root
    try:
        if "$" + "".join(step[0] for step in steps) != path:
            raise KeyError(path)
        for key in keys[:-1]:
            holder = holder[key]
        holder[keys[-1]] = value
    except (LookupError, TypeError):
        raise ValueError(f"its JSON structure has no place {path}.") from None


def _written(value: Any, line: str) -> str:
    inner = line + "  "
    if isinstance(value, dict) and value:
        members = (
            f"{_written(str(name), inner)}: {_written(member, inner)}" for name, member in value.items()
        )
        return f"{{{inner}{f',{inner}'.join(members)}{line}}}"
    if isinstance(value, list) and value:
        return f"[{inner}{f',{inner}'.join(_written(member, inner) for member in value)}{line}]"
    if isinstance(value, _Verbatim):
        return value
    return json.dumps(value, ensure_ascii=False).replace("{{", r"\u007b\u007b")


def pairs(translation: Translation, holder: Part, field: str, but: Container[str] = ()) -> dict[str, str]:
    """Headers or query parameters, as templates."""
    found = {}
    for pair in holder.parts(field):
        if (name := pair.get("name", str)) in found:
            raise ValueError(f'"{name}" is in its {field} twice, which is not supported.')
        if name not in but:
            found[name] = translation.text(pair, "value")
    return found


def _existing(translation: Translation, body: Part) -> Data:
    media_type = body.optional("contentType", str)
    return present(body=translation.expression(body, "dataRef"), content_type=media_type)


def _from_text(translation: Translation, body: Part) -> Data:
    media_type = body.optional("contentType", str)
    return present(text=translation.template(body, "message"), content_type=media_type)


def _from_json(translation: Translation, body: Part) -> Data:
    text = json_template(translation, body.get("template", str), body.parts("mappings"))
    return {"text": text, "content_type": "application/json"}


def _form_part(translation: Translation, part: Part) -> Data:
    extra = part.map("additionalDispositionParams")
    named = {"name": translation.text(part, "nameProp")} if part.optional("nameProp", Expr) else {}
    return present(
        body=translation.expression(part, "data"),
        content_type=part.optional("contentTypeOverride", str),
        disposition={name: translation.text(extra, name) for name in extra.fields} | named,
        headers=pairs(translation, part, "additionalHeaders"),
    )


def _from_parts(translation: Translation, body: Part) -> Data:
    parts = [_form_part(translation, part) for part in body.parts("parts")]
    return present(multipart=parts, content_type=body.optional("contentTypeOverride", str))


_BODIES = {
    "DataRefBody": _existing,
    "DataRefXmlBody": _existing,
    "CreateTextTemplateBody": _from_text,
    "CreateJsonBody": _from_json,
    "FormDataBody": _from_parts,
}


def body_options(translation: Translation, body: Part | None) -> Data:
    """As an http step takes them: `body`, `text` or `multipart`, and `content_type`."""
    return {} if body is None else chosen(body.tag, _BODIES, "body")(translation, body)


class CsvFormat(NamedTuple):
    columns: list[str]
    header: bool = True
    separator: str = ","
    quote: str = '"'
    escape: str | None = None

    @classmethod
    def of(cls, format: Part) -> CsvFormat:
        columns = sorted(format.parts("columns"), key=lambda column: column.get("index", int, 0))
        quote, escape = format.get("quoteChar", str, '"'), format.optional("escapeChar", str)
        return cls(
            [column.get("columnName", str) for column in columns],
            format.get("hasHeader", bool, False),
            format.get("separator", str, ","),
            quote,
            None if escape in ("", "\0", quote) else escape,
        )

    def reading_options(self) -> Data:
        names = {"heading" if self.header else "columns": self.columns}
        return present(
            header=self.header, separator=self.separator, quote=self.quote, escape=self.escape, **names
        )


def csv_format(translation: Translation, key: str) -> CsvFormat:
    translation.infer("CSV lines end in a line feed, and a format's escape character marks only quotes")
    if key.startswith(BUILT_IN):
        return CsvFormat(["Timestamp", "Severity", "Message", "Details"])
    return CsvFormat.of(translation.resource("csvFormats", key))


def csv_formats(translation: Translation) -> Data:
    formats = translation.export.map("resources").map("csvFormats")
    keys = (key for key in formats.fields if key not in translation.fixed_formats)
    return {key: CsvFormat.of(translation.resource("csvFormats", key)).reading_options() for key in keys}


def row(translation: Translation, cells: Part, columns: list[str]) -> dict[str, str]:
    """An expression for each column, in the format's order."""

    def cell(column: str) -> str | None:
        if isinstance(cells.fields.get(column), Part):
            return translation.optional_expression(cells.get(column, Part), "message")
        return translation.optional_expression(cells, column)

    for column, value in cells.fields.items():
        if value and column not in columns:
            raise ValueError(f'its format has no column "{column}".')
    return {column: cell(column) or '""' for column in columns}
