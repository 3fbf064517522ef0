"""Running a user's XSLT: 1.0 on lxml, later versions on Saxon. It reads only the files that it is given."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import get_ident
from typing import Any
from urllib.parse import quote, unquote

from lxml import etree

from orchestrate.data.convert import to_text
from orchestrate.data.document import Document
from orchestrate.errors import EvaluationError, FlowError, Place, StepError, did_you_mean

_XSL = "{http://www.w3.org/1999/XSL/Transform}"
_WORKDAY = {"urn:com.workday/xtt": "xtt", "urn:com.workday/etv": "etv"}
_SCHEME = "named:"  # The given files are served under it. It is the only scheme that a stylesheet may read.
_SAXON_TYPES = {bool: "boolean", int: "integer", date: "date", datetime: "dateTime"}
_NOT_NAMED = "A stylesheet reaches no network, and only the files that its step lists under `files`."

Files = tuple[tuple[str, bytes], ...]  # Each file's URI and content. The stylesheet comes first.


class Stylesheet:
    """A stylesheet, with the files that it includes or reads. A mistake in it raises FlowError at once."""

    def __init__(self, path: Path, others: Sequence[Path]) -> None:
        self._name = path.name
        files = {_uri(each): Document.from_file(each).content for each in (path, *others)}
        modules = dict(_modules(_uri(path), files, ()))
        tops = [(top.tag, top.attrib) for root in modules.values() for top in root]
        outputs = [given for tag, given in tops if tag == f"{_XSL}output" and "name" not in given]
        output = {name: value for given in reversed(outputs) for name, value in given.items()}
        self.format = {"text": "text", "html": "text", "json": "json"}.get(output.get("method", ""), "xml")
        self.encoding = output.get("encoding")
        self._parameters = [
            g.get("name", "") for tag, g in tops if tag == f"{_XSL}param" and "static" not in g
        ]
        versions = {root.get("version") or root.get(f"{_XSL}version") or "1" for root in modules.values()}
        self._needs_saxon = not all(version.startswith("1") for version in versions)
        for given in outputs:  # In a text, libxslt writes a character that the encoding lacks as `&#8364;`.
            given["encoding"] = "UTF-8"
        files |= {uri: b"\n" * ((r.sourceline or 1) - 1) + _utf8(r) for uri, r in modules.items()}
        self._files: Files = tuple(files.items())
        try:
            self._call(_saxon_compiled) if self._needs_saxon else _lxml_compiled(self._files, get_ident())
        except (StepError, etree.XSLTError) as error:
            raise FlowError(f"this stylesheet cannot be compiled: {_cause(error)}", path) from None

    def unknown_parameters(self, names: Sequence[str]) -> Iterator[str]:
        """A sentence for each of these names that the stylesheet does not declare."""
        for name in names:
            if name not in self._parameters:
                hint = did_you_mean(name, self._parameters)
                yield f'{self._name} declares no parameter "{name}".{hint or " Remove it."}'

    def transform(self, document: Document, parameters: Mapping[str, Any]) -> tuple[bytes, list[str]]:
        """Give the result in UTF-8, whatever `encoding` the stylesheet asks for, and each xsl:message."""
        for name, value in {"": document, **parameters}.items():
            _refuse_unless_xslt_takes(f'the parameter "{name}"' if name else "the document", value)
        try:
            if self._needs_saxon:
                result, messages = self._call(_saxon_transform, document, parameters)
            else:
                result, messages = _lxml_transform(self._files, document, parameters)
        except (StepError, etree.XSLTError) as error:
            raise StepError(f"the stylesheet failed: {_cause(error)}", self._name, code="xslt") from None
        except etree.XMLSyntaxError as error:
            cause = f"the stylesheet reads it, but it is not well-formed XML: {error.msg}."
            raise StepError(cause, _shown(error.filename or self._name), code="xslt") from None
        if self.format == "xml" and any(uri.encode() in result for uri in _WORKDAY):
            _refuse_workday_marks(Document(result, "xml").tree, f"the result of {self._name}")
        return result, messages

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function on Saxon's own thread, since its objects belong to the thread that made them."""
        try:
            from saxonche import PySaxonApiError
        except ImportError:
            fix = 'Install it: pip install "orchestrate-bulk[xslt]"'
            raise FlowError(f"XSLT 2.0 and 3.0 need Saxon. {fix}", self._name) from None

        def call() -> Any:
            try:
                return function(self._files, *arguments)
            except PySaxonApiError as error:
                return StepError(str(error))

        if isinstance(result := _saxon_thread().submit(call).result(), StepError):
            raise result
        return result


