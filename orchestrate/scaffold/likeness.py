"""How well a column's name and values fit one field of a request."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.soap.wsdl import BOOLEANS
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import id_of, id_types, is_for_updates, stem
from orchestrate.mapping.cells import EMPTY, kind_of
from orchestrate.scaffold import workday
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.words import (
    CONTRASTING,
    FILLERS,
    IDENTIFIERS,
    LINKING,
    SLIGHT,
    VAGUE,
    as_written,
    meaning,
    spellings,
    squashed,
    words,
)

# From the best down. Those after ID_TYPE count only for a column that the others leave with no place.
SAME_NAME, LIKE_NAME, ID_TYPE, OTHER_NAME, OTHER_WORDS, MORE_WORDS, BY_ROLE = range(7)
_GROUNDS = {
    ID_TYPE: "a likeness to one of the field's ID types",
    MORE_WORDS: "the field's description in the WSDL",
    BY_ROLE: "the field's role in the request",
}
_UNSAID = FILLERS | LINKING | {"number", "person", "primary", "related"}
_MARKS = IDENTIFIERS | {"reference"}
_OF_A_PERSON = "Employee|Worker|Applicant|Student|Affiliate|Person|Universal"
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
        if workday.ends_with(self.node, workday.USAGE_TYPE) and not column.part:
            fitting = sum(value in workday.USAGES.keys() - {"mobile"} for value in sample)
        elif self.node.base == "boolean":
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

    def is_belied_by(self, column: Column, likeness: int) -> bool:
        """Whether its values are plainly of another kind, as Y and N under "Union" are no union's id."""
        kind = kind_of_values(column)
        if not self._inner:
            return kind not in ("", self.kind) and likeness != SAME_NAME
        if kind:
            return not re.search("Yes_No|ISO_3166", " ".join(id_types(self.node)))
        is_an_id = not {"account", "code", *_MARKS}.isdisjoint(meaning(column.label))
        return not is_an_id and any(re.fullmatch(r"\W*[\d,]+\.\d\d", value) for value in _sample(column))

    def is_called(self, name: str) -> bool:
        return squashed(name) == squashed(self.label.removesuffix("_Reference")) and not self._is_for_updates

    def ground(self, name: str, likeness: int) -> str:
        """Say what a match rests on; nothing if the name is its own or that of one of its ID types."""
        kinds = id_types(self.node) if self._inner else []
        own = {self.label, self.label.removesuffix("_Data"), *kinds}
        for subject in map(stem, (self.label, *kinds) if self._inner else ()):
            own |= {f"{subject.removesuffix('_Assignments')} {mark}" for mark in ("", "ID", "Code")}
        if "".join(as_written(name)) in {"".join(as_written(each)) for each in own}:
            return ""
        if likeness in _GROUNDS:
            return _GROUNDS[likeness]
        if set(as_written(name)) < set(as_written(self.label)):
            return "part of the field's name"
        is_shared = likeness == LIKE_NAME and self._reads_as(set(meaning(name)))
        return "words shared with the field or its section" if is_shared else "a synonym or short form"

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
        # Without its first word, "Employment Type" is any type, and "Weekly Hours" any hours.
        core = said if said - SLIGHT <= VAGUE | {"hour"} else said - SLIGHT
        if is_its_id_type or self._reads_as(core, SLIGHT | {"line"}):
            return OTHER_WORDS
        if (len(said) > 1 and said in self._sentences) or self._says_more(said):
            return MORE_WORDS
        return BY_ROLE if self._plays_the_role_of(name) else None

    def _plays_the_role_of(self, name: str) -> bool:
        """Whether it is the person, code, day or reason of the whole request, whatever it is called."""
        said, node = set(meaning(name)) - LINKING, self.node
        if not self.words.isdisjoint(CONTRASTING):
            return False
        if said == {"employee", "id"}:
            return bool(len(node.path) == 3 and self._inner and self._names_an_id_type(name))
        if said == {"code"}:  # Of a thing that has a name too, as a location has.
            own, beside = stem(node.holder.name), {each.name for each in node.holder.elements}
            return node.name == f"{own}_ID" and f"{own}_Name" in beside and "Code" not in "".join(beside)
        if said == {"effective", "date"}:
            return (
                self.kind == "date" and len(node.path) == 3 and node.required and "period" not in self.words
            )
        return said - {"code", "id"} == {self._head} == {"reason"}

    def is_as_likely_as(self, other: Slot, said: set[str]) -> bool:
        """Whether a name leaves out just what tells them apart, as Hours does of Default and Scheduled."""
        shared = said & other.words - SLIGHT
        unsaid = other.words - said - other.context - _UNSAID
        is_alike = (self.node.base, self._head) == (other.node.base, other._head)
        return is_alike and bool(shared - VAGUE and unsaid - self.words) and shared <= self.words

    def narrows(self, other: Slot) -> bool:
        """Whether it is a near twin with more to its name, as Position_Worker_Type is of Worker_Type."""
        is_alike = (self.node.base, self._head) == (other.node.base, other._head)
        return is_alike and other.words < self.words <= other.words | self.context - CONTRASTING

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
        first = re.split("_(?:of|for|in|on|or|to)_", self.label, flags=re.IGNORECASE)[0]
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
        kinds = (workday.id_type_named(self.node, n) for n in names if not set(meaning(n)) <= VAGUE)
        # A Person_Reference lists the ids of companies and suppliers too.
        wanted = _OF_A_PERSON if self.label == "Person_Reference" else ""
        return any(kind and re.search(wanted, kind) for kind in kinds)

    def _reads_as(self, theirs: set[str], unsaid: frozenset[str] = frozenset()) -> bool:
        """Whether the two names differ only in words that the elements around it already say."""
        ours, theirs = self.words, theirs - LINKING
        is_an_own_id = meaning(self.label)[-1:] == ("id",) and not workday.contact_around(self.node)
        if self._inner and theirs <= _MARKS:
            return False
        rest = theirs - {"number", "code"}
        if is_an_own_id and ours.isdisjoint(theirs & IDENTIFIERS) and rest and rest != theirs:
            theirs = rest | {"id"}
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
        added, dropped = theirs - ours - extra - self._implied, ours - theirs - unsaid - self._implied
        # "Employee Status" is no Contract_Status, though an Employee_Contract holds that.
        root = self.node.path[0]
        renames = added <= workday.other_names(root) and dropped <= _words_of([root])
        if added and dropped - {"name", "organization"} and not renames:
            return False
        return added | dropped <= context and self._keeps_its_noun(theirs, unsaid)

    def _keeps_its_noun(self, theirs: set[str], unsaid: frozenset[str]) -> bool:
        """Whether a short name is about the same thing: "Payroll ID" is no Payroll_Input_ID."""
        own = [word for word in meaning(self.label) if word not in unsaid]
        if "code" in self.words - theirs and len(own) == 1:  # An "Area" is no Area_Code.
            return False
        return (
            len(own) < 3
            or self._head not in ("id", "name")
            or own[-2] in theirs
            or theirs.isdisjoint(own[:-2])
        )

    def _says_more(self, said: set[str]) -> bool:
        """Whether a name has all of its words, and others that its documentation's first sentence has."""
        more = said - self.words - self.context
        is_documented = bool(self._sentences) and more <= self._sentences[0]
        is_specific = not (self.words & said <= VAGUE or more & (CONTRASTING | VAGUE))
        return bool(more) and is_specific and is_documented and self._reads_as(said - more)
