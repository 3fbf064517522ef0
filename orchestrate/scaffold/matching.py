"""Finding the place in a request that each column is named for, where that leaves no doubt."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.soap.wsdl import BOOLEANS
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import id_of, is_for_updates, stem, type_attribute
from orchestrate.mapping.cells import EMPTY, kind_of
from orchestrate.mapping.outline import path_of, shallowest_first
from orchestrate.scaffold import workday
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.words import (
    ARRANGING,
    FILLERS,
    GENERAL,
    IDENTIFIERS,
    UNUSUAL,
    VAGUE,
    meaning,
    spellings,
    squashed,
)

SEARCHED_NODES = 20_000
CANDIDATES = 3
SAME_NAME, LIKE_NAME, ID_TYPE = range(3)
_COUNTRIES = {"Country_Reference", "Country_ISO_Code"}


class Spot(NamedTuple):
    """An element, attribute or reference, in one occurrence of each element that repeats around it."""

    node: SchemaNode
    numbers: tuple[tuple[SchemaNode, int], ...] = ()  # Those past the first.

    @property
    def path(self) -> str:
        return path_of(self.node, dict(self.numbers))

    def at(self, node: SchemaNode) -> Spot:
        """Another node, in the same occurrences."""
        return Spot(node, tuple(pair for pair in self.numbers if pair[0].holds(node)))

    def numbered(self, node: SchemaNode, number: int) -> Spot:
        return Spot(self.node, (*self.numbers, (node, number))) if number > 1 else self


class _Cost(NamedTuple):
    """How poorly a column fits a place. The lowest wins."""

    is_elsewhere: bool  # In an optional part about something that the column does not name.
    is_unusual: bool
    is_opening: bool
    likeness: int
    opened: int  # Optional elements around it that no other column needs.
    is_optional: bool


def shortened(path: str) -> str:
    names = path.split("/")
    return "/".join(names if len(names) < 4 else ["...", *names[-3:]])


class Matching:
    """Gives each column at most one place, starting with the least doubtful."""

    def __init__(
        self, root: SchemaNode, columns: list[Column], records: int, known: Mapping[tuple[str, ...], str]
    ) -> None:
        """`known` gives the paths of some columns and parts, each by the names that lead to it."""
        self.placed: dict[Spot, Column] = {}
        self.parts: dict[tuple[str, ...], SchemaNode] = {}  # The element that repeats for each.
        self.row_lists: list[SchemaNode] = []  # Those that repeat for each of a record's own rows.
        self.unplaced: dict[str, str] = {}  # The reason, by the column's label.
        self.usages: dict[Spot, str] = {}  # Of a contact, where a column's name tells it.
        self.essential = list(_essential(root))
        self._root, self._records, self._used = root, records, set(self.essential)
        self._qualifiers: dict[SchemaNode, list[str]] = {}
        self._nodes = list(islice(shallowest_first(root), SEARCHED_NODES))
        labelled = ((node, workday.label_of(node)) for node in self._nodes if _takes_a_value(node))
        self.labels = {node: label for node, label in labelled if label}
        by_path = {path_of(node): node for node in reversed(self._nodes)} if known else {}
        self._known = {names: by_path[path] for names, path in known.items() if path in by_path}
        for part in dict.fromkeys(c.part[:end] for c in columns for end in range(1, len(c.part) + 1)):
            if element := self._known.get(part) or self._element_for(part):
                self.parts[part] = element
        fits = []
        for column in columns:
            if node := self._known.get((*column.part, column.names[-1])):
                self._take(Spot(node), column)
            elif column.repeats and not column.part:
                self.unplaced[column.label] = 'it repeats inside a record. Name its list under "For each"'
            elif column.part and column.part not in self.parts:
                self.unplaced[column.label] = f'no element is known for the part "{column.part[-1]}"'
            else:
                fits.append((column, *self._fits(column)))
        for column, places, qualifier in sorted(fits, key=lambda fit: _doubtfulness(*fit[:2])):
            if reason := self._place(column, places, qualifier):
                self.unplaced[column.label] = reason
        for contact, kinds in self._qualifiers.items():
            if "" in kinds and len(kinds) > 1:
                self._join_the_unqualified(contact, kinds.index("") + 1, len(kinds))

    def _join_the_unqualified(self, contact: SchemaNode, number: int, count: int) -> None:
        """City beside Home Address is of that address, and a Country beside several is of each."""

        def occurrence(spot: Spot) -> int:
            return dict(spot.numbers).get(contact, 1) if contact.holds(spot.node) else 0

        def moved(spot: Spot) -> Spot:
            """The occurrence goes into the first of the others, and those after it move up."""
            at = occurrence(spot)
            rest = Spot(spot.node, tuple(pair for pair in spot.numbers if pair[0] is not contact))
            numbers = rest.numbered(contact, 1 if at == number else at - (at > number)).numbers
            return Spot(spot.node, tuple(sorted(numbers, key=lambda pair: len(pair[0].path)))) if at else spot

        own = {spot.node.name for spot in self.placed if occurrence(spot) == number}
        placed = {moved(spot): column for spot, column in self.placed.items()}
        if len(placed) == len(self.placed) and (count == 2 or own <= _COUNTRIES):
            self.placed = placed
            self.usages = {moved(at): usage for at, usage in self.usages.items() if occurrence(at) != number}

    def second_use(self, node: SchemaNode) -> Column | None:
        """Find a column to use again for a required place, as one country serves a name and an address."""
        wanted = "Country_Reference" if node.name == "Country_ISO_Code" else node.name
        alike = (column for spot, column in self.placed.items() if spot.node.name == wanted)
        return next(
            (c for c in alike if not (c.part or _is_vague(c)) and meaning(_name(c)) == meaning(stem(wanted))),
            None,
        )

    def _element_for(self, part: tuple[str, ...]) -> SchemaNode | None:
        around = self.parts.get(part[:-1]) if part[:-1] else self._root
        name = set(meaning(part[-1].rpartition(": ")[2])) - FILLERS
        costs = {}
        for node in self._nodes if around and name else ():
            own = set(meaning(node.name)) - FILLERS - {"information", "replacement"}
            is_free = node.repeats and around and around.holds(node) and node not in self.parts.values()
            if is_free and node is not around and name <= own and own - name <= _context(node):
                cost = self._cost(node, SAME_NAME if own == name else LIKE_NAME, name)
                costs[node] = cost._replace(is_opening=False, opened=0), len(node.path)
        best, *others = sorted(costs, key=costs.__getitem__) or [self._root]
        is_sure = best in costs and not any(costs[best] == costs[other] for other in others)
        return best if is_sure and not (others and costs[best][0].is_elsewhere) else None

    def _fits(self, column: Column) -> tuple[dict[SchemaNode, int], str]:
        """Give the places that a column's name fits, and any word of it that says how a contact is used."""
        around = self.parts.get(column.part, self._root)
        elements = [node for part, node in self.parts.items() if part[:-1] == column.part]
        slots = [n for n in self.labels if around.holds(n) and not any(e.holds(n) for e in elements)]
        if area := [n for n in slots if any(squashed(s.name) == squashed(column.area) for s in n.path)]:
            slots = area
        if len(slots) == 1 and slots[0] is around:
            return {around: SAME_NAME}, ""

        def named(name: str, nodes: list[SchemaNode]) -> dict[SchemaNode, int]:
            found = ((node, _likeness(name, node, self.labels[node])) for node in nodes)
            return {node: like for node, like in found if like is not None and _could_hold(node, column)}

        places = named(column.label, slots) if len(column.names) > 1 and not column.part else {}
        places, said = places or named(_name(column), slots), meaning(_name(column))
        qualifier = next((word for word in said if word in workday.USAGES), "")
        if qualifier and not places:
            usages = ("", workday.USAGES[qualifier] or workday.stated_usage(around))
            contacts = [n for n in slots if workday.contact_around(n) and workday.stated_usage(n) in usages]
            rest = " ".join(word for word in said if word != qualifier) or "phone" * (qualifier == "mobile")
            return named(rest, contacts), qualifier
        return places, ""

    def _place(self, column: Column, places: dict[SchemaNode, int], qualifier: str) -> str | None:
        """Place a column, or give the reason why it has no place."""
        said = {*meaning(_name(column) if column.part else column.label), *meaning(column.area)}
        within = self.parts.get(column.part)
        costs = {node: self._cost(node, likeness, said, within) for node, likeness in places.items()}
        if not (ranked := sorted(costs, key=lambda node: (costs[node], len(node.path)))):
            return _could_be(self._nearest(column)) or "nothing in the request has such a name"
        best, *others = ranked
        cost = costs[best]
        has_a_namesake = any(costs[other].likeness <= cost.likeness for other in others)
        is_a_guess = cost.is_elsewhere and (has_a_namesake or not self._is_distinctive(column, best, cost))
        is_a_guess = is_a_guess and not self._alone_is_beside_others(best, costs)
        is_a_detail = cost.is_opening or workday.contact_around(best)
        is_too_general = _is_vague(column) and is_a_detail and not (column.part or column.area)
        if is_a_guess or is_too_general or any(costs[o] == cost and not _is_above(best, o) for o in others):
            return _could_be(list(dict.fromkeys([*ranked[:2], *self._nearest(column)])))
        spot = self._occurrence(best, column, qualifier, cost.likeness)
        if rival := self._rival(spot, column):
            return f'"{rival.label}" has taken {spot.path} or its alternative'
        self._take(spot, column)
        return None

    def _alone_is_beside_others(self, best: SchemaNode, costs: Mapping[SchemaNode, _Cost]) -> bool:
        """Whether, of a column's places, this alone is in an element that other columns fill."""
        holders = {spot.node.holder for spot in self.placed}
        beside = [node for node in costs if node.holder in holders]
        return beside == [best] and costs[best].likeness != ID_TYPE

    def _is_distinctive(self, column: Column, node: SchemaNode, cost: _Cost) -> bool:
        """Whether a name is enough to bring in a part about something else, such as another process."""
        said = set(meaning(_name(column)))
        starts_something = any(
            re.match("(Create|Request|Add|Review)_.*Process", step.name) for step in node.path[1:-1]
        )
        alike = (n for n, label in self.labels.items() if len(said.intersection(meaning(label)) - VAGUE) > 1)
        is_near_home = any(not self._cost(other, LIKE_NAME, said).is_elsewhere for other in alike)
        return not (said <= GENERAL or cost.likeness == ID_TYPE or starts_something or is_near_home)

    def _take(self, spot: Spot, column: Column) -> None:
        self.placed[spot] = column
        self._used.update(spot.node.ancestors)

    def _occurrence(self, node: SchemaNode, column: Column, qualifier: str, likeness: int) -> Spot:
        """Number a second contact, a second line of an address, or a further worktag."""
        spot = Spot(node)
        if (contact := workday.contact_around(node)) and not column.part:
            kinds = self._qualifiers.setdefault(contact, [])
            kinds += [qualifier] * (qualifier not in kinds)
            spot = spot.numbered(contact, kinds.index(qualifier) + 1)
            self.usages[spot.at(contact)] = workday.USAGES.get(qualifier, "")
        if (
            node.repeats
            and (last := meaning(_name(column))[-1]).isdecimal()
            and last not in meaning(node.name)
        ):
            return spot.numbered(node, int(last))
        taken = sum(other.node is node for other in self.placed)
        return spot.numbered(node, taken + 1) if node.repeats and likeness == ID_TYPE else spot

    def _cost(
        self, node: SchemaNode, likeness: int, said: set[str], within: SchemaNode | None = None
    ) -> _Cost:
        around = [step for step in node.path[:-1] if not (within and step.holds(within))]
        optional = [step for step in around if not step.required and step not in self.essential]
        topics = ARRANGING | UNUSUAL | said | set(meaning(self._root.name))
        opened = sum(step not in self._used and not workday.is_required(step) for step in optional)
        is_a_detail = node.kind == "attribute" or any(step.name == "Usage_Data" for step in around)
        return _Cost(
            any(
                not (topics.issuperset(meaning(step.name)) or self._is_of_the_subject(step))
                for step in optional
            ),
            any(UNUSUAL.intersection(meaning(step.name)) - said for step in (*around, node)),
            opened > 0 or bool(optional and is_a_detail),
            likeness,
            opened,
            not (node.required or workday.is_required(node)),
        )

    def _is_of_the_subject(self, node: SchemaNode) -> bool:
        """Whether it is a section of the request's own data, as Position_Restrictions is of a position's."""
        is_a_section = node.holder in self.essential and not (node.repeats or node.name.endswith("Process"))
        return is_a_section and meaning(node.name)[0] in meaning(self._root.name)

    def _rival(self, spot: Spot, column: Column) -> Column | None:
        """Find the column that has taken this place, or a branch of the same choice that excludes it."""
        if spot in self.placed:
            return self.placed[spot]
        for other, rival in self.placed.items():
            shared = [node for node in spot.node.ancestors if node in other.node.ancestors][-1]
            is_either = shared.kind == "choice" and shared.most == 1 and other.node is not spot.node
            if is_either and not column.part and column.filled + rival.filled > self._records:
                return rival
        return None

    def _nearest(self, column: Column) -> list[SchemaNode]:
        """The places that share most of a column's words."""
        said, shares = set(meaning(_name(column))) - FILLERS - IDENTIFIERS, {}
        for node, label in self.labels.items():
            own = set(meaning(label)) - FILLERS
            near = own | set(meaning(node.holder.name)) - FILLERS
            if (said & near) - VAGUE and _could_hold(node, column) and (said & own or node.base == "decimal"):
                shares[node] = len(said & near) + len(said & own) / len(said | own)
        return sorted(shares, key=lambda node: -shares[node])


