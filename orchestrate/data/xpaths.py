"""XPath: version 1 by lxml, and later versions by elementpath. No amount passes through floating point."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal
from functools import cache, lru_cache, partial, reduce
from itertools import islice
from typing import Any

from lxml import etree

from orchestrate import lazy
from orchestrate.data.convert import to_number
from orchestrate.data.document import Document, Record, element_record, element_value
from orchestrate.data.path_syntax import NAME, reach_of, tokens_of
from orchestrate.data.patterns import with_timed_patterns
from orchestrate.data.soap import NAMESPACES
from orchestrate.data.source import Field
from orchestrate.data.values import plain
from orchestrate.data.xml_tree import Element, end_tags, in_scope, last_branch, parse_xml
from orchestrate.errors import EvaluationError, FlowError

WELL_KNOWN = {"wd": "urn:com.workday/bsvc", "env": NAMESPACES["1.1"]}
DEFAULT_PREFIX = "_default"
_XPATH_1_CALL = lazy.pattern(
    "last|position|count|local-name|namespace-uri|name|string|concat|starts-with|contains|substring-before|"
    "substring-after|substring|string-length|normalize-space|translate|boolean|not|true|false|number|sum|"
    "floor|ceiling|round|text|node|comment|processing-instruction"
)
_INEXACT = (
    "calculates in floating point, which changes digits. "
    "Calculate outside the path, as in numbersAtXPath(..).sum() or numberAtXPath(..) * 2."
)
_OPERATORS = ("+", "-", "*", "div", "idiv", "mod")
_KEYWORDS = ("and", "or", "in", "return", "then", "else", "to", "satisfies")
_GIVES_A_VALUE_ON = lazy.pattern(
    "number|string|concat|substring.*|normalize-space|translate|floor|ceiling|round|abs|min|max|data"
)
_Bindings = tuple[tuple[str, str], ...]
_EXACT = Context(MAX_PREC)


def bindings(root: Element, namespaces: Mapping[str, str]) -> dict[str, str]:
    """Prefixes come from the flow, then from the document's root, then from the well-known ones."""
    return {**WELL_KNOWN, **in_scope(root), **namespaces}


def for_lxml(namespaces: Mapping[str, str]) -> dict[str, str]:
    return {prefix or DEFAULT_PREFIX: uri for prefix, uri in namespaces.items() if uri}


@lru_cache(maxsize=1024)
def as_xpath_1(path: str, has_default: bool) -> str | None:
    """The path for lxml, with a prefix on the names in the default namespace. None if it is not XPath 1."""
    tokens = tokens_of(path)
    written, operand_next = [], True
    for at, token in enumerate(tokens):
        following = tokens[at + 1 : at + 2]
        is_name = operand_next and bool(re.match(rf"{NAME}|\*", token))
        of_attribute = tokens[at - 1 : at] == ["@"] or tokens[max(at - 2, 0) : at] == ["attribute", "::"]
        if token == "$" or (is_name and following == ["("] and not _XPATH_1_CALL.fullmatch(token)):
            return None
        operand_next = not (is_name or token in (")", "]") or token[0] in "\"'.0123456789")
        if is_name and token.startswith("*:"):
            token = f"*[local-name()='{token[2:]}']"
        elif is_name and has_default and not of_attribute and following not in (["("], ["::"]):
            token = token if token == "*" or ":" in token else f"{DEFAULT_PREFIX}:{token}"
        written.append(token)
    rewritten = re.sub(r"""("[^"]*"|'[^']*')| ?(::|@) ?""", r"\1\2", " ".join(written))
    try:
        etree.XPath(rewritten)
    except (etree.XPathSyntaxError, ValueError):
        return None
    return rewritten if tokens.count("(") == tokens.count(")") else None


def prefixes_in(path: str) -> set[str]:
    return {found[1] for token in tokens_of(path) if (found := re.match(f"({NAME}):", token))}


def check_xpath(path: str) -> None:
    if as_xpath_1(path, False) is None:
        unknown = prefixes_in(path) - {"xs", "fn", "math", "map", "array", "xml"}
        _later_version(path, tuple((prefix, f"urn:{prefix}") for prefix in sorted(unknown)))
    if _is_inexact(path):
        raise FlowError(f"the XPath {path} {_INEXACT}")


