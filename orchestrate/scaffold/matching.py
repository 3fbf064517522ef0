"""Finding the place in a request that each column is named for, where that leaves no doubt."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.references import id_of, is_a_block, stem, type_attribute
from orchestrate.mapping.outline import path_of, shallowest_first
from orchestrate.scaffold import workday
from orchestrate.scaffold.likeness import (
    ID_TYPE,
    LIKE_NAME,
    OTHER_NAME,
    SAME_NAME,
    Slot,
    kind_of_values,
)
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.words import (
    ARRANGING,
    COMMON,
    FILLERS,
    GENERAL,
    IDENTIFIERS,
    NEUTRAL,
    UNUSUAL,
    VAGUE,
    meaning,
    paraphrases,
    spellings,
    squashed,
)

CANDIDATES = 3
_BESIDE = "the other columns, as its name alone leaves doubt"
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
        # What placed a column, by its label and field. Empty for the field's own name or ID type.
        self.grounds: dict[tuple[str, SchemaNode], str] = {}
        self.essential = list(_essential(root))
        self._root, self._records, self._used = root, records, set(self.essential)
        self._subject = set(meaning(root.name)) - {"request"}
        self._qualifiers: dict[SchemaNode, list[str]] = {}
        self._nodes = list(shallowest_first(root))
        labelled = ((node, workday.label_of(node)) for node in self._nodes if _takes_a_value(node))
        self._slots = {node: Slot(node, label) for node, label in labelled if label}
        self._columns = columns
        by_path = {path_of(node): node for node in reversed(self._nodes)} if known else {}
        self._known = {names: by_path[path] for names, path in known.items() if path in by_path}
        for part in dict.fromkeys(c.part[:end] for c in columns for end in range(1, len(c.part) + 1)):
            if element := self._known.get(part) or self._element_for(part):
                self.parts[part] = element
        fits = []
        for column in columns:
            if node := self._known.get((*column.part, column.names[-1])):
                self._take(Spot(node), column, "")
            elif column.repeats and not column.part:
                self.unplaced[column.label] = 'it repeats inside a record. Name its list under "For each"'
            elif column.part and column.part not in self.parts:
                self.unplaced[column.label] = f'no element is known for the part "{column.part[-1]}"'
            else:
                fits.append((column, *self._fits(column)))
        for column, places, _ in fits:
            if rival := next((fit[0] for fit in fits if _gives_way(column, places, *fit[:2])), None):
                could_be = _could_be(sorted(places, key=lambda node: (places[node], len(node.path)))[:1])
                self.unplaced[column.label] = f'{could_be}, but "{rival.label}" is more likely to be that'
        fits = [fit for fit in fits if fit[0].label not in self.unplaced]
        for column, places, qualifier in sorted(fits, key=lambda fit: _doubtfulness(*fit[:2])):
            if reason := self._place(column, places, qualifier):
                self.unplaced[column.label] = reason
        waiting = [fit for fit in fits if fit[0].label in self.unplaced]
        while waiting and self._place_one_of(waiting):
            waiting = [fit for fit in waiting if fit[0].label in self.unplaced]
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
            if is_free and node is not around and name <= own and own - name <= Slot(node, "").context:
                cost = self._cost(node, SAME_NAME if own == name else LIKE_NAME, name)
                costs[node] = cost._replace(is_opening=False, opened=0), len(node.path)
        if not costs and {column.part for column in self._columns} - {()} == {part}:
            return self._the_only_list()
        best, *others = sorted(costs, key=costs.__getitem__) or [self._root]
        is_sure = best in costs and not any(costs[best] == costs[other] for other in others)
        return best if is_sure and not (others and costs[best][0].is_elsewhere) else None

    def _the_only_list(self) -> SchemaNode | None:
        """The one part that repeats, if every request needs it beside a record's own fields."""
        lists = [n for n in self._nodes if n.name and n.repeats and is_a_block(n)]
        if len(lists) != 1 or lists[0] not in self.essential or lists[0].holder is self._root:
            return None
        return lists[0] if any(member in self._slots for member in lists[0].holder.members) else None

    def _within_reach(self, column: Column) -> list[SchemaNode]:
        around = self.parts.get(column.part, self._root)
        elements = [node for part, node in self.parts.items() if part[:-1] == column.part]
        slots = [n for n in self._slots if around.holds(n) and not any(e.holds(n) for e in elements)]
        area = squashed(column.area)
        return [n for n in slots if area and any(squashed(step.name) == area for step in n.path)] or slots

    def _fits(self, column: Column) -> tuple[dict[SchemaNode, int], str]:
        """Give the places that a column's name fits, and any word of it that says how a contact is used."""
        around, slots = self.parts.get(column.part, self._root), self._within_reach(column)
        if len(slots) == 1 and slots[0] is around:
            return {around: SAME_NAME}, ""

        def named(name: str, nodes: list[SchemaNode]) -> dict[SchemaNode, int]:
            found = ((node, self._slots[node].likeness(name)) for node in nodes)
            return {n: like for n, like in found if like is not None and self._slots[n].could_hold(column)}

        places = named(column.label, slots) if len(column.names) > 1 and not column.part else {}
        places, said = places or named(_name(column), slots), meaning(_name(column))
        qualifier = next((word for word in said if word in workday.USAGES), "")
        if qualifier and not places:
            usages = ("", workday.USAGES[qualifier] or workday.stated_usage(around))
            contacts = [n for n in slots if workday.contact_around(n) and workday.stated_usage(n) in usages]
            rest = " ".join(word for word in said if word != qualifier)
            rest = "phone" if (rest or qualifier) == "mobile" else rest
            return named(rest, contacts), qualifier
        if not places and len(said) == 2 and said[0] in ("email", "phone") and said[1].isdecimal():
            return named(said[0], [n for n in slots if workday.contact_around(n)]), said[1].strip("1")
        if not column.part and any(n.name.endswith("_Usage_Reference") for n in slots) and "usage" in said:
            # A location has a usage of its own, so that of its address must be named as such.
            is_named = not {"address", "email", "phone"}.isdisjoint(said)
            places = {n: like for n, like in places.items() if is_named or not workday.contact_around(n)}
        if "phone" not in said and len(places) > 1:  # A bare country code is that of a name or an address.
            places = {n: like for n, like in places.items() if n.name != "Country_ISO_Code"} or places
        return places, ""

    def _place_one_of(self, waiting: list[tuple[Column, dict[SchemaNode, int], str]]) -> bool:
        """Place the surest of the columns that their names alone left open, unless another is as sure."""
        choices = [
            (found[1], found[0], column, qualifier)
            for column, places, qualifier in waiting
            if (found := self._choice(column, places))
        ]
        for likeness, node, column, qualifier in sorted(choices, key=lambda choice: choice[0]):
            if sum(other is node and like <= likeness for like, other, _, _ in choices) == 1:
                spot = self._occurrence(node, column, qualifier * bool(likeness <= ID_TYPE), likeness)
                if not self._rival(spot, column):
                    self._take(spot, column, self._ground(column, node, likeness) or _BESIDE)
                    del self.unplaced[column.label]
                    return True
        return False

    def _choice(self, column: Column, places: dict[SchemaNode, int]) -> tuple[SchemaNode, int] | None:
        """The one place that fits best, of those in the parts of the request that the sheet is about."""
        said = set(meaning(_name(column)))
        fitting = self._loose_fits(column) | {
            n: like for n, like in places.items() if self._is_at_hand(n, said)
        }
        ranks = {
            node: (self._cost(node, like, said).is_unusual, like)
            for node, like in fitting.items()
            if self._is_borne_out(column, node, like)
            if not said <= GENERAL or self._may_take_a_general_name(node, column)
            if node.holder in self._used or "worktag" not in self._slots[node].words - said
        }
        tied = [node for node in ranks if ranks[node] == min(ranks.values())]
        free = [node for node in tied if Spot(node) not in self.placed]
        if len(free) > 1 and len({node.name for node in free}) == 1:
            free = self._of_namesakes(free, column, said)
        if len(free) != 1 or ranks[best := free[0]][0]:
            return None
        twins = (other for other in places if other is not best and self._are_twins(best, other, said))
        if not column.part and any(twins):
            return None
        beside = [n for n in best.holder.members if n in self._slots and Spot(n) not in self.placed]
        near_twins = [node for node in beside if self._slots[node].narrows(self._slots[best])]
        if fitting[best] >= OTHER_NAME and near_twins:
            self.unplaced[column.label] = _could_be([*near_twins, best])
            return None
        is_one_of_several = fitting[best] > OTHER_NAME and any(
            self._slots[node].is_as_likely_as(self._slots[best], said) for node in beside
        )
        return None if is_one_of_several else (best, fitting[best])

    def _loose_fits(self, column: Column) -> dict[SchemaNode, int]:
        """With less to go by in the name, the values must be of just the kind that the place takes."""
        said, kind = set(meaning(_name(column))), kind_of_values(column)
        slots = [self._slots[node] for node in self._within_reach(column) if self._is_at_hand(node, said)]
        vocabulary = {word for slot in slots for word in (*slot.words, *slot.context)}
        names = paraphrases(_name(column), meaning(self._root.name.removesuffix("_Request")), vocabulary)
        is_a_usage = not said.isdisjoint(workday.USAGES)
        return {
            slot.node: min(found)
            for slot in slots
            if (slot.kind == kind or not column.sample) and slot.could_hold(column)
            if not (is_a_usage and workday.contact_around(slot.node))
            if (found := [like for like in map(slot.loose_likeness, names) if like is not None])
        }

    def _is_at_hand(self, node: SchemaNode, said: set[str]) -> bool:
        """Whether each optional element around it is in use, a section of one that is, or on the topic."""
        own = ARRANGING | self._slots[node].words

        def is_open(step: SchemaNode) -> bool:
            is_a_section = not (step.repeats or "Process" in step.name) and step.holder in self._used
            only_wraps = step is node.holder and own.issuperset(meaning(step.name))
            return step in self._used or is_a_section or only_wraps or self._is_on_topic(step, said)

        return all(map(is_open, node.path[:-1]))

    def _may_take_a_general_name(self, node: SchemaNode, column: Column) -> bool:
        """Such a name opens no part, and in a part about something else it must be needed or a neighbour."""
        said, holder = set(meaning(_name(column))), node.holder
        if workday.contact_around(node) or node.kind == "attribute":
            return False
        if holder not in self._used:
            rest = self._slots[node].words - said - FILLERS
            is_the_subjects = bool(rest) and rest <= self._subject and not holder.repeats
            is_needed = all(step.required or step in self._used for step in node.path)
            return (
                is_the_subjects
                or is_needed
                or path_of(node) == "Business_Process_Parameters/Comment_Data/Comment"
            )
        is_at_home = not self._cost(node, LIKE_NAME, said).is_elsewhere
        return is_at_home or node.required or holder in self._holders_before(column)[-1:]

    def _of_namesakes(self, nodes: list[SchemaNode], column: Column, said: set[str]) -> list[SchemaNode]:
        """Narrow fields of one name: by the name's other words, and then by the columns around it."""
        distances = {node: self._slots[node].distance(said) for node in nodes}
        nodes = [node for node in nodes if distances[node] == min(distances.values())]
        for holders in (self._holders_before(column), [spot.node.holder for spot in self.placed]):
            if len(beside := [node for node in nodes if node.holder in holders]) == 1:
                return beside
        return nodes

    def _holders_before(self, column: Column) -> list[SchemaNode]:
        """The elements that the columns to its left fill, in the sheet's order."""
        holders = {each.label: spot.node.holder for spot, each in self.placed.items()}
        before = takewhile(lambda each: each is not column, self._columns)
        return [holders[each.label] for each in before if each.label in holders]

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
        is_a_guess = is_a_guess or not self._is_borne_out(column, best, cost.likeness)
        is_a_guess = is_a_guess or (not column.part and any(self._are_twins(best, o, said) for o in others))
        is_a_detail = cost.is_opening or workday.contact_around(best)
        is_too_general = _is_vague(column) and is_a_detail and not (column.part or column.area)
        if is_a_guess or is_too_general or any(costs[o] == cost and not _is_above(best, o) for o in others):
            return _could_be(list(dict.fromkeys([*ranked[:2], *self._nearest(column)])))
        spot = self._occurrence(best, column, qualifier, cost.likeness)
        if rival := self._rival(spot, column):
            return f'"{rival.label}" has taken {spot.path} or its alternative'
        ground = self._ground(column, best, cost.likeness)
        self._take(spot, column, ground or _BESIDE * (cost.is_elsewhere and has_a_namesake))
        return None

    def _is_borne_out(self, column: Column, node: SchemaNode, likeness: int) -> bool:
        """Whether anything but a likeness of names shows that the column is about this part of a request."""
        if column.part or column.area or len(column.names) > 1:
            return True
        said, slot = set(meaning(_name(column))), self._slots[node]
        is_exact = likeness in (SAME_NAME, OTHER_NAME)
        if slot.is_belied_by(column, likeness):
            return False
        if contact := workday.contact_around(node):
            is_named = not said.isdisjoint({"address", "email", "phone"}.intersection(meaning(contact.name)))
            is_a_detail = not (is_named or workday.CONTACT_FIELDS.fullmatch(node.name))
            is_general = said <= GENERAL or slot.words <= GENERAL
            if said == {"line"} or (is_a_detail and (is_general or contact not in self._used)):
                return False
        if set() < slot.words - said - FILLERS <= self._subject - COMMON and said <= slot.words:
            return True  # As the Comments of applicants are their Applicant_Comments.
        # A hire's Start Date is not its Contract_Start_Date, even beside a Contract Type.
        is_vague = said <= (COMMON if slot.kind == "date" else VAGUE)
        if is_vague and not is_exact and not self._is_the_records_own(node):
            return False
        may_be_anothers = likeness in (LIKE_NAME, ID_TYPE) and len(said) > 1 and said - COMMON
        if may_be_anothers and any(other.is_called(_name(column)) for other in self._slots.values()):
            return False
        return self._may_open(column, node, is_exact)

    def _may_open(self, column: Column, node: SchemaNode, is_exact: bool) -> bool:
        """A part about something else must be named: an applicant's Company is not that of a former job."""
        said, slot = set(meaning(_name(column))), self._slots[node]
        # A part that another column opened takes only its neighbours and what it needs, and no loose name:
        # a Grade is no Disability_Grade.
        is_loose = not is_exact and (len(said) == 1 or said <= COMMON)
        before = self._holders_before(column)[-1:]
        is_beside = any(holder.holds(node) and holder not in self.essential for holder in before)
        belongs = is_beside or node.required or workday.contact_around(node)
        known = self._used if belongs and not is_loose else self.essential
        new = (step for step in node.path[:-1] if not (step in known or self._is_on_topic(step, set())))
        topics = {word for step in new for word in meaning(step.name)}
        if topics <= NEUTRAL | self._subject:
            return True
        if any(slot.likeness(name) is not None for name in spellings(_name(column))[1:]):
            return True
        if not is_exact:
            return len(said) > 1 and not topics.isdisjoint(said - COMMON)
        is_telling = len(said - GENERAL) > 1 or not (topics | self._subject).isdisjoint(said - COMMON)
        return is_telling or topics <= slot.words | ARRANGING or "assignment" in slot.words

    def _is_the_records_own(self, node: SchemaNode) -> bool:
        """Whether each element around it only says what the request as a whole is about."""
        own = ARRANGING - {"applicant"} | self._subject | {"organization", "request"}
        return all(step in self.essential or own.issuperset(meaning(step.name)) for step in node.path[:-1])

    def _are_twins(self, node: SchemaNode, other: SchemaNode, said: set[str]) -> bool:
        """Whether it would open one of two like lists, as of national and of government ids, on a guess."""
        if node.name != other.name or len(node.path) != len(other.path):
            return False
        ours, theirs = next(
            pair for pair in zip(node.path, other.path, strict=True) if pair[0] is not pair[1]
        )
        is_told = self._slots[node].distance(said) != self._slots[other].distance(said)
        is_told |= bool(said & {*meaning(ours.name)} - {*meaning(theirs.name)})
        return ours.repeats and theirs.repeats and ours not in self._used and not is_told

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
        alike = (n for n, slot in self._slots.items() if len(said & slot.words - VAGUE) > 1)
        is_near_home = any(not self._cost(other, LIKE_NAME, said).is_elsewhere for other in alike)
        return not (said <= GENERAL or cost.likeness == ID_TYPE or starts_something or is_near_home)

    def _ground(self, column: Column, node: SchemaNode, likeness: int) -> str:
        if node is self.parts.get(column.part):
            return "the name of its part"
        return self._slots[node].ground(_name(column), likeness)

    def _take(self, spot: Spot, column: Column, ground: str) -> None:
        self.placed[spot], self.grounds[column.label, spot.node] = column, ground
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
        opened = sum(step not in self._used and not workday.is_required(step) for step in optional)
        is_a_detail = node.kind == "attribute" or any(step.name == "Usage_Data" for step in around)
        return _Cost(
            not all(self._is_on_topic(step, said) for step in optional),
            any(UNUSUAL.intersection(meaning(step.name)) - said - self._subject for step in (*around, node)),
            opened > 0 or bool(optional and is_a_detail),
            likeness,
            opened,
            not (node.required or workday.is_required(node)),
        )

    def _is_on_topic(self, node: SchemaNode, said: set[str]) -> bool:
        topics = ARRANGING | UNUSUAL | said | set(meaning(self._root.name))
        return node.required or topics.issuperset(meaning(node.name)) or self._is_of_the_subject(node)

    def _is_of_the_subject(self, node: SchemaNode) -> bool:
        """Whether it is a section of the request's own data, as Position_Restrictions is of a position's."""
        is_a_section = node.holder in self.essential and not (node.repeats or node.name.endswith("Process"))
        is_named_after = len(node.path) > 2 and node.name.startswith(f"{stem(node.path[1].name)}_")
        is_a_list = is_named_after and node.path[1] in self.essential and "Process" not in node.name
        return is_a_list or (is_a_section and meaning(node.name)[0] in meaning(self._root.name))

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
        for node, slot in self._slots.items():
            own = slot.words - FILLERS
            near = own | set(meaning(node.holder.name)) - FILLERS
            if (said & near) - VAGUE and slot.could_hold(column) and (said & own or node.base == "decimal"):
                shares[node] = len(said & near) + len(said & own) / len(said | own)
        best = sorted(shares, key=lambda node: -shares[node])[: 4 * CANDIDATES]
        return sorted(best, key=lambda node: (Spot(node) in self.placed, not self._is_at_hand(node, said)))


