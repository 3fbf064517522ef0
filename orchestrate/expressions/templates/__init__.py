"""Templates: text with holes, each escaped for where it stands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, compress, count, repeat
from pathlib import Path
from typing import Any

from orchestrate.data import Chunk, Document, checked_text, format_of
from orchestrate.errors import EvaluationError, FlowError, Place
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.columns import Column, Columns, Markup, attempt, has_errors, in_lengths, mapped
from orchestrate.expressions.escaping import ANYWHERE_IN_XML, Escaper, Unescaped, XmlAttribute, checked_url
from orchestrate.expressions.evaluation import Invocation, Term
from orchestrate.expressions.expression import Program, all_located, located
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.templates.layout import HoleLayout, Placed, skeleton
from orchestrate.expressions.templates.members import Members
from orchestrate.expressions.templates.parser import Each, Hole, If, Pieces, TemplateParser, Text, With
from orchestrate.expressions.usage import RecordUsage
from orchestrate.expressions.values import as_list, condition

_MEMBERS_AT_A_TIME = 20_000


class TextTemplate(Program):
    """Text in the template language, parsed at once, or a Python function that returns the whole text."""

    def __init__(self, text: str | Callable[..., Any], place: Place | None = None) -> None:
        self.place = place
        self.format: str | None = None
        self._layouts: dict[tuple[str, bool], HoleLayout] = {}
        self._took_markup = False
        if callable(text):
            self.source, self.tree = text, Pieces(Hole(PythonFunction(text)))
        else:
            self.source = str.__str__(text).removeprefix("\ufeff")
            parser = TemplateParser(self.source, place)
            self.tree, self._added_syntax = parser.whole(), parser.additions

    @classmethod
    def from_file(cls, path: str | Path) -> TextTemplate:
        """A template in a UTF-8 file, less the file's final line break."""
        try:
            text = Path(path).read_bytes().decode()
        except OSError as error:
            raise FlowError(f"cannot read this template: {error.strerror}.", path) from None
        except UnicodeDecodeError:
            raise FlowError("this template is not UTF-8. Save it as UTF-8.", path) from None
        template = cls(text.removesuffix("\n").removesuffix("\r"), Place(str(path)))
        template.format = format_of(Path(path).name)
        return template

    def __reduce__(self) -> tuple[Any, ...]:
        return TextTemplate, (self.source, self.place), {"format": self.format}

    def _layout(self, format: str, escape: bool = True) -> HoleLayout:
        key = format, escape and not callable(self.source)
        if key not in self._layouts:
            self._layouts[key] = HoleLayout(self.tree, *key, self.place)
        return self._layouts[key]

    def skeleton(self, format: str) -> str:
        """The template's own text with a harmless value in each hole, to check before any record."""
        return "" if callable(self.source) else skeleton(self._layout(format).parts)

    def is_safe_markup(self, format: str) -> bool:
        """Whether all that it has rendered so far is well-formed if its skeleton is.

        Ask after rendering: the answer turns false for good once a hole has held a document or raw text.
        """
        return self._layout(format).is_safe and not self._took_markup

    def render(self, scope: Scope, format: str, written: list[Any] | None = None) -> str:
        """Its own texts and its holes' values are added to `written`, in order."""
        text = self._render(self._layout(format, scope.dialect.escapes).parts, scope, written)
        try:
            return checked_url(text) if format == "url" else text
        except EvaluationError as error:
            raise located(error, self.source, self.place) from None

    def render_chunk(self, chunk: Chunk, scope: Scope, format: str, loop_name: str) -> list[Any]:
        """For each record, its text in UTF-8 or its EvaluationError."""
        return self.render_columns(Columns(chunk, scope, RecordUsage(loop_name)), format)

    def render_columns(self, columns: Columns, format: str) -> list[Any]:
        return self._columns(self._layout(format, columns.scope.dialect.escapes).parts, columns)

    def _render(self, parts: list[Placed], scope: Scope, written: list[Any] | None) -> str:
        return "".join([self._text(part, scope, written) for part in parts])

    def _text(self, part: Placed, scope: Scope, written: list[Any] | None = None) -> str:
        node, escaper, bodies = part
        if isinstance(node, Text):
            if written is not None:
                written.append(node.text)
            return node.text
        if isinstance(node, With):
            return self._render(bodies[0], node.inner_scope(scope), written)
        value = partial(self.value_of, node.parts[0], scope)
        if isinstance(node, Each):
            scopes = (scope.child(**{node.keys[0]: member}) for member in value(_members, "#each"))
            return "".join(self._render(bodies[0], inner, written) for inner in scopes)
        if isinstance(node, If):
            return self._render(bodies[0 if value(condition) else 1], scope, written)
        return str(value(partial(self._write, escaper, written=written)))

    def _write(self, escaper: Escaper, value: Any, written: list[Any] | None = None) -> str:
        if written is not None:
            written.append(value)
        if type(value) is not str and escaper.is_markup(value):
            self._took_markup = True
        if isinstance(value, bytes) and callable(self.source):
            value = Document(value, "text").text
        return checked_text(escaper.write(value))

    def _columns(self, parts: list[Placed], columns: Columns) -> Column:
        pieces: list[Any] = []
        failed = False
        for part in parts:
            if isinstance(part.node, Text):
                pieces.append(repeat(part.node.text.encode(), columns.count))
            else:
                column, has_failed = self._column(part, columns)
                pieces.append(column)
                failed |= has_failed
        if failed:
            return mapped(lambda *row: b"".join(row), *map(list, pieces))
        texts = map(b"".join, zip(*pieces, strict=True)) if pieces else repeat(b"", columns.count)
        has_text = any(isinstance(part.node, Text) and part.node.text.strip() for part in parts)
        return Markup(texts) if has_text else list(texts)

    def _column(self, part: Placed, columns: Columns) -> tuple[Column, bool]:
        """The bytes that a hole or a block gives for each record, and whether some are errors instead."""
        node, escaper, bodies = part
        if isinstance(node, Hole):
            if (written := _written_from_source_bytes(node.parts[0], escaper, columns)) is not None:
                return written, False
            values = columns.of(node.parts[0])
            if (written := escaper.write_plain(values)) is not None:
                return written, False
            column = all_located(self._write_each(escaper, values), node.parts[0].source, self.place)
        elif isinstance(node, If):
            tests = all_located(columns.tests(node.parts[0]), node.parts[0].source, self.place)
            column = columns.branch(tests, [partial(self._columns, body) for body in bodies])
        elif isinstance(node, Each) and columns.reads.varies(node):
            column = self._each(node, bodies[0], columns)
        else:
            column = columns.for_each_record(node, lambda scope: self._text(part, scope).encode())
        return column, has_errors(column)

    def _each(self, node: Each, body: list[Placed], columns: Columns) -> Column:
        """The body for all the members of many records at once."""
        column: Column = []
        for lists in _in_portions(_listed(node, columns)):
            owners = columns.some(range(len(column), len(column) + len(lists)))
            counts = [0 if isinstance(each, EvaluationError) else len(each) for each in lists]
            members = list(chain.from_iterable(compress(lists, counts)))
            positions = list(chain.from_iterable(map(repeat, count(), counts)))
            texts = self._columns(body, Members(owners, positions, node.keys[0], members)) if members else []
            own = in_lengths(texts, counts)
            if has_errors(texts) or has_errors(lists):
                lists = all_located(lists, "#each", self.place)
                column += map(_joined_or_error, lists, own)
            else:
                column += map(b"".join, own)
        return column

    def _write_each(self, escaper: Escaper, values: Column) -> Column:
        """The plain texts still go together; each other value goes alone."""
        together = escaper.write_all([value if type(value) is str else "" for value in values])

        def alone(value: Any) -> Any:
            written = value if isinstance(value, EvaluationError) else attempt(self._write, escaper, value)
            return written.encode() if isinstance(written, str) else written

        if together is None:
            return list(map(alone, values))
        return [text if type(v) is str else alone(v) for text, v in zip(together, values, strict=True)]