def _uri(path: Path) -> str:
    return _SCHEME + "/" + quote(Path(os.path.abspath(path)).as_posix().lstrip("/"))


def _utf8(root: Any) -> bytes:
    return etree.tostring(root, encoding="utf-8")


def _shown(uri: str) -> str:
    return unquote(uri.removeprefix(_SCHEME))


def _modules(uri: str, files: Mapping[str, bytes], within: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """The root of a stylesheet, then those of all that it includes or imports."""
    try:
        root = etree.fromstring(files[uri], etree.XMLParser(resolve_entities="internal", no_network=True))
    except etree.XMLSyntaxError as error:
        raise FlowError(f"this is not well-formed XML: {error.msg}", _shown(uri)) from None
    _refuse_workday_marks(root, _shown(uri))
    for element in root.iter(f"{_XSL}result-document", "{http://exslt.org/common}document"):
        cause = "a stylesheet writes no file here. Loop over the parts, and store each result."
        raise FlowError(cause, Place(_shown(uri), element.sourceline or 0))
    if str(root.tag).startswith(_XSL):
        root.base = uri  # Saxon would take the `data:` URI that it is served from.
    yield uri, root
    for link in reversed(list(root.iterchildren(f"{_XSL}include", f"{_XSL}import"))):
        href, place = link.get("href", ""), Place(_shown(uri), link.sourceline or 0)
        other = _uri(Path(_shown(uri)).parent / unquote(href))
        if other not in files:
            raise FlowError(f"it includes {href}. {_NOT_NAMED}", place)
        if other in (*within, uri):
            raise FlowError(f"it includes {href}, which includes it in turn. Remove one of the two.", place)
        link.set("href", other)
        yield from _modules(other, files, (*within, uri))


def _refuse_workday_marks(root: Any, where: str) -> None:
    """Only Workday's document transformation acts on these. Left in, they would pad and check nothing."""
    found: dict[str, int] = {}
    for element in root.iter(etree.Element):
        names = [etree.QName(name) for name in (element.tag, *element.attrib)]
        if element.tag == f"{_XSL}attribute":
            prefix, _, local = element.get("name", "").rpartition(":")
            names.append(etree.QName(element.get("namespace") or element.nsmap.get(prefix), "_"))
        for name in names:
            if name.namespace in _WORKDAY:
                shown = local if name.localname == "_" else name.localname
                found.setdefault(f"{_WORKDAY[name.namespace]}:{shown}", element.sourceline)
    if found:
        cause = f"only Workday acts on {', '.join(found)}."
        fix = "Remove them. Pad with a fixed-width `layout`, and check values with `validate` or `assert`."
        raise FlowError(f"{cause} {fix}", Place(where, min(found.values())), code="workday_xslt")


def _refuse_unless_xslt_takes(what: str, value: object) -> None:
    if isinstance(value, Document) and value.format != "xml":
        raise EvaluationError(f"{what} is {value.format}, where XSLT needs XML. Convert it first.")
    if not isinstance(value, Document | str | int | float | Decimal | date):
        fix = "Give text, a number, a date, true or false, or an XML document."
        raise EvaluationError(f"{what} is {'null' if value is None else 'a list or a map'}. {fix}")


def _cause(error: Exception) -> str:
    entries = [
        e for e in getattr(error, "error_log", ()) if e.message not in ("unknown error", "runtime error")
    ]
    told = [f"{e.message} (line {e.line})" if e.line > 0 else e.message for e in entries] or [str(error)]
    cause = " ".join("; ".join(told[:5]).split()).rstrip(".")
    is_refused = re.search(rf"prohibited|disallowed|refused|(processing|Cannot read) {_SCHEME}", cause)
    return f"{cause.replace(_SCHEME, '')}." + (f" {_NOT_NAMED}" if is_refused else "")


class _NamedFiles(etree.Resolver):
    def __init__(self, files: Files) -> None:
        self.contents = {unquote(uri): content for uri, content in files}

    def resolve(self, url: Any, public_id: Any, context: Any) -> Any:
        if unquote(url) not in self.contents:
            raise StepError(f"reading {_shown(url)} is prohibited")
        return self.resolve_string(self.contents[unquote(url)], context, base_url=url)


@lru_cache(maxsize=64)
def _lxml_compiled(files: Files, thread: int) -> tuple[etree.XSLT, _NamedFiles]:
    """Each thread has its own, since a compiled stylesheet has one log of messages."""
    parser, named = etree.XMLParser(resolve_entities="internal", no_network=True), _NamedFiles(files)
    parser.resolvers.add(named)
    # Files may be read, since the resolver answers or refuses each read before libxslt opens anything.
    access = etree.XSLTAccessControl(
        write_file=False, create_dir=False, read_network=False, write_network=False
    )
    uri, content = files[0]
    return etree.XSLT(etree.fromstring(content, parser, base_url=uri), access_control=access), named


def _lxml_transform(files: Files, source: Document, parameters: Mapping[str, Any]) -> tuple[bytes, list[str]]:
    transform, named = _lxml_compiled(files, get_ident())

    def as_xpath(name: str, value: Any) -> Any:
        if isinstance(value, Document):
            named.contents[f"{_SCHEME}/${name}"] = _utf8(value.tree)
            return f"document('{_SCHEME}/${quote(name)}')"
        if isinstance(value, bool):
            return f"{to_text(value)}()"
        # XPath 1 has only floats, so any number but a short whole one keeps its digits as text.
        is_whole = isinstance(value, int | Decimal) and re.fullmatch(r"-?\d{1,15}", to_text(value))
        return to_text(value) if is_whole else etree.XSLT.strparam(to_text(value))

    tree = source.tree.getroottree().__copy__()  # xsl:strip-space changes the tree that it is given.
    result: Any = transform(tree, **{name: as_xpath(name, value) for name, value in parameters.items()})
    return bytes(result), [entry.message for entry in transform.error_log]


@cache
def _saxon_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "saxon")


