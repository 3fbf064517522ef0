"""Text to tree, by recursive descent.

A parser generator would cost a sixth of a small run's whole time just to import, and its lexer would need
modes for the expressions inside s"..${}.." and {{ }}, which here are plain recursion.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NoReturn

from orchestrate import lazy
from orchestrate.data import check_jsonpath, check_xpath
from orchestrate.errors import FlowError, Place, counted, did_you_mean
from orchestrate.expressions.evaluation import (
    Binary,
    Choice,
    Concatenation,
    Index,
    Invocation,
    Lenient,
    ListOf,
    Literal,
    Local,
    Member,
    Name,
    Not,
    Term,
    text_literal,
)
from orchestrate.expressions.functions import QUALIFIERS, table
from orchestrate.expressions.numbers import MAX_DIGITS

MAX_DEPTH = 100
MAX_PARTS = 100_000
MAX_LENGTH = 5_000_000

_BLANKS = lazy.pattern(r"\s*")
_NAME = lazy.pattern(r"[^\W\d]\w*")
_NUMBER = lazy.pattern(r"[0-9]+(\.[0-9]+)?")
_QUOTE = lazy.pattern(r"""(s?)("{3}|"|')""")
_OPERATOR = lazy.pattern(r"\|\||&&|[=!<>]=|[-+*/%<>]")
_IN_STRING = lazy.pattern(r"""\\u[0-9a-fA-F]{4}|\\.|\$[{$]|"{3}(?!")|["']""", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", '"': '"', "'": "'", "\\": "\\"}
_LEVELS = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_WORDS = {"true": True, "false": False, "null": None}
_LENIENT = (".orElse", ".exists", ".isMissing")
BATCH_FIELDS = (
    "number",
    "index",
    "count",
    "total",
    "isLast",
    "key",
    "first",
    "totals",
    "sum",
    "items",
    "bytes",
)
_PATH_CHECKS = {"XPath": check_xpath, "JsonPath": check_jsonpath}
_MEANT = {"=": "==", "and": "&&", "&": "&&", "or": "||", "|": "||", "in": "[a, b].contains(x)"}
# Functions that Workday documents and the table lacks, so that a message can tell them from typos.
_UNSUPPORTED = r"""
    resource\.pgpCredential | resourceData | intsys\.report(Xsd | XsdSimple | Wsdl)
  | \.(pgp\w+ | SHA256withRSA(Sign|Verify) | convertCharsetEncoding | overrideCharset
      | dispositionParam\w* | hasDispositionParam | filename | filePath)
"""


def literal(text: str) -> str:
    """Text as an expression."""
    return json.dumps(text, ensure_ascii=False)


class Parser:
    def __init__(self, text: str, place: Place | None) -> None:
        self.text, self.place, self.at, self.nesting = text, place, 0, 0
        self.additions: set[str] = set()  # Syntax that Workday's own language lacks.
        self.locals: dict[tuple[str, ...], str] = {}
        if len(text) > MAX_LENGTH:
            self.fail(f"this is longer than the limit of {MAX_LENGTH:,} characters.")

    def fail(self, cause: str, at: int | None = None) -> NoReturn:
        at = self.at if at is None else at
        line, column = self.text.count("\n", 0, at) + 1, at - self.text.rfind("\n", 0, at)
        where = f"line {line}, column {column}" if "\n" in self.text else f"column {column}"
        excerpt = self.text[max(at - column + 1, at - 60) : at + 40].partition("\n")[0].strip()
        raise FlowError(f"{cause} (At {where} of `{excerpt}`.)", place_inside(self.place, self.text, at))

    def whole(self) -> Term:
        node = self.expression()
        if self.skip_blanks() < len(self.text):
            self.expected('an operator or the end (a field with a blank in it is written item["Last Name"])')
        return node

    def skip_blanks(self) -> int:
        self.at += len(self.ahead(_BLANKS))
        return self.at

    def ahead(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        return found[0] if found else ""

    def accept(self, token: str) -> bool:
        self.skip_blanks()
        found = self.ahead(_NAME) == token if token.isalpha() else self.text.startswith(token, self.at)
        self.at += len(token) * found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.expected(f'"{token}"')

    def expected(self, what: str) -> NoReturn:
        found = self.ahead(_NAME) or self.text[self.at : self.at + 1]
        hint = f" Write {_MEANT[found.lower()]}." if found.lower() in _MEANT else ""
        if self.text.startswith("{{", self.at):
            hint = " An expression is written without {{ }}."
        shown = f'"{found}"' if found else "the end"
        self.fail(f"expected {what}, but found {shown}.{hint}")

    def name(self) -> str:
        self.skip_blanks()
        name = self.ahead(_NAME) or self.expected("a name")
        self.at += len(name)
        return name

    def within_limits(self, node: Term | None = None) -> None:
        if max(self.nesting, node.depth if node else 0) > MAX_DEPTH:
            self.fail(f"this nests deeper than the limit of {MAX_DEPTH} levels. Split it into steps.")
        if node and node.weight > MAX_PARTS:
            self.fail(f"this has more than the limit of {MAX_PARTS:,} parts. Split it into steps.")

    def expression(self, lowest: int = 0) -> Term:
        """An expression whose operators all bind at least as tightly as the level `lowest`."""
        self.nesting += 1
        self.within_limits()
        start, node = self.at, self._operand()
        while True:
            self.within_limits(node)
            self.skip_blanks()
            symbol = self.ahead(_OPERATOR)
            if _PRECEDENCE.get(symbol, -1) < lowest:
                break
            self.at += len(symbol)
            node = _operation(symbol, node, self.expression(_PRECEDENCE[symbol] + 1))
        self.nesting -= 1
        node.source = self.text[start : self.at].strip()
        return node

    def _operand(self) -> Term:
        if self.accept("!"):
            return Not(self.expression(len(_LEVELS)))
        for sign in "-+":
            if self.accept(sign):
                return Binary(sign, Literal(0), self.expression(len(_LEVELS)))
        if self.accept("if"):
            self.expect("(")
            test = self.expression()
            self.expect(")")
            when_true = self.expression()
            self.expect("else")
            return Choice(test, when_true, self.expression())
        node = self._primary()
        while True:
            node = Local(self.locals[node.path]) if node.path in self.locals else node
            self.within_limits(node)
            if self.accept("."):
                node = self._member(node)
            elif self.accept("["):
                node = self._index(node)
            else:
                return node

    def _primary(self) -> Term:
        start = self.skip_blanks()
        if quote := _QUOTE.match(self.text, self.at):
            return self._string(quote)
        if number := self.ahead(_NUMBER):
            if len(number) > MAX_DIGITS:
                self.fail(f"this number has more than the limit of {MAX_DIGITS:,} digits.")
            self.at += len(number)
            return Literal(Decimal(number) if "." in number else int(number))
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if self.accept("["):
            self.additions.add("list literals")
            return ListOf(*self.listed("]"))
        return self.named(self.name(), start) if self.ahead(_NAME) else self.expected("a value")

    def named(self, name: str, start: int) -> Term:
        if name in _WORDS:
            if name == "null":
                self.additions.add("null")
            return Literal(_WORDS[name])
        if (name,) in self.locals:
            return Name(name, start)
        if name in QUALIFIERS and self.accept("."):
            name = f"{QUALIFIERS[name]}.{self.name()}"
        called = self.accept("(")
        if not called and "." not in name and name != "emptyString":
            return Name(name, start)
        call = self._call(name, self.listed(")") if called else [], start)
        step, output = (*map(text_literal, call.parts), None, None)[:2]
        if name == "data" and step and output:
            of_step = Member(Name("data", start), step, call.parts[0].at, quoted=True)
            return Member(of_step, output, call.parts[1].at, quoted=True)
        return call

    def _member(self, target: Term) -> Term:
        start = self.skip_blanks()
        name = self.name()
        if not self.accept("("):
            return Member(target, name, start)
        arguments = self.listed(")")
        if target.path[-1:] == ("batch",) and not arguments and name in BATCH_FIELDS:
            return Member(target, name, start, quoted=True)
        if name in ("and", "or") and len(arguments) == 1:  # The argument waits until it is needed.
            decided = Literal(name == "or")
            other = self._call(f".{name}", [Literal(name == "and"), *arguments], start)
            return Choice(target, *((other, decided) if name == "and" else (decided, other)))
        return self._call(f".{name}", [target, *arguments], start)

    def _index(self, target: Term) -> Term:
        self.additions.add("indexing")
        key = self.expression()
        self.expect("]")
        name = text_literal(key)
        if name and name.startswith("../"):
            self.fail(
                f'this is a path, not a field. Write .stringAtXPath("{name}"), or .stringAtJsonPath.', key.at
            )
        return Index(target, key) if name is None else Member(target, name, key.at, quoted=True)

    def listed(self, closing: str) -> list[Term]:
        members: list[Term] = []
        while not self.accept(closing):
            if members and not self.accept(","):
                self.expected(f'"," or "{closing}"')
            members.append(self.expression())
        return members

    def _call(self, name: str, parts: Sequence[Term], start: int) -> Invocation:
        call = Invocation(name, *parts)
        if not call.candidates:
            self.fail(_why_not(name, len(call.arguments)), start)
        for position, part in enumerate(parts):
            kinds = {f.types[min(position, len(f.types) - 1)] for f in call.candidates}
            if (path := text_literal(part)) is not None and len(kinds) == 1:
                self._check_path(kinds.pop(), path, start)
        if name == ".iterator" and len(parts) > 1 and (path := text_literal(parts[1])):
            self._check_path("JsonPath" if path.startswith("$") else "XPath", path, start)
        lenient = name in _LENIENT and call.candidates[0].receiver == "Any"
        return Lenient(name, *parts) if lenient else call

    def _check_path(self, kind: str, path: str, start: int) -> None:
        try:
            if kind in _PATH_CHECKS:
                _PATH_CHECKS[kind](path)
        except FlowError as error:
            self.fail(str(error), start)

    def _string(self, opening: re.Match[str]) -> Term:
        """Triple quotes keep backslashes as they are; `s` before the quote turns on ${ }."""
        interpolated, quote = opening.groups()
        if quote == "'":
            self.additions.add("single quotes")
        parts: list[Term] = []
        pieces: list[str] = []
        self.at = opening.end()
        while mark := _IN_STRING.search(self.text, self.at):
            pieces.append(self.text[self.at : mark.start()])
            token, self.at = mark[0], mark.end()
            if token.startswith(quote):
                self.at = mark.start() + len(quote)
                last = Literal(self._joined(pieces), opening.end())
                return Concatenation(*parts, last) if parts else last
            if token == "${" and interpolated:
                parts += [Literal(self._joined(pieces)), self.expression()]
                pieces = []
                self.expect("}")
            elif token[0] != "\\":
                pieces.append("$" if token == "$$" and interpolated else token)
            elif len(quote) == 3:
                pieces.append("\\")
                self.at = mark.start() + 1
            else:
                pieces.append(chr(int(token[2:], 16)) if len(token) == 6 else _ESCAPES.get(token[1], token))
        return self.fail(f"this text has no closing {quote}.", opening.start())

    def _joined(self, pieces: list[str]) -> str:
        try:  # Java writes a character beyond U+FFFF as two \u escapes.
            return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            self.fail("this text holds half of a surrogate pair.")


def _operation(symbol: str, left: Term, right: Term) -> Term:
    if symbol in ("&&", "||"):
        checked = Not(Not(right))  # The right side must be a Boolean too.
        arms = (checked, Literal(False)) if symbol == "&&" else (Literal(True), checked)
        return Choice(left, *arms)
    if symbol == "+" and any(
        isinstance(n, Concatenation) or text_literal(n) is not None for n in (left, right)
    ):
        return Concatenation(*(left.parts if isinstance(left, Concatenation) else [left]), right)
    return Binary(symbol, left, right)


def _why_not(name: str, count: int) -> str:
    shown = name.lstrip(".")
    if known := table().get(name):
        signatures = " or ".join(candidate.signature for candidate in known)
        return f"{shown} does not take {counted(count, 'argument')}. Write {signatures}."
    if re.fullmatch(_UNSUPPORTED, name, re.VERBOSE):
        return f"{shown} is a function of Workday's language that is not supported here."
    similar = [other.lstrip(".") for other in table() if other.startswith(".") == name.startswith(".")]
    return f'there is no function "{shown}".{did_you_mean(shown, similar)}'


def place_inside(start: Place | None, text: str, at: int) -> Place | None:
    """Where `text[at]` stands, for a text that begins at `start`; failing that, `start`.

    A file may indent, fold and escape the text, but all its other characters are there, in order.
    """
    if start is None or not text.strip():
        return start
    try:
        written = Path(start.file).read_text("utf-8-sig")
    except (OSError, ValueError):
        return start
    if not start.line and written.split() != text.split():  # Only a template's own file starts with it.
        return start
    lines_before = written.split("\n")[: max(start.line - 1, 0)]
    found = sum(len(line) + 1 for line in lines_before) + max(start.column - 1, 0) - 1
    for character in "".join(text[:at].split()) + text[at:].lstrip()[:1]:
        if (found := written.find(character, found + 1)) < 0:
            return start
    return Place(start.file, written.count("\n", 0, found) + 1, found - written.rfind("\n", 0, found))