def _written_from_source_bytes(value: Term, escaper: Escaper, columns: Columns) -> list[bytes] | None:
    """Write a hole that is one field from the source's bytes, with no Python value for each record."""
    if (joined := columns.joined(value)) is not None:
        return escaper.write_joined(joined, columns.count)
    if isinstance(escaper, Unescaped) and (texts := columns.before_xml_escaping(value)) is not None:
        return XmlAttribute("\"'").write_all(texts)
    if isinstance(escaper, Unescaped) and isinstance(value, Invocation) and value.name == ".escapeXml":
        values = columns.of(value.parts[0])
        if set(map(type, values)) == {str}:
            return ANYWHERE_IN_XML.write_all(values)
    return None


def _listed(node: Each, columns: Columns) -> Iterable[Any]:
    """Each record's members, or its error. As in the body, each is read as it would be alone."""
    alone = Members(columns, range(columns.count), "", [None] * columns.count)
    values = alone.of(node.parts[0])
    return (each if isinstance(each, list | EvaluationError) else attempt(_members, each) for each in values)


def _in_portions(lists: Iterable[Any]) -> Iterator[Column]:
    """Each record may repeat a whole table, so that a chunk's members would not fit in memory."""
    portion, members = [], 0
    for each in lists:
        portion.append(each)
        members += len(each) if type(each) is list else 0
        if members >= _MEMBERS_AT_A_TIME:
            yield portion
            portion, members = [], 0
    yield portion


def _joined_or_error(members: Any, texts: Column) -> Any:
    return next((each for each in (members, *texts) if isinstance(each, EvaluationError)), None) or b"".join(
        texts
    )


def _members(value: object) -> Any:
    if isinstance(value, Document) and value.format == "csv":
        value = value.records()
    return as_list(value)
