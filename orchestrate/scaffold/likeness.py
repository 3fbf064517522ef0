"""How well a column's name and values fit one field of a request."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.soap.wsdl import BOOLEANS
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import id_of, is_for_updates, stem
from orchestrate.mapping.cells import EMPTY, kind_of
from orchestrate.scaffold import workday
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.words import (
    CONTRASTING,
    FILLERS,
    GENERAL,
    IDENTIFIERS,
    LINKING,
    SLIGHT,
    VAGUE,
    meaning,
    spellings,
    squashed,
    words,
)

# From the best down. Those after ID_TYPE count only for a column that the others leave with no place.
SAME_NAME, LIKE_NAME, ID_TYPE, OTHER_NAME, OTHER_WORDS, MORE_WORDS, FEWER_WORDS = range(7)
_UNSAID = FILLERS | LINKING | {"number", "person", "primary", "related"}
_MARKS = IDENTIFIERS | {"reference"}
_KINDS_OF_VALUE = {
    "date": r"\d{4}-\d\d-\d\d.*|\d{1,4}([/.-])(\d\d?|[a-z]{3})\1\d{2,4}",
    "boolean": "y|n|yes|no|true|false",
    "email": r"\S+@\S+\.\w+",
}


def kind_of_values(column: Column) -> str:
    """Give "date", "boolean" or "email" if most of its values are evidently that."""
    sample = _sample(column)
    for kind, pattern in _KINDS_OF_VALUE.items():
        if 2 * sum(bool(re.fullmatch(pattern, value)) for value in sample) > len(sample):
            return kind
    return ""


def _sample(column: Column) -> list[str]:
    return [value.strip().lower() for value in column.sample if value.strip() != EMPTY]


def _words_of(nodes: Iterable[SchemaNode]) -> set[str]:
    return {word for node in nodes for word in meaning(node.name)}


class Slot:
    """An element, attribute or reference that a column may fill."""

    def __init__(self, node: SchemaNode, label: str) -> None:
        self.node, self.label, self.words = node, label, frozenset(meaning(label))
        self._inner = id_of(node)

    def could_hold(self, column: Column) -> bool:
        """Whether most of a column's values are of the kind that it takes."""
        sample, kind = _sample(column), kind_of(self.node.base or "")
        if self.node.base == "boolean":
            fitting = sum(value in BOOLEANS for value in sample)
        elif kind:
            pattern = r"\W*\d[\d\W]*\w{0,3}" if kind == "Number" else r".*\d.*[-/. ].*\d.*|\d{8}"
            fitting = sum(bool(re.fullmatch(pattern, value)) for value in sample)
        else:
            return True
        return 2 * fitting >= len(sample)

    @cached_property
    def kind(self) -> str:
        """As `kind_of_values` gives it for the values that it takes."""
        if kind_of(self.node.base or "") == "Moment":
            return "date"
        return "boolean" if self.node.base == "boolean" else "email" * (self._head == "email")

    def likeness(self, name: str) -> int | None:
        node, label, said = self.node, self.label, squashed(name)
        if self._is_for_updates:
            return SAME_NAME if "".join(words(name)) == "".join(words(label)) else None
        # "Position Budget ID" is the budget's own, and not that of its Position_Reference.
        record = squashed(stem(node.path[1].name)) if len(node.path) > 2 else ""
        if self._inner and said in (record, f"{record}id") and said not in self._own_names:
            return None
        if not self._own_names.isdisjoint(map(squashed, spellings(name))):
            return SAME_NAME
        if any(self._reads_as(set(meaning(spelling))) for spelling in spellings(name)):
            return LIKE_NAME
        return ID_TYPE if self._takes_any_listed_kind and self._names_an_id_type(name) else None

    def loose_likeness(self, name: str) -> int | None:
        """For one of a name's paraphrases."""
        said = set(meaning(name)) - LINKING
        if self._is_for_updates or not said:
            return None
        if (likeness := self.likeness(name)) is not None:
            return OTHER_NAME if likeness == SAME_NAME else OTHER_WORDS
        is_its_id_type = self._inner and self.words - _UNSAID <= said and self._names_an_id_type(name)
        if is_its_id_type or self._reads_as(said - SLIGHT, SLIGHT | {"line", "period"}):
            return OTHER_WORDS
        if (len(said) > 1 and said in self._sentences) or self._says_more(said):
            return MORE_WORDS
        is_the_subject = said == {"employee", "id"} and len(self.node.path) == 3 and self._inner
        if is_the_subject and self.words.isdisjoint(CONTRASTING) and self._names_an_id_type(name):
            return FEWER_WORDS
        is_needed = len(self.node.path) == 3 and self.node.required
        is_the_day = said == {"effective", "date"} and self.kind == "date" and is_needed
        is_the_reason = said - {"code", "id"} == {self._head} == {"reason"}
        if (is_the_day or is_the_reason) and self.words.isdisjoint(CONTRASTING):
            return FEWER_WORDS
        return FEWER_WORDS if self._says_less(said - SLIGHT) else None

    def is_as_likely_as(self, other: Slot, said: set[str]) -> bool:
        """Whether a name leaves out just what tells them apart, as Hours does of Default and Scheduled."""
        shared = said & other.words - SLIGHT
        unsaid = other.words - said - other.context - _UNSAID
        is_alike = (self.node.base, self._head) == (other.node.base, other._head)
        return is_alike and bool(shared - VAGUE and unsaid - self.words) and shared <= self.words

    def also_fits_in_part(self, other: Slot, said: set[str]) -> bool:
        """Whether it has those words of the other that a name has, or the name has all of its own."""
        if self._contrasts - said or self.kind != other.kind or other.words <= self.words:
            return False
        own = self.words - _UNSAID - self._implied
        return said & other.words <= self.words or (bool(own - VAGUE) and own <= said)

    def distance(self, said: set[str]) -> int:
        """How far above it the elements are that say the rest of a name."""
        steps = [meaning(step.name) for step in reversed(self.node.path)]
        return sum(next((up for up, step in enumerate(steps) if word in step), 0) for word in said)

    @cached_property
    def context(self) -> set[str]:
        """What the elements around it say."""
        return _words_of(self.node.path[:-1]) - {"request"} | workday.other_names(self.node.path[0])

    @cached_property
    def _nearest_context(self) -> set[str]:
        holder = self.node.holder
        # Organization_Data only holds the fields of the cost center or company around it.
        owner = holder.holder if holder.name == "Organization_Data" else holder
        near = _words_of((holder, workday.contact_around(self.node) or owner)) | self.context & {"usage"}
        return near | (workday.other_names(owner.holder) if len(owner.path) == 2 else set())

    @cached_property
    def _is_for_updates(self) -> bool:
        """Also a Supplier_Reference beside the Basic_Supplier_Data that has a Supplier_ID."""
        node = self.node
        blocks = node.holder.elements if self._inner and len(node.path) == 2 and not node.required else []
        has_an_id = any(e.name == f"{stem(node.name)}_ID" for block in blocks for e in block.elements)
        return has_an_id or bool(self._inner and is_for_updates(self._inner))

    @cached_property
    def _is_a_second_id(self) -> bool:
        """As a Supplier_Reference_ID is beside a Supplier_ID."""
        first = self.label.replace("_Reference_ID", "_ID")
        return first != self.label and any(each.name == first for each in self.node.holder.elements)

    @cached_property
    def _own_names(self) -> set[str]:
        if self.node.namespace == NAMESPACE and self.label == "ID":  # It is everywhere.
            return set()
        subject = squashed(stem(self.label).removesuffix("_Assignments"))
        own = {squashed(self.label), squashed(self.label.removesuffix("_Data"))}
        return own | ({subject, f"{subject}id", f"{subject}code"} if self._inner else set())

    @cached_property
    def _head(self) -> str:
        """The word that says what it is, as "type" does in Ledger_Type and "city" in City_of_Birth."""
        first = re.split("_(?:of|for|in|on|or|to)_", self.label)[0]
        return next((word for word in reversed(meaning(first)) if word not in FILLERS), "")

    @cached_property
    def _contrasts(self) -> frozenset[str]:
        """Its words that a name must have too, such as "local", even if an element around it has them."""
        return self.words & CONTRASTING - _words_of(self.node.path[:1])

    @cached_property
    def _implied(self) -> set[str]:
        """Words that its type says, so that either name may do without them."""
        return {"date", "timestamp"} if self.kind == "date" else set()

    @cached_property
    def _sentences(self) -> list[set[str]]:
        """The words of each of the first sentences that the schema documents it with."""
        text = self.node.declaration.findtext("{*}annotation/{*}documentation") or ""
        sentences = re.split(r"[.;\n]|also known as|this is also", text, flags=re.IGNORECASE)[:4]
        return [set(meaning(sentence)) - LINKING for sentence in sentences if len(sentence) < 200]

    @cached_property
    def _takes_any_listed_kind(self) -> bool:
        """An optional Referred_by_Worker_Reference takes an Employee_ID too, but is not meant by it."""
        is_open = re.match(r"(Worker|Person|Employee|\w*Worktags?(_Override)?)_Reference", self.label)
        return bool(self._inner and (self.node.required or is_open))

    def _names_an_id_type(self, name: str) -> bool:
        rest = " ".join(word for word in meaning(name) if word not in self.words)
        names = (*spellings(name), *([rest] if "worktag" in self.words else []))
        return any(not set(meaning(n)) <= VAGUE and workday.id_type_named(self.node, n) for n in names)

    def _reads_as(self, theirs: set[str], unsaid: frozenset[str] = frozenset()) -> bool:
        """Whether the two names differ only in words that the elements around it already say."""
        ours, theirs = self.words, theirs - LINKING
        is_an_own_id = "id" in ours and not workday.contact_around(self.node)
        if is_an_own_id and ours.isdisjoint(theirs & IDENTIFIERS) and theirs & {"number", "code"}:
            theirs = theirs - {"number", "code"} | {"id"}
        if not (shared := theirs & ours) or (self._is_a_second_id and "reference" not in theirs):
            return False
        if self._contrasts - theirs:
            return False
        is_weak = shared <= FILLERS | IDENTIFIERS
        if self._inner and self._head not in theirs:  # "Job Profile ID" is no Job_Family in a job profile.
            return False
        # Only what is nearest says what a vague name is.
        is_vague = ours <= VAGUE or (is_weak and not theirs <= ours)
        context = (self._nearest_context if is_vague else self.context) | self._implied
        extra = {"code", "id", "iso", "number", "reference"} if self._inner and not is_weak else set()
        extra |= {"reference"} if is_an_own_id else set()
        unsaid |= _UNSAID | ({"position"} if len(shared - SLIGHT - IDENTIFIERS) > 1 else set())
        return theirs <= ours | context | extra and ours <= theirs | context | unsaid

    def _says_more(self, said: set[str]) -> bool:
        """Whether a name has all of its words, and others that its documentation's first sentence has."""
        more = said - self.words - self.context
        is_documented = bool(self._sentences) and more <= self._sentences[0]
        is_specific = not (self.words & said <= VAGUE or more & (CONTRASTING | VAGUE))
        return bool(more) and is_specific and is_documented and self._reads_as(said - more)

    def _says_less(self, said: set[str]) -> bool:
        """Whether a name has at least half of its words, among them the one that says what it is."""
        own = self.words - _UNSAID - SLIGHT - self._implied
        lacks_only_its_kind = self._head == "id" or (self._head == "type" and said.isdisjoint(_MARKS))
        said = said - self._implied - ({"code", "id"} if self._inner else set())
        shared, unsaid = said & own, own - said - self.context
        if shared <= GENERAL or not said <= self.words | self.context or self._contrasts - said:
            return False
        is_named = self._head in said or lacks_only_its_kind or self.kind in ("date", "boolean")
        return is_named and len(unsaid) <= len(shared)
