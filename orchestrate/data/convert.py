"""The one way that a value becomes text, a number, JSON or a fragment of markup."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, InvalidOperation
from io import IOBase
from itertools import chain, repeat
from typing import Any, cast

import msgspec
from lxml import etree

from orchestrate.data import limits
from orchestrate.data.csv_escapes import escaped_cell
from orchestrate.data.document import Document, Record
from orchestrate.data.row import PLAIN_NUMBER, Row, loosely, untraced
from orchestrate.data.values import fields_of_object, is_table, plain
from orchestrate.data.xml_tree import NIL, Element, is_nil, leaf_text, legal_tag, local_name, serialised
from orchestrate.errors import EvaluationError

CSV_SEPARATORS = ",;\t|"
_AS_WRITTEN = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[InvalidOperation])
HALF_A_PAIR = "the value holds half of a surrogate pair, which is not a character."
_MARK = b"<?_?>"
_ONE_ELEMENT_EACH = "count(*) = $count and count(processing-instruction()) = $count and not(text())"
_NOT_LISTS = (str, bytes, bytearray, memoryview, Document, IOBase)


def to_text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is int and value.bit_length() <= 64:
        return str(value)
    value = plain(value)
    if isinstance(value, str):
        return cast(str, untraced(value))
    if value is None:
        raise EvaluationError('the value is null, which has no text. Give a default with .orElse("").')
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal | int):
        return format(to_number(value), "f")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Document):
        return str(value.tree) if value.format == "json" and value.utf8.startswith(b'"') else value.text
    if isinstance(value, Mapping | list | tuple):
        return to_json(value).decode()
    if type(value).__module__.startswith("orchestrate."):
        return str(value)
    if fields_of_object(value) is not None:
        return to_json(value).decode()
    if isinstance(value, bytes | bytearray | memoryview):
        raise EvaluationError(
            "the value is bytes, which have no one text. Decode them, or give them as Base64."
        )
    kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
    raise EvaluationError(f"the value is of the type {kind}, which has no text. Convert it, as with `map`.")


def to_texts(values: list[Any]) -> list[str]:
    """`to_text` of each, with one test for them all where they are texts, or numbers with no exponent."""
    kinds = set(map(type, values))
    if kinds == {str}:
        return values
    if kinds <= {int, Decimal}:
        if kinds == {int} and max(map(int.bit_length, values)) <= 64:
            return list(map(str, values))
        texts = list(map(str, map(Decimal, values) if int in kinds else values))
        is_plain = not "".join(texts).encode().translate(None, b"-.0123456789")
        if is_plain and max(map(len, texts), default=0) < limits.MAX_DIGITS:
            return texts
    return list(map(date.isoformat if kinds == {date} else to_text, values))


def cell_texts(cells: Sequence[Any]) -> list[str]:
    """`to_texts`, with null as an empty cell."""
    kinds = set(map(type, cells))
    if type(None) in kinds:
        return ["" if cell is None else to_text(cell) for cell in cells]
    return list(cells) if kinds == {str} else to_texts(list(cells))


def checked_text(text: str) -> str:
    """The text, if UTF-8 can hold it."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        raise EvaluationError(HALF_A_PAIR) from None
    return text


def to_number(value: Any) -> Decimal:
    if isinstance(value, str):
        if PLAIN_NUMBER.fullmatch(value):
            return Decimal(value)
        if not value.strip():
            fix = "Fill it in or filter it out."
            raise EvaluationError(f"the value is empty, where a number is needed. {fix}")
        raise EvaluationError(f'"{checked_text(value[:40])}" is not a plain number. Write it like 1234.56.')
    if type(value) is not Decimal and isinstance(value := plain(value), str):
        return to_number(value)
    if isinstance(value, Document) and value.format == "xml":
        if (text := leaf_text(value.tree)) is None:
            child = local_name(next(value.tree.iterchildren("*")).tag)
            fix = f"Name one of them, such as {child}."
            raise EvaluationError(f"the value has child elements, where a number is needed. {fix}")
        return to_number(text)
    if isinstance(value, Document) and value.format == "json":
        return to_number(value.tree)
    if isinstance(value, Mapping):
        raise EvaluationError("the value has fields of its own, where a number is needed. Name one of them.")
    if isinstance(value, bool) or not isinstance(value, Decimal | int):
        kind = "null" if value is None else f"a {type(value).__name__}"
        raise EvaluationError(f"the value is {kind}, where a number is needed.")
    number = Decimal(value)
    if not number.is_finite():
        fix = " If it means that there is none, make it None." if number.is_nan() else ""
        raise EvaluationError(f"the value is {number}, where a number is needed.{fix}")
    if abs(number.adjusted()) > limits.MAX_DIGITS:
        raise EvaluationError(f"the number has more than the limit of {limits.MAX_DIGITS:,} digits.")
    return number


