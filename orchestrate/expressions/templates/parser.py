"""The tree of a template, and its parser."""

from __future__ import annotations

import re
from collections.abc import Sequence

from orchestrate import lazy
from orchestrate.errors import Place, counted, did_you_mean
from orchestrate.expressions.evaluation import Bound, Term
from orchestrate.expressions.parser import Parser

# A line that ends in one backslash joins the next; in two, it drops the next line's indentation too.
_MARK = lazy.pattern(r"\\\\\r?\n[ \t]*|\\\r?\n|\\\{\{|\{\{(?!\{)")
_ELSE = lazy.pattern(r"\s*else\b")
_BLOCKS = ("if", "each", "with", "alias", "function", "template")


class Text(Term):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class Hole(Term):
    """{{ expression }}"""


class Pieces(Term):
    """Texts, holes and blocks that follow one another."""


class If(Term):
    """A test, and the bodies for true and for false."""


class With(Bound):
    """A body with local names: #with, #alias, or a use of a #template."""


class Each(Bound):
    """A body for each member of the first part."""


class TemplateParser(Parser):
    def __init__(self, text: str, place: Place | None) -> None:
        super().__init__(text, place)
        self.defined: dict[str, tuple[list[str], Term]] = {}

    def whole(self) -> Term:
        return self._run("")

    def _run(self, block: str) -> Pieces:
        """The parts up to the tag that closes or divides the open block, which is left unread."""
        self.nesting += 1
        self.within_limits()
        start, outer_locals = self.at, dict(self.locals)
        parts: list[Term] = []
        while mark := _MARK.search(self.text, self.at):
            _add_text(parts, self.text[self.at : mark.start()] + ("{{" if mark[0] == "\\{{" else ""))
            self.at = mark.end()
            if mark[0] != "{{":
                continue
            if self.ahead(_ELSE) or self.accept("/"):
                if not block:
                    self.fail("no block is open here.", mark.start())
                self.at = mark.start()
                break
            if self.text.startswith("!", mark.end()):
                self._comment()
            elif not self.accept("#"):
                parts.append(self._hole())
            elif self.accept("alias"):
                parts.append(self._alias(block))
                break
            elif node := self._block():
                parts.append(node)
        else:
            if block:
                self.fail(f"this #{block} is never closed with {{{{/{block}}}}}.", start)
            _add_text(parts, self.text[self.at :])
            self.at = len(self.text)
        self.nesting, self.locals = self.nesting - 1, outer_locals
        self.within_limits(run := Pieces(*parts))
        return run

    def _comment(self) -> None:
        closing = "--}}" if self.text.startswith("!--", self.at) else "}}"
        if (end := self.text.find(closing, self.at)) < 0:
            self.fail(f"this comment is never closed with {closing}.")
        self.at = end + len(closing)

    def _hole(self) -> Term:
        value = self._tag()
        return value if isinstance(value, With) else Hole(value)

    def _tag(self) -> Term:
        start = self.at
        value = self.expression()
        self.expect("}}")
        holds_a_template = any(isinstance(node, With) for node in value.walk())
        if holds_a_template and not isinstance(value, With):
            self.fail("a named template writes text and has no value. Give it {{ }} of its own.", start)
        return value

    def _close(self, block: str) -> None:
        start = self.at
        if not all(self.accept(token) for token in ("{{", "/", block, "}}")):
            self.fail(f"expected {{{{/{block}}}}} here.", start)

    def _block(self) -> Term | None:
        start, block = self.at, self.name()
        if block not in _BLOCKS:
            self.fail(f"there is no block #{block}.{did_you_mean(block, _BLOCKS)}", start)
        outer_locals = dict(self.locals)
        node: Term | None = None
        if block == "if":
            node = self._if()
        elif block in ("each", "with"):
            node = self._over(block)
        else:
            self._definition(block)
        self._close(block)
        self.locals = outer_locals
        return node

    def _if(self) -> If:
        self.nesting += 1
        test = self._tag()
        when_true, when_false = self._run("if"), Pieces()
        if self.ahead(re.compile(r"\{\{\s*else\b")):
            self.additions.add("{{else}}")
            self.expect("{{")
            self.expect("else")
            if self.accept("if"):
                when_false = Pieces(self._if())
            else:
                self.expect("}}")
                when_false = self._run("if")
        self.nesting -= 1
        return If(test, when_true, when_false)

    def _over(self, block: str) -> Term:
        value, key = self.expression(), f"#{self.at}"
        self.locals["this",] = key
        if self.accept("as"):
            name = self.name()
            self.locals |= {(name,): key, ("item", name): key}
        self.expect("}}")
        return (Each if block == "each" else With)([key], [value], self._run(block))

    def _alias(self, open_block: str) -> With:
        """An alias lasts to the end of the block that it stands in."""
        name, key = self.name(), f"#{self.at}"
        self.expect("}}")
        value = self._lone_expression()
        self._close("alias")
        self.locals["alias", name] = key
        return With([key], [value], self._run(open_block))

    def _lone_expression(self) -> Term:
        self.expect("{{")
        return self._tag()

    def _definition(self, block: str) -> None:
        name = self.name()
        keys: list[str] = []
        if self.accept("("):
            while not self.accept(")"):
                if keys:
                    self.expect(",")
                parameter = self.name()
                self.at += len(self.ahead(re.compile(r"\s*:[^,)}]*")))  # Types are not checked.
                keys.append(key := f"#{self.at}")
                self.locals |= {(parameter,): key, ("data", name, parameter): key}
        self.expect("}}")
        body = self._lone_expression() if block == "function" else self._run(block)
        self.defined[f"{block}.{name}"] = keys, body

    def named(self, name: str, start: int) -> Term:
        if name not in ("function", "template") or not self.accept("."):
            return super().named(name, start)
        full_name = f"{name}.{self.name()}"
        if full_name not in self.defined:
            self.fail(f"{full_name} is not defined above.{did_you_mean(full_name, self.defined)}", start)
        keys, body = self.defined[full_name]
        arguments: Sequence[Term] = self.listed(")") if self.accept("(") else []
        if len(arguments) != len(keys):
            self.fail(f"{full_name} takes {counted(len(keys), 'argument')}, not {len(arguments)}.", start)
        return (Bound if name == "function" else With)(keys, arguments, body)


def _add_text(parts: list[Term], text: str) -> None:
    if parts and isinstance(parts[-1], Text):
        parts[-1].text += text
    elif text:
        parts.append(Text(text))