def _could_be(nodes: list[SchemaNode]) -> str:
    return "it could be " + " or ".join(map(path_of, nodes[:CANDIDATES])) if nodes else ""


def _essential(node: SchemaNode) -> Iterator[SchemaNode]:
    """Give the elements that every request has."""
    yield node
    blocks = [child for child in node.elements if is_a_block(child)]
    data = [block for block in blocks if block.name != "Business_Process_Parameters"]
    is_only = len(data) == 1 and (node.parent is None or all(e.base is None for e in node.elements))
    for block in data:
        if (is_only or block.is_needed) and not block.is_recursive:
            yield from _essential(block)


def _takes_a_value(node: SchemaNode) -> bool:
    return node.fixed is None and not type_attribute(node) and not is_a_block(node)


def _name(column: Column) -> str:
    """A column's own name, without the area that tells it from a namesake."""
    return column.names[-1].rpartition(": ")[2] if column.area else column.names[-1]


def _is_vague(column: Column) -> bool:
    return len(column.names) == 1 and set(meaning(column.label)) <= VAGUE


def _doubtfulness(column: Column, places: dict[SchemaNode, int]) -> tuple[bool, bool, bool, int]:
    is_general = set(meaning(column.label)) <= GENERAL
    return _is_vague(column), is_general, SAME_NAME not in places.values(), len(places)


def _gives_way(
    column: Column, places: dict[SchemaNode, int], other: Column, its_places: dict[SchemaNode, int]
) -> bool:
    """Beside "Location ID", "Location" holds a name; beside "New Location", the one that is left."""
    if not places or (column.part, column.area) != (other.part, other.area):
        return False
    said, marks = _as_employee(_name(column)), IDENTIFIERS | {"code", "reference"}
    for theirs in map(_as_employee, spellings(_name(other))):
        if "proposed" not in said and theirs - marks == said - marks | {"proposed"}:
            return SAME_NAME not in its_places.values()
        if said < theirs and theirs - marks == said:
            return any(id_of(node) for node in places if node in its_places)
    return False


def _as_employee(name: str) -> set[str]:
    return {"employee" if word == "worker" else word for word in meaning(name)}


def _is_above(node: SchemaNode, other: SchemaNode) -> bool:
    """Whether the two are alike but for their depth, as a journal's memo and that of its lines."""
    return len(node.path) < len(other.path) and bool(id_of(node)) == bool(id_of(other))