def to_numbers(values: list[Any]) -> list[Decimal]:
    """`to_number` of each, with one test for them all where they are plain texts or plain decimals."""
    kinds = set(map(type, values))
    if kinds == {str} and not "".join(values).encode("ascii", "replace").translate(None, b"+-.0123456789"):
        with suppress(InvalidOperation):
            return list(map(_AS_WRITTEN.create_decimal, values))
    are_finite = kinds == {Decimal} and all(map(Decimal.is_finite, values))
    if are_finite and max(map(abs, map(Decimal.adjusted, values))) <= limits.MAX_DIGITS:
        return values
    return list(map(to_number, values))


def _members(value: Any, is_record: bool = True) -> Mapping[Any, Any] | None:
    """The named parts of a value that is not a document. Any object may be a record, but not a field."""
    if isinstance(value, Mapping):
        return value
    if (fields := fields_of_object(value)) is not None:
        return fields
    is_ours = type(value).__module__.startswith("orchestrate.")
    if (is_record or is_ours) and hasattr(value, "__dict__") and not isinstance(value, Iterable):
        return {name: member for name, member in vars(value).items() if not name.startswith("_")} or None
    return None


def _in_field(name: Any, error: EvaluationError) -> EvaluationError:
    return EvaluationError(f'field "{name}": {error}', code=error.problems[0].code)


def _is_list(value: Any) -> bool:
    """A frame is none, since iterating it gives its columns."""
    return isinstance(value, Iterable) and not isinstance(value, _NOT_LISTS) and not is_table(value)


def to_json(value: Any, repeating: Iterable[str] = (), *, is_record: bool = False) -> bytes:
    """JSON is kept as written. In XML, the children named in `repeating` are lists however many occur."""
    try:
        return msgspec.json.encode(_for_json(value, tuple(repeating), is_record))
    except UnicodeEncodeError:
        raise EvaluationError(HALF_A_PAIR) from None


def _for_json(value: Any, repeating: tuple[str, ...], is_record: bool = False) -> Any:
    if type(value) is str or (value := plain(value)) is None:
        return value
    if isinstance(value, str | bool):
        return str.__str__(value) if isinstance(value, str) else value
    if isinstance(value, Decimal | int):
        return msgspec.Raw(to_text(value))
    if isinstance(value, Document):
        if value.format == "json":
            if not isinstance(value, Record):
                _ = value.tree  # refuses malformed JSON
            return msgspec.Raw(value.utf8.strip())
        if value.format == "xml":
            return _element_members(value.tree, repeating)
        return value.text if value.format in ("text", "binary") else _for_json(value.records(), repeating)
    if _holds_only_texts(value):
        return value
    if (members := _members(value, is_record)) is None:
        return (
            [_for_json(each, repeating, is_record) for each in value] if _is_list(value) else to_text(value)
        )
    converted = {}
    for name, member in members.items():
        try:
            converted[to_text(name)] = _for_json(member, repeating)
        except EvaluationError as error:
            raise _in_field(name, error) from None
    return converted


def _holds_only_texts(value: Any) -> bool:
    kind = type(value)
    return (kind is list and {*map(type, value)} == {str}) or (
        kind is dict and {*map(type, value.values())} == {str} == {*map(type, value)}
    )


