"""Where our language and Workday's give one expression or step different meanings."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from orchestrate import lazy
from orchestrate.data import Document, ReadOptions
from orchestrate.errors import EvaluationError

_LOOKS_LIKE_A_NUMBER = lazy.pattern(r"[-+\d\s.,'()$€£]*")
_ROOT_TAG = lazy.pattern(rb"<[^?!][^<>]*>")


def has_inner_default_namespace(markup: bytes) -> bool:
    root = _ROOT_TAG.search(markup)
    return root is not None and markup.find(b"xmlns=", root.end()) >= 0


@lru_cache(maxsize=64)
def _has_one_in_its_file(file: Path, modified: int) -> bool:
    """Each record may ask, and the file may be large."""
    before = b""
    for block in Document.from_file(file, "xml").utf8_blocks():
        if has_inner_default_namespace(before + block):
            return True
        before = b"<root>" + block[-len(b"xmlns") :]
    return False


@lru_cache(maxsize=1024)
def has_unprefixed_names(path: str) -> bool:
    return _with_names_as_written(path) != path


def _with_names_as_written(path: str) -> str:
    """Each step keeps its name outside the test too, by which a file is cut into records."""
    from orchestrate.data import DEFAULT_PREFIX, NAME, as_xpath_1

    loose, count = re.subn(f"{DEFAULT_PREFIX}:({NAME})", r"*:\1[name()='\1']", as_xpath_1(path, True) or "")
    return loose if count else path


class Dialect(Protocol):
    """How values escape, add and resolve."""

    escapes: bool  # Whether a template escapes each value for where it stands.
    calls_without_parentheses: bool  # Whether `item.name` may be a function, if there is no such field.
    reads_any_spelling: bool  # Whether 1.200,50 and 13 Jul 2024 are a number and a date, with no more said.
    keeps_java_patterns: bool  # Whether YYYY and yy in a date pattern mean what they do in Java.
    has_nil: bool  # Whether a path to an element with xsi:nil gives null, rather than empty text.
    follows_reference: bool  # Whether a function that has another meaning in Workday's reference takes that.
    finds_inner_namespaces: bool  # Whether `xpath` may select more than a standard XPath does.
    checks_paths: bool  # Whether a path that matches in no record stops the run.
    checks_options: bool  # Whether an option that has no effect is a mistake.
    converts_by_title: bool  # Whether a stored document takes the format that its title ends in.
    reshapes_folds: bool  # Whether a write may send a fold's values in another form, and so is searched.
    trusts_validation: bool  # Whether asking only to validate holds for any operation, not just for imports.
    picks_pages: bool  # Whether a read that states a page or a limit is taken to want no more than that.
    has_tenant_limits: bool  # Whether a reply that a tenant could not take is worth a warning.
    tries_gateway_paths: bool  # Whether a path that only Workday's gateway serves can be tried offline.

    def joins(self, left: object, right: object) -> bool:
        """Whether `+` joins these values as text, rather than adding them."""

    def xpath(self, document: Document, path: str) -> str:
        """The standard XPath that selects what this path means in the document."""

    def table(self, document: Document) -> Document:
        """The document with the default reading options for CSV, if it states none."""


class StandardDialect:
    escapes = reads_any_spelling = has_nil = checks_paths = checks_options = converts_by_title = True
    calls_without_parentheses = keeps_java_patterns = follows_reference = finds_inner_namespaces = False
    reshapes_folds = trusts_validation = has_tenant_limits = tries_gateway_paths = picks_pages = False

    def joins(self, left: object, right: object) -> bool:
        if not (isinstance(left, str) and isinstance(right, str)):
            return False
        if _LOOKS_LIKE_A_NUMBER.fullmatch(left + right):
            raise EvaluationError(
                "+ could add these two texts or join them. "
                'Write a.toNumber() + b.toNumber() to add, or a + "" + b to join.'
            )
        return True

    def xpath(self, document: Document, path: str) -> str:
        return path

    def table(self, document: Document) -> Document:
        return document


class WorkdayDialect:
    escapes = reads_any_spelling = has_nil = checks_paths = checks_options = converts_by_title = False
    calls_without_parentheses = keeps_java_patterns = follows_reference = finds_inner_namespaces = True
    reshapes_folds = trusts_validation = has_tenant_limits = tries_gateway_paths = picks_pages = True

    def joins(self, left: object, right: object) -> bool:
        return isinstance(left, str) or isinstance(right, str)

    def xpath(self, document: Document, path: str) -> str:
        """A name without a prefix also finds an element that has a default namespace of its own."""
        if not has_unprefixed_names(path):
            return path
        if file := document.path:
            may_differ = _has_one_in_its_file(file, os.stat(file).st_mtime_ns)
        else:
            may_differ = has_inner_default_namespace(document.content)
        return _with_names_as_written(path) if may_differ else path

    def table(self, document: Document) -> Document:
        """There is no header row, so all rows are records, of any length."""
        options = document.options._replace(media_type=None)
        is_unstated = options in (ReadOptions(options.encoding), ReadOptions(options.encoding, header=False))
        if document.format == "csv" and is_unstated:
            return document.with_options(header=False, separator=",", trailer=0, ragged=True)
        return document


DIALECTS: dict[str, Dialect] = {"standard": StandardDialect(), "workday": WorkdayDialect()}
