"""Typed reads at an XPath or a JSONPath: stringAtXPath and its kin."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from orchestrate.data import Document, Field, jsonpath, read_field, to_number, to_numbers, xpath
from orchestrate.errors import EvaluationError, MissingValue
from orchestrate.expressions.escaping import XmlAttribute
from orchestrate.expressions.functions.signatures import define
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import XmlEscaped, as_flag, as_moment, as_text, unexpected

Convert = Callable[[Any], Any]


class LeafReader(NamedTuple):
    """A function that is one read of a Field and a finish, so that a source can do the read by the chunk."""

    field: Callable[[str], Field]
    convert: Convert
    keeps_text: bool
    absent: Callable[..., Any] | None  # The result, from the default, where there is no leaf.
    by_reference: Convert | None = None  # In place of `convert`, where Workday's reference differs.

    def finish(self, scope: Scope, leaf: Any, path: str | None, *default: Any) -> Any:
        if leaf is None and self.field == Field.xpath and not scope.dialect.has_nil:
            leaf = ""
        if self.absent and (leaf is None or isinstance(leaf, MissingValue)):
            return self.absent(*default)
        if isinstance(leaf, EvaluationError):
            raise leaf
        if leaf is None:
            raise MissingValue(f"the value at {path} is null.")
        if self.by_reference and scope.dialect.follows_reference:
            return self.by_reference(leaf)
        return self.convert(leaf)

    def read(self, scope: Scope, document: Document, path: str, *default: Any) -> Any:
        try:
            leaf = read_field(document, self.field(path), scope.namespaces)
        except MissingValue as missing:
            return self.finish(scope, missing, path, *default)
        return self.finish(scope, leaf, path, *default)


LEAF_READERS: dict[str, LeafReader] = {}
LIST_READERS: dict[str, Convert] = {}  # Those that give every leaf at an XPath.


def _leaf(
    signature: str,
    doc: str,
    convert: Convert,
    absent: Any = None,
    or_default: str = "",
    by_reference: Any = None,
) -> None:
    """`or_default` describes a twin that takes a default."""
    if or_default:
        twin = signature.replace("(", "WithDefault(").replace(")", ", default: Any)")
        _leaf(
            twin,
            f"{or_default}, or the default.",
            convert,
            lambda default: default,
            by_reference=by_reference,
        )
    field = Field.xpath if signature.startswith("Xml") else Field.jsonpath
    name = signature[signature.index(".") : signature.index("(")]
    LEAF_READERS[name] = reader = LeafReader(field, convert, name.startswith(".string"), absent, by_reference)
    define(signature, doc, lambda scope, *values: reader.read(scope, *values))


def _only(kind: Any, wanted: str, value: Any) -> Any:
    """JSON values have types of their own, and are not converted."""
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise unexpected(value, f"a JSON {wanted}")
    return value


def _moment(kind: type, zoned: bool, wanted: str, value: Any) -> Any:
    moment = as_moment(value)
    if type(moment) is not kind or zoned != (getattr(moment, "tzinfo", None) is not None):
        raise EvaluationError(f'"{value}" is not {wanted}.')
    return moment


def _local_date(value: Any) -> Any:
    """A tenant's own dates carry an offset, which Workday's date functions do not take."""
    if len(as_text(value).strip()) > len("yyyy-MM-dd"):
        raise EvaluationError(f'"{value}" is not a date without a time or an offset.')
    return _moment(date, False, "a date", value)


def _succeeds(convert: Convert, value: Any) -> bool:
    try:
        convert(value)
    except EvaluationError:
        return False
    return True


def _xml_escaped(value: Any) -> str:
    return XmlEscaped(XmlAttribute("\"'").escape(as_text(value)))


def _xml_leaves(convert: Convert, scope: Scope, document: Document, path: str) -> list[Any]:
    return _converted(convert, scope, xpath(document, path, scope.namespaces))


def leaves_in_batch(scope: Scope, name: str, batch: Any, path: object) -> list[Any] | None:
    """`batch.numbersAtXPath(path)` or its kin, where the records can give that without a parse."""
    from orchestrate.data.xml.shapes import texts_in_frame

    frame = batch.frame
    if frame.format != "xml" or frame.separator.strip() or scope.namespaces or type(path) is not str:
        return None
    texts = texts_in_frame(frame.header, batch.fragments, frame.footer, path)
    return texts and _converted(LIST_READERS[name], scope, texts)


def _converted(convert: Convert, scope: Scope, found: list[Any]) -> list[Any]:
    if convert is to_number and set(map(type, found)) == {str}:
        return to_numbers(found)
    found = [leaf if leaf is not None or scope.dialect.has_nil else "" for leaf in found]
    return [leaf if leaf is None else convert(leaf) for leaf in found if not isinstance(leaf, Document)]


def _json_leaves(convert: Convert, document: Document, path: str) -> list[Any]:
    found = jsonpath(document, path)
    if len(found) == 1 and isinstance(found[0], Document) and found[0].text.lstrip().startswith("["):
        found = jsonpath(found[0], "$[*]")
    return [convert(leaf) for leaf in found]


_XML_TYPES: dict[str, tuple[Convert, str]] = {
    "string": (as_text, "text"),
    "number": (to_number, "a number"),
    "bigDecimal": (to_number, "a number"),
    "boolean": (as_flag, "a Boolean"),
    "date": (partial(_moment, date, False, "a date"), "a date"),
    "dateTime": (partial(_moment, datetime, False, "a date-time without a zone"), "a local date-time"),
    "zonedDateTime": (partial(_moment, datetime, True, "a date-time with a zone"), "a zoned date-time"),
}
for _type, (_convert, _noun) in _XML_TYPES.items():
    _doc, _strict = f"The first leaf at the path, as {_noun}", _local_date if _type == "date" else None
    _leaf(f"Xml.{_type}AtXPath(path: XPath)", f"{_doc}.", _convert, or_default=_doc, by_reference=_strict)
    if "ate" in _type:
        _name, _doc = _type[0].upper() + _type[1:], f"Whether the first leaf at the path is {_noun}."
        _leaf(
            f"Xml.is{_name}AtXPath(path: XPath)",
            _doc,
            partial(_succeeds, _convert),
            bool,
            by_reference=_strict and partial(_succeeds, _strict),
        )
    else:
        LIST_READERS[f".{_type}sAtXPath"] = _convert
        define(
            f"Xml.{_type}sAtXPath(path: XPath)",
            f"Every leaf at the path, as {_noun}.",
            partial(_xml_leaves, _convert),
        )

_leaf("Xml.stringAtXPathOrEmptyString(path: XPath)", 'The first leaf at the path, or "".', as_text, str)
_leaf("Xml.isValueAtXPath(path: XPath)", "Whether there is a leaf at the path.", lambda _: True, bool)
_leaf(
    "Xml.xmlString(path: XPath)",
    "The first leaf at the path, escaped for XML.",
    _xml_escaped,
    or_default="The escaped leaf",
)
define(
    "Xml.xmlStrings(path: XPath)",
    "Every leaf at the path, escaped for XML.",
    partial(_xml_leaves, _xml_escaped),
)

for _type, _kind in {"string": str, "number": int | Decimal, "boolean": bool}.items():
    _convert, _doc = partial(_only, _kind, _type), f"The {_type} at the path"
    _leaf(
        f"Json.{_type}AtJsonPath(path: JsonPath)",
        f"{_doc}; another type is an error.",
        _convert,
        or_default=_doc,
    )
    define(
        f"Json.{_type}sAtJsonPath(path: JsonPath)",
        f"Every {_type} at the path.",
        partial(_json_leaves, _convert),
    )

_leaf("Json.bigDecimalAtJsonPath(path: JsonPath)", "The number, quoted or not, at the path.", to_number)
_leaf(
    "Json.stringAtJsonPathOrEmptyString(path: JsonPath)",
    'The string at the path, or "" if there is nothing. Another type gives its text; in an export, "".',
    as_text,
    str,
    by_reference=lambda value: value if isinstance(value, str) else "",
)