def _element_members(element: Element, repeating: tuple[str, ...], top: bool = True) -> Any:
    if is_nil(element):
        return None
    text = leaf_text(element)
    if text is not None and not element.attrib and not (top and repeating):
        return text
    members: dict[str, Any] = {f"@{local_name(name)}": value for name, value in element.items()}
    children: dict[str, list[Any]] = {name: [] for name in repeating if top}
    for child in element.iterchildren("*"):
        children.setdefault(local_name(child.tag), []).append(_element_members(child, repeating, top=False))
    for name, values in children.items():
        members[name] = values if name in repeating or len(values) > 1 else values[0]
    text = (element.text or "") + "".join(child.tail or "" for child in element)
    return members | {"#text": text} if text.strip() else members


def commonest_separator(text: str) -> str:
    """That of a heading or a template. It is a comma if there is none."""
    return max(CSV_SEPARATORS, key=text.count)


def csv_cell(text: str, separator: str = ",", quote: str = '"') -> str:
    """The text, quoted if it holds the separator, the quote or a line break."""
    if separator in text or quote in text or "\n" in text or "\r" in text:
        return quote + text.replace(quote, 2 * quote) + quote
    return text


def csv_cells(texts: list[str], separator: str, quote: str, escape: str | None) -> list[str]:
    """Each text, quoted if it must be."""
    if csv_cell(whole := "".join(texts), separator, quote) is whole:  # Most need no quote at all.
        return texts
    quoted = [csv_cell(text, separator, quote) for text in texts]
    if escape and escape != quote:
        pairs = zip(texts, quoted, strict=True)
        return [text if text is cell else escaped_cell(text, quote, escape) for text, cell in pairs]
    return quoted


def csv_line(cells: Iterable[Any], separator: str = ",", quote: str = '"', escape: str | None = None) -> str:
    """One row with no line ending. Null is an empty cell."""
    texts = [cell if type(cell) is str else _cell_text(cell) for cell in cells]
    texts = csv_cells(texts, separator, quote, escape)
    return 2 * quote if texts == [""] else separator.join(texts)


def _cell_text(cell: Any) -> str:
    return "" if (cell := plain(cell)) is None else to_text(cell)


def csv_record(names: Iterable[Any], cells: Sequence[Any], separator: str = ",") -> str:
    """`csv_line`, with an error that names the column."""
    try:
        return csv_line(cells, separator)
    except EvaluationError:
        for name, cell in zip(names, cells, strict=False):
            try:
                _cell_text(cell)
            except EvaluationError as error:
                raise _in_field(name, error) from None
        raise


def to_markup(value: Any, format: str) -> bytes:
    """A record as a fragment in UTF-8: an XML element, a JSON value, or a line without its ending."""
    if format in ("json", "jsonl"):
        return to_json(value, is_record=True)
    value = plain(value)
    if format == "xml":
        if isinstance(value, Document) and value.format == "xml":
            return value.content if isinstance(value, Record) else serialised(value.tree)
        try:
            return serialised(_element("Item", value, is_record=True))
        except UnicodeEncodeError:
            raise EvaluationError(HALF_A_PAIR) from None
        except ValueError:
            raise EvaluationError("the value holds a control character, which XML cannot carry.") from None
    if format != "csv" and not isinstance(value, Row):
        return checked_text(to_text(value)).encode()
    return checked_text(csv_record(fields_of_record(value) or (), list(_cells(value)))).encode()


def to_markups(values: list[Any], format: str) -> list[bytes]:
    """`to_markup` of each, for XML, JSON or text, in one go where the values are alike."""
    kinds = set(map(type, values))
    with suppress(UnicodeError):  # One by one, the value at fault is found.
        if format == "text" and kinds <= {str, int, Decimal}:
            return list(map(str.encode, to_texts(values)))
        if format == "json" and kinds <= {int, Decimal}:
            return list(map(str.encode, to_texts(values)))
        if format == "json" and kinds == {str}:
            return list(map(msgspec.json.encode, values))
        if format == "json" and kinds == {Row} and (dicts := _as_dicts(values)):
            return list(map(msgspec.json.encode, dicts))
        if format == "xml" and kinds == {Record} and {value.format for value in values} == {"xml"}:
            return [value._content for value in values]
        if (
            format != "json"
            and kinds == {Document}
            and (contents := Document.utf8_of_each(values, own := values[0].format))
        ):
            return markups_of(contents, own, format) or [to_markup(value, format) for value in values]
    return [to_markup(value, format) for value in values]