def _could_be(nodes: list[SchemaNode]) -> str:
    return "it could be " + " or ".join(map(path_of, nodes[:CANDIDATES])) if nodes else ""


def _essential(node: SchemaNode) -> Iterator[SchemaNode]:
    """Give the elements that every request has."""
    yield node
    blocks = [child for child in node.elements if child.base is None and not id_of(child)]
    data = [block for block in blocks if block.name != "Business_Process_Parameters"]
    is_only = len(data) == 1 and (node.parent is None or all(e.base is None for e in node.elements))
    for block in data:
        below = (*block.ancestors[len(node.ancestors) + 1 :], block)
        if (is_only or all(n.required and n.kind != "choice" for n in below)) and not block.is_recursive:
            yield from _essential(block)


def _takes_a_value(node: SchemaNode) -> bool:
    return node.fixed is None and not type_attribute(node) and (node.base is not None or bool(id_of(node)))


def _name(column: Column) -> str:
    """A column's own name, without the area that tells it from a namesake."""
    return column.names[-1].rpartition(": ")[2] if column.area else column.names[-1]


def _is_vague(column: Column) -> bool:
    return len(column.names) == 1 and set(meaning(column.label)) <= VAGUE


def _doubtfulness(column: Column, places: dict[SchemaNode, int]) -> tuple[bool, bool, int]:
    return _is_vague(column), set(meaning(column.label)) <= GENERAL, len(places)