@cache
def _saxon_compiled(files: Files) -> tuple[Any, Any]:
    from saxonche import PySaxonProcessor

    saxon = PySaxonProcessor(license=False)
    catalog = etree.Element("catalog", xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog")
    for uri, content in files:
        etree.SubElement(catalog, "uri", name=uri, uri=f"data:text/xml;base64,{b64encode(content).decode()}")
    features = {
        "allowedProtocols": f"{_SCHEME[:-1]},data",
        "allow-external-functions": "false",  # This hides the environment's variables too.
    }
    with TemporaryDirectory() as folder:
        (path := Path(folder, "catalog.xml")).write_bytes(etree.tostring(catalog))
        saxon.set_catalog_files([str(path)])
        for name, value in features.items():
            saxon.set_configuration_property(f"http://saxon.sf.net/feature/{name}", value)
        builder = saxon.new_document_builder()
        builder.set_base_uri(files[0][0])
        builder.set_line_numbering(True)
        root = builder.parse_xml(xml_text=files[0][1].decode(), encoding="UTF-8")
        return saxon, saxon.new_xslt30_processor().compile_stylesheet(stylesheet_node=root)


def _saxon_transform(
    files: Files, source: Document, parameters: Mapping[str, Any]
) -> tuple[bytes, list[str]]:
    from saxonche import PySaxonApiError

    saxon, compiled = _saxon_compiled(files)

    def as_item(value: Any) -> Any:
        if isinstance(value, Document):
            return saxon.parse_xml(xml_text=_utf8(value.tree).decode(), encoding="UTF-8")
        return saxon.make_atomic_value(_SAXON_TYPES.get(type(value), "untypedAtomic"), to_text(value))

    executable, root = compiled.clone(), as_item(source)
    for name, value in parameters.items():
        executable.set_parameter(name, as_item(value))
    executable.set_global_context_item(xdm_item=root)
    executable.set_save_xsl_message(True)
    result, failure = None, None
    try:
        result = executable.transform_to_string(xdm_node=root)
    except PySaxonApiError as error:
        failure = str(error)
    messages = [item.string_value for item in executable.get_xsl_messages() or ()]
    if failure:
        raise StepError("; ".join([*messages[-1:], failure]))
    return (result or "").encode(), messages