def _as_dicts(rows: list[Any]) -> list[Any] | None:
    """The rows as dicts, if they hold only texts, under one header whose names differ."""
    headers, cells = {row.header for row in rows}, [row.cells for row in rows]
    names = rows[0].header.names
    is_plain = len(headers) == 1 and len({*map(loosely, names)}) == len(names)
    if not (is_plain and set(map(type, chain.from_iterable(cells))) == {str}):
        return None
    return list(map(dict, map(zip, repeat(names), cells)))


def markups_of(contents: list[bytes], own: str, format: str) -> list[bytes] | None:
    """`to_markup` of documents in plain UTF-8, or None if they must be taken one by one."""
    with suppress(UnicodeError, etree.XMLSyntaxError):
        if format == "text":  # A JSON text stands for its value, and bytes may be no text at all.
            has_a_json_text = own == "json" and any(content[:1] == b'"' for content in contents)
            return contents if b"\n".join(contents).decode() and not has_a_json_text else None
        return _written_back(contents) if own == format == "xml" else None
    return None


def _written_back(contents: list[bytes]) -> list[bytes] | None:
    """XML elements are parsed and serialised all at once, with a mark between two."""
    joined = _MARK.join(stripped := list(map(bytes.rstrip, contents, repeat(b" \t\r\n"))))
    if joined.count(b"<?") >= len(contents) or b"<!" in joined or not all(stripped):
        return None
    root = etree.fromstring(b"<_>%b%b</_>" % (joined, _MARK), etree.XMLParser(resolve_entities=False))
    is_one_each = root.xpath(_ONE_ELEMENT_EACH, count=len(contents))
    return serialised(root)[3:-4].split(_MARK)[:-1] if is_one_each else None


def fields_of_record(value: Any) -> Mapping[Any, Any] | None:
    """The named parts of any record, or None for a plain value."""
    return _members(_parsed(value))


def _parsed(value: Any) -> Any:
    """`plain`, with XML and JSON as their members."""
    if isinstance(value := plain(value), Document) and value.format in ("xml", "json"):
        return _element_members(value.tree, ()) if value.format == "xml" else value.tree
    return value


def _cells(value: Any) -> Iterable[Any]:
    if isinstance(value, Row):
        return value.cells
    if (members := fields_of_record(value)) is not None:
        return [member for _, member in members.items()]
    if isinstance(value, Document) and value.format == "json":
        value = value.tree
    return value if _is_list(value) else [value]


def _element(name: str, value: Any, is_record: bool = False) -> Element:
    value = plain(value)
    element = etree.Element(legal_tag(name))
    if isinstance(value, Document) and value.format == "json":
        value = value.tree
    if value is None:
        element.set(NIL, "true")
    elif isinstance(value, Document) and value.format == "xml":
        element.append(etree.fromstring(serialised(value.tree)))
    elif (members := _members(value, is_record)) is not None:
        for key, member in members.items():
            member = plain(member)
            repeats = member if _is_list(member) and _members(member) is None else [member]
            try:
                element.extend([_element(to_text(key), repeat) for repeat in repeats])
            except EvaluationError as error:
                raise _in_field(key, error) from None
    elif _is_list(value):
        element.extend([_element("Item", member) for member in value])
    else:
        element.text = to_text(value)
    return element


def to_python(value: Any, decimals: Callable[[Decimal], Any] = Decimal) -> Any:
    """A value as plain dicts, lists and scalars. Python's own floats, dates and bytes stay as they are."""
    if type(value) in (str, float):
        return value
    if isinstance(value := _parsed(value), Decimal):
        return decimals(value)
    if (members := _members(value, is_record=False)) is not None:
        return {name: to_python(member, decimals) for name, member in members.items()}
    return [to_python(member, decimals) for member in value] if isinstance(value, list | tuple) else value