def _is_above(node: SchemaNode, other: SchemaNode) -> bool:
    """Whether the two are alike but for their depth, as a journal's memo and that of its lines."""
    return len(node.path) < len(other.path) and bool(id_of(node)) == bool(id_of(other))


def _could_hold(node: SchemaNode, column: Column) -> bool:
    """Whether most of a column's values are of the kind that a place takes."""
    sample = [value.strip().lower() for value in column.sample if value.strip() != EMPTY]
    if node.base == "boolean":
        fitting = sum(value in BOOLEANS for value in sample)
    elif kind_of(node.base or ""):
        pattern = (
            r"\W*\d[\d\W]*\w{0,3}" if kind_of(node.base or "") == "Number" else r".*\d.*[-/. ].*\d.*|\d{8}"
        )
        fitting = sum(bool(re.fullmatch(pattern, value)) for value in sample)
    else:
        return True
    return 2 * fitting >= len(sample)


def _context(node: SchemaNode) -> set[str]:
    return {word for step in node.path[:-1] for word in meaning(step.name)} - {"request"}


def _likeness(name: str, node: SchemaNode, label: str) -> int | None:
    said, inner = squashed(name), id_of(node)
    if inner and is_for_updates(inner):
        return SAME_NAME if said == squashed(label) else None
    subject, holder = squashed(stem(label).removesuffix("_Assignments")), squashed(stem(node.holder.name))
    if inner and len(node.path) == 3 and said == f"{holder}id" != f"{subject}id":
        return None  # "Position Budget ID" is the budget's own, and not that of its Position_Reference.
    own = {squashed(label), squashed(label.removesuffix("_Data"))}
    own |= {subject, f"{subject}id", f"{subject}code"} if inner else set()
    is_everywhere = node.namespace == NAMESPACE and label == "ID"
    if not is_everywhere and not own.isdisjoint(map(squashed, spellings(name))):
        return SAME_NAME
    if any(_reads_as(spelling, node, label) for spelling in spellings(name)):
        return LIKE_NAME
    # An optional Referred_by_Worker_Reference takes an Employee_ID too, but is not what that column means.
    is_open = inner and (
        node.required or re.match("Work(er|tags?)_Reference|(Person|Employee)_Reference", label)
    )
    return (
        ID_TYPE if is_open and not set(meaning(name)) <= VAGUE and workday.id_type_named(node, name) else None
    )


