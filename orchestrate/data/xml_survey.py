"""The outline of an XML document, to choose a record path or to explain a wrong one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrate.data import xpaths
from orchestrate.data.candidates import Candidate, no_match, not_evident
from orchestrate.data.document import Document
from orchestrate.data.xml_paths import downward_steps
from orchestrate.data.xml_tree import Element, growing_tree, local_name
from orchestrate.errors import did_you_mean

_SAMPLED = 20


@dataclass
class _Kind:
    """All the elements at one path."""

    path: str
    name: str
    count: int = 0
    has_attributes: bool = False
    children: dict[Any, _Kind] = field(default_factory=dict)

    @property
    def is_structured(self) -> bool:
        return bool(self.children) or self.has_attributes

    def descendants(self) -> list[_Kind]:
        return [kind for child in self.children.values() for kind in (child, *child.descendants())]

    def outermost_repeating(self) -> list[_Kind]:
        children = self.children.values()
        return [
            kind
            for child in children
            for kind in ([child] if child.count > 1 else child.outermost_repeating())
        ]


class Outline:
    """Counts elements by path, in flat memory. Unless `deep`, it looks inside only the first of each kind."""

    def __init__(self, document: Document, namespaces: Mapping[str, str], *, deep: bool = True) -> None:
        self._name, self._deep = document.label, deep
        self._top = _Kind("", "")
        for root, _, is_all in growing_tree(document.utf8_blocks(1 << 16), document.label):
            self._known = xpaths.bindings(root, namespaces)
            self._count(root, self._top, finished=is_all)
        [self._root] = self._top.children.values()

    def _count(self, element: Element, parent: _Kind, *, finished: bool) -> None:
        if not isinstance(element.tag, str):
            return
        kind = parent.children.get(element.tag)
        if kind is None:
            path = f"{parent.path}/{xpaths.step_for(element, self._known)}"
            kind = parent.children[element.tag] = _Kind(
                path, local_name(element.tag), 0, bool(element.attrib)
            )
        kind.count += finished
        if self._deep or kind.count < _SAMPLED:
            for child in element:
                self._count(child, kind, finished=finished or child.getnext() is not None)
        if not finished:
            del element[:-1]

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
        kind = self._root
        if not kind.children:
            return None
        while len(kind.children) == 1:
            [child] = kind.children.values()
            named_alike = kind.name.startswith(child.name[: max(3, len(child.name) // 2)])
            is_wrapper = child.name.endswith("s") or any(
                below.is_structured for below in child.children.values()
            )
            if child.count > 1 or not child.children or (named_alike and len(child.children) > 1):
                return child.path
            if not is_wrapper:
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
        names = [step.name.rpartition(":")[2] for step in downward_steps(path) or []]
        kinds = self._root.descendants()
        is_empty = any([kind.name] == names[-2:-1] and not kind.children for kind in (self._root, *kinds))
        if is_empty and all(kind.name != names[-1] for kind in kinds):
            return None
        alike = [kind for kind in kinds if names and did_you_mean(names[-1], [kind.name])]
        candidates = [*self.candidates(), *(Candidate(kind.path, kind.count) for kind in alike)]
        return no_match(path, list(dict.fromkeys(candidates))) if candidates else None


def level_too_high(path: str, only: Any, namespaces: Mapping[str, str]) -> str | None:
    """A hint, if the only match is mostly a list of other elements."""
    if not isinstance(only, Document):
        return None
    children = list(only.tree.iterchildren("*"))
    for tag, count in Counter(child.tag for child in children).most_common(1):
        if count > 1 and 2 * count > len(children):
            step = xpaths.step_for(only.tree.find(tag), xpaths.bindings(only.tree, namespaces))
            return (
                f"`{path}` matched 1 item; it has {count:,} `{step}` children: did you mean `{path}/{step}`?"
            )
    return None