def _is_inexact(path: str) -> bool:
    tokens = tokens_of(path)
    return _calculates(tokens[2:-1] if _whole_call(tokens) else tokens)


@cache
def _parser_class() -> Any:
    """elementpath's parser, with a time limit on the functions that take a regular expression."""
    from elementpath.xpath31 import XPath31Parser

    class TimedParser(XPath31Parser):
        pass

    for name in ("matches", "replace", "tokenize", "analyze-string"):
        token: Any = TimedParser.symbol_table[name]
        timed = {"evaluate": with_timed_patterns(token.evaluate)}
        TimedParser.symbol_table[name] = type(token)(token.__name__, (token,), timed)
    return TimedParser


@lru_cache(maxsize=256)
def _later_version(path: str, namespaces: _Bindings) -> Any:
    from elementpath import ElementPathError

    if "/collation/" in path:
        raise FlowError(f"the XPath {path} names a collation. Sort with sort_by and a locale instead.")
    parser = _parser_class()(
        dict(namespaces), default_collation="http://www.w3.org/2005/xpath-functions/collation/codepoint"
    )
    try:
        return parser.parse(path)
    except (ElementPathError, RecursionError) as error:
        raise FlowError(f"{path} is not a valid XPath: {error}.") from None


@lru_cache(maxsize=1024)
def _compiled(path: str, namespaces: _Bindings) -> Callable[[Element], Any] | None:
    known = dict(namespaces)
    if _is_inexact(path):
        raise EvaluationError(f"the XPath {path} {_INEXACT}")
    if call := _whole_call(tokens_of(path)):
        return partial(_exactly, call, path[path.index("(") + 1 : path.rindex(")")], known)
    rewritten = as_xpath_1(path, bool(known.get("")))
    if rewritten is None:
        return None
    for prefix in sorted(prefixes_in(path) - {*known, "xml"}):
        declared = ", ".join(f"{name or '(default)'} = {uri}" for name, uri in namespaces)
        fix = f"Add it under a flow's namespaces (for batch, --ns {prefix}=URI). Known here: {declared}."
        raise EvaluationError(f'the prefix "{prefix}" in {path} is not declared. {fix}')
    return etree.XPath(rewritten, namespaces=for_lxml(known), smart_strings=False, regexp=False)


def _exactly(call: str, path: str, namespaces: Mapping[str, str], root: Element) -> Decimal | list[Decimal]:
    """sum() and number() over decimals."""
    numbers = map(to_number, map(value_of, select(root, path, namespaces)))
    return reduce(_EXACT.add, numbers, Decimal(0)) if call == "sum" else list(islice(numbers, 1))


def select(root: Element, path: str, namespaces: Mapping[str, str]) -> list[Any]:
    """Elements and plain values. A relative path starts at `root`; `namespaces` is complete."""
    known = tuple(namespaces.items())
    compiled = _compiled(path, known)
    try:
        found = compiled(root) if compiled else _select_later(root, path, known)
    except etree.XPathEvalError:  # such as a function of version 1 with the arguments of version 2
        found = _select_later(root, path, known)
    if isinstance(found, list) and {*map(type, found)} <= {Element, str}:
        return found
    return [_plain(member, path) for member in (found if isinstance(found, list) else [found])]


def _select_later(root: Any, path: str, namespaces: _Bindings) -> Any:
    from elementpath import ElementPathError, XPathContext

    try:
        context = XPathContext(root.getroottree(), dict(namespaces), item=root)
        return _later_version(path, namespaces).get_results(context)
    except (ElementPathError, FlowError, RecursionError) as error:
        raise EvaluationError(f"the XPath {path} failed: {error}") from None


def _plain(member: Any, path: str) -> Any:
    if isinstance(member, float):
        return _from_float(member, path)
    if etree.iselement(member):
        return member if isinstance(member.tag, str) else member.text
    if isinstance(member, etree._ElementTree):
        return member.getroot()
    return member if isinstance(member, int | Decimal) else str(member)


def matches(document: Document, path: str, namespaces: Mapping[str, str] | None) -> list[Any]:
    if not isinstance(document, Document) or document.format != "xml":
        raise EvaluationError(f"the XPath {path} needs XML, and this value is not XML.")
    if (reach := reach_of(path, "xml")) is None:
        return select(document.tree, path, bindings(document.tree, namespaces or {}))
    openings, kept = document._ancestors
    found = [] if openings else select(document.tree, path, bindings(document.tree, namespaces or {}))
    if found:  # Such as Line/ancestor::Order, in a document that holds both.
        return found
    reach.check(path, len(openings), kept)
    return among_ancestors(openings, document.content, path, namespaces or {})