def _reads_as(name: str, node: SchemaNode, label: str) -> bool:
    """Whether the two names differ only in words that the elements around the place already say."""
    theirs, ours = set(meaning(name)), set(meaning(label))
    is_an_own_id = "id" in ours and not workday.contact_around(node)
    if is_an_own_id and ours.isdisjoint(theirs & IDENTIFIERS) and theirs & {"number", "code"}:
        theirs = theirs - {"number", "code"} | {"id"}
    if not (shared := theirs & ours):
        return False
    context, is_weak = _context(node), shared <= FILLERS | IDENTIFIERS
    if ours <= VAGUE or (is_weak and not theirs <= ours):  # Then only what is nearest says what it is.
        # Organization_Data only holds the fields of the cost center or company around it.
        owner = node.holder.holder if node.holder.name == "Organization_Data" else node.holder
        nearest = node.holder, workday.contact_around(node) or owner
        context = {word for step in nearest for word in meaning(step.name)} | context & {"usage"}
    extra = {"code", "id"} if id_of(node) and not is_weak else set()
    unsaid = (
        FILLERS
        | {"is", "number", "person", "primary", "related"}
        | ({"position"} if len(shared) > 1 else set())
    )
    return theirs <= ours | context | extra and ours <= theirs | context | unsaid
