"""The outline of an XML document, to choose a record path or to explain a wrong one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from orchestrate.data import xpaths
from orchestrate.data.candidates import error_reply, is_remark, no_match, no_place, not_evident
from orchestrate.data.document import Document
from orchestrate.data.source import Candidate
from orchestrate.data.xml.steps import downward_steps
from orchestrate.data.xml_tree import Element, growing_tree, last_branch, local_name
from orchestrate.errors import InputError, did_you_mean

_SAMPLED = 20


class _Elements(Struct):
    """All the elements at one path."""

    path: str
    name: str
    count: int = 0
    has_attributes: bool = False
    children: dict[Any, _Elements] = {}

    @property
    def is_structured(self) -> bool:
        return bool(self.children) or self.has_attributes

    def descendants(self) -> list[_Elements]:
        return [kind for child in self.children.values() for kind in (child, *child.descendants())]

    def outermost_repeating(self) -> list[_Elements]:
        children = self.children.values()
        return [
            kind
            for child in children
            for kind in ([child] if child.count > 1 else child.outermost_repeating())
        ]


class XmlOutline:
    """Counts elements by path, in flat memory. Unless `deep`, it looks inside only the first of each kind."""

    def __init__(self, document: Document, namespaces: Mapping[str, str], *, deep: bool = True) -> None:
        self._name, self._deep, self._is_a_file = document.label, deep, bool(document.path)
        self._top = _Elements("", "")
        for root, _, is_all in growing_tree(document.utf8_blocks(1 << 16), document.label):
            self._known = xpaths.bindings(root, namespaces)
            self._count(root, self._top, finished=is_all)
        [self._root] = self._top.children.values()

    def _count(self, element: Element, parent: _Elements, *, finished: bool) -> None:
        if not isinstance(element.tag, str):
            return
        kind = parent.children.get(element.tag)
        if kind is None:
            path = f"{parent.path}/{xpaths.step_for(element, self._known)}"
            kind = _Elements(path, local_name(element.tag), has_attributes=bool(element.attrib))
            parent.children[element.tag] = kind
        kind.count += finished
        if self._deep and finished:
            self._count_inside(element, kind)
        elif self._deep or kind.count < _SAMPLED:
            for child in element[-1:] if self._counted_at_once(element, kind) else element:
                self._count(child, kind, finished=finished or child.getnext() is not None)
        for unfinished in () if finished else last_branch(element):
            del unfinished[:-1]

    def _count_inside(self, finished: Element, kind: _Elements) -> None:
        for child in finished:
            if (known := kind.children.get(child.tag)) is None:
                self._count(child, kind, finished=True)
            else:
                known.count += 1
                if len(child):
                    self._count_inside(child, known)

    def _counted_at_once(self, element: Element, kind: _Elements) -> bool:
        """Let libxml2 count all children but the last, if they are many and of kinds that were sampled."""
        if self._deep or len(kind.children) > _SAMPLED or len(element) < 10 * _SAMPLED:
            return False
        sampled = [tag for tag, child in kind.children.items() if child.count >= _SAMPLED]
        counts = {tag: _count_children(element, tag) - (element[-1].tag == tag) for tag in sampled}
        if sum(counts.values()) < len(element) - 1:
            return False
        for tag, count in counts.items():
            kind.children[tag].count += count
        return True

    def candidates(self) -> list[Candidate]:
        found, parents = [], [self._root]
        for parent in parents:
            for kind in parent.children.values():
                if kind.count > parent.count or (kind.is_structured and parent.count == 1):
                    found.append(Candidate(kind.path, kind.count))
                parents.append(kind)
        return found

    def evident_path(self) -> str | None:
        """None if the root is empty."""
        if self._is_a_page:
            cause = "it is a web page. Is it an error reply, saved in place of the export?"
            raise InputError(cause, self._name)
        bodies = (kind for kind in self._root.children.values() if kind.name == "Body")
        for kind in (self._root, *(kind for body in bodies for kind in body.children.values())):
            if re.fullmatch("errors?|fault|error_?response", kind.name, re.I) and self._is_a_file:
                raise error_reply(f"it holds only <{kind.name}>", kind.path, self._name)
        path = self._likeliest_path()
        if path and is_remark(path):  # It may stand in for the records of an empty <Workers/>.
            lists = [other for other in self.beside(path) if other.path.endswith("s")]
            if not all(is_remark(other.path) or other.path.lower().endswith("status") for other in lists):
                raise not_evident([*lists, *self.candidates()], self._name)
        return path

    def beside(self, path: str) -> list[Candidate]:
        """The elements that are neither at a path, nor around it or inside it."""
        kinds = (self._root, *self._root.descendants())
        around = [kind for kind in kinds if path.startswith(f"{kind.path}/")]
        children = (child for kind in around for child in kind.children.values())
        return [Candidate(c.path, c.count) for c in children if not f"{path}/".startswith(f"{c.path}/")]

    @property
    def _is_a_page(self) -> bool:
        return self._root.name.lower() == "html"

    def why_no_place(self, path: str) -> str | None:
        """None if the root and the records' container, as far as the path names them, are there."""
        steps = downward_steps(path) or []
        names = [step.local_name for step in steps]
        has_root = not steps or steps[0].axis != "/" or names[0] in ("*", self._root.name)
        known = {"*", self._root.name, *(kind.name for kind in self._root.descendants())}
        if has_root and known.issuperset(names[-2:-1]) and not self._is_a_page:
            return None
        return no_place(path, f"whose root is <{self._root.name}>")

    def _likeliest_path(self) -> str | None:
        kind = self._root
        if not kind.children:
            return None
        while len(kind.children) == 1:
            [child] = kind.children.values()
            named_alike = kind.name.startswith(child.name[: max(3, len(child.name) // 2)])
            holds_structures = any(below.is_structured for below in child.children.values())
            is_wrapper = child.name.endswith("s") or holds_structures
            is_record = child.count > 1 or not child.children or (named_alike and len(child.children) > 1)
            if is_record or not is_wrapper:
                return child.path
            kind = child
        repeating = kind.outermost_repeating()
        structured = [other for other in repeating if other.is_structured]
        if len(structured) == 1:
            return structured[0].path
        options = [Candidate(other.path, other.count) for other in repeating] or self.candidates()
        raise not_evident(options or [Candidate(kind.path, 1)], self._name)

    def why_no_match(self, path: str) -> str | None:
        """None if the document just has no records."""
        names = [step.local_name for step in downward_steps(path) or []]
        kinds = self._root.descendants()
        is_empty = any([kind.name] == names[-2:-1] and not kind.children for kind in (self._root, *kinds))
        if is_empty and all(kind.name != names[-1] for kind in kinds):
            return None
        alike = [kind for kind in kinds if names and did_you_mean(names[-1], [kind.name])]
        candidates = [*self.candidates(), *(Candidate(kind.path, kind.count) for kind in alike)]
        return no_match(path, list(dict.fromkeys(candidates))) if candidates else None


def _count_children(element: Element, tag: str) -> int:
    uri, name = tag.lstrip("{").rpartition("}")[::2]
    count: Any = element.xpath(f"count({'n:' * bool(uri)}{name})", namespaces={"n": uri} if uri else None)
    return int(count)


def level_too_high(path: str, only: Any, namespaces: Mapping[str, str]) -> str | None:
    """A hint, if the only match is mostly a list of other elements."""
    if not isinstance(only, Document):
        return None
    children = list(only.tree.iterchildren("*"))
    for tag, count in Counter(child.tag for child in children).most_common(1):
        if count > 1 and 2 * count > len(children):
            step = xpaths.step_for(only.tree.find(tag), xpaths.bindings(only.tree, namespaces))
            has = f"it has {count:,} `{step}` children"
            return f"`{path}` matched 1 item; {has}: did you mean `{path}/{step}`?"
    return None