def among_ancestors(
    openings: Sequence[bytes], record: bytes, path: str, namespaces: Mapping[str, str]
) -> list[Any]:
    """The matches of a path from a record that is put back inside its ancestors."""
    element = last_branch(parse_xml(b"".join((*openings, record, end_tags(openings)))))[len(openings)]
    return select(element, path, bindings(element, namespaces))


def xpath(
    document: Document, path: str, namespaces: Mapping[str, str] | None = None, *, elements: bool = False
) -> list[Any]:
    """Every match. A leaf element gives its text, unless `elements` asks for Documents throughout."""
    document, field = plain(document), _only_text_at(path)
    known = document._known if type(document) is Record and not (namespaces or elements) else None
    if known and (column := known.columns.get(field)) and type(text := column[document._at]) is str:
        return [text]
    value = element_record if elements else element_value
    found = [value(each) if etree.iselement(each) else each for each in matches(document, path, namespaces)]
    if known and len(found) == 1 and type(found[0]) is str:
        known.learn(field)
    return found


@lru_cache(maxsize=1024)
def _only_text_at(path: str) -> Field:
    return Field("only", (path,))


def value_of(match: Any) -> Any:
    return element_value(match) if etree.iselement(match) else match


def step_for(element: Element, namespaces: Mapping[str, str]) -> str:
    """The name by which a path finds this element."""
    name = etree.QName(element)
    for prefix in ("", element.prefix or "", *namespaces):
        if namespaces.get(prefix, "") == (name.namespace or "") and (name.namespace or not prefix):
            return f"{prefix}:{name.localname}".lstrip(":")
    return f"*:{name.localname}"


def _whole_call(tokens: list[str]) -> str | None:
    """The function's name, if the path is one call of sum or number with one argument."""
    if len(tokens) < 4 or tokens[0] not in ("sum", "number") or tokens[1] != "(":
        return None
    depth = 0
    for token in tokens[1:-1]:
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if not depth or (depth, token) == (1, ","):
            return None
    return tokens[0]


def _calculates(tokens: list[str]) -> bool:
    """Whether the document's own values meet arithmetic. Counts are exact, and a predicate gives no value."""
    shape = _shape(tokens)
    while (shorter := re.sub(r"\[[^\[\]]*\]", "", shape)) != shape:
        shape = shorter
    while not re.search(r"v\+|\+v|s\(v+[,)]", shape):
        innermost = re.search(r"([fs]?)\(([^()]*)\)", shape)
        if not innermost:
            return False
        result = "v" if "v" in innermost[2] and not innermost[1] else "0"
        shape = shape[: innermost.start()] + result + shape[innermost.end() :]
    return True


def _shape(tokens: list[str]) -> str:
    """A letter for each token: v for a value, + for arithmetic, s for a sum and f for another function."""
    shape, after_operand = "", False
    for before, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        is_name = token[0].isalpha() or token[0] in "_*" or token in (".", "..")
        if after_operand and token in (*_OPERATORS, *_KEYWORDS):
            letter = "+" if token in _OPERATORS else ","
        elif is_name and following == "(" and token != "text":
            letter = "s" if token in ("sum", "avg") else "" if _GIVES_A_VALUE_ON.fullmatch(token) else "f"
        elif is_name:
            letter = "0" if before == "$" else "v"
        elif token in ("/", "//", "@", "::"):
            letter = ""
        else:
            letter = token if token in ("(", ")", "[", "]") else "0" if token[0] in "\"'.0123456789" else ","
        shape, after_operand = shape + letter, letter in ("v", "0", ")", "]")
    return shape.replace("v()", "v")


def _from_float(number: float, path: str) -> int | Decimal:
    """A double holds 15 digits for sure. One with more has been rounded."""
    if float(f"{number:.15g}") != number or abs(number) >= 1e15:
        raise EvaluationError(f"the XPath {path} gives {number}: it {_INEXACT}")
    return int(number) if number.is_integer() else Decimal(repr(number))
