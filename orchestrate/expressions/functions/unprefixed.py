"""In Workday, an XPath name without a prefix also finds an element with a default namespace of its own."""

from __future__ import annotations

import re

from orchestrate.data import Document

_ROOT_TAG = re.compile(rb"<[^?!][^<>]*>")


def as_workday_reads(document: Document, path: str) -> str:
    """The path that does so. A file is left to stream: there, only the root's default namespace counts."""
    root = None if document.path else _ROOT_TAG.search(document.content)
    if root is None or document.content.find(b"xmlns=", root.end()) < 0:
        return path
    from orchestrate.data.xpaths import DEFAULT_PREFIX, NAME, as_xpath_1

    return re.sub(f"{DEFAULT_PREFIX}:({NAME})", r"*[name()='\1']", as_xpath_1(path, True) or path)
