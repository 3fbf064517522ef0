"""Working out, from the first records of each side, how the two correspond."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any, NamedTuple

from orchestrate.batching.collation import key_texts
from orchestrate.batching.rows import exact_sum
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.read_back import JOURNAL_FIELDS, JOURNAL_ID
from orchestrate.data import Chunk
from orchestrate.errors import EvaluationError, FlowError, InputError, MissingValue
from orchestrate.expressions import Expression
from orchestrate.reconcile.declared import Declared
from orchestrate.reconcile.load import Load, Shipment
from orchestrate.reconcile.pairing import Pairing, Sides, paths_in
from orchestrate.reconcile.reading import ServerRecords
from orchestrate.reconcile.sent import PURGED, Contents, contents_in
from orchestrate.reconcile.trees import FieldPath, at_path, key_at, leaves, shown, trees_in
from orchestrate.reconcile.values import number_in

_SAMPLE = 200


class Asked(NamedTuple):
    """What the command and the flow's `read_back` say about the server's records."""

    key: Expression | None
    fields: Mapping[FieldPath, FieldPath]
    ignored: Sequence[FieldPath]


def _numbers_at(tree: Any, path: FieldPath) -> list[Decimal]:
    return list(filter(None, (number_in(value) for _, value in leaves(at_path(tree, path)))))


class Correspondence:
    """The server's key is an expression, or else is at `key_path`."""

    def __init__(
        self, load: Load, declared: Declared, asked: Asked, server: ServerRecords, chunk: Chunk
    ) -> None:
        self._load, self._declared, self._asked, self._server = load, declared, asked, server
        self.key = asked.key
        self.key_path: FieldPath = ()
        self.amounts: dict[str, tuple[FieldPath, FieldPath]] = {}  # Each total's path on both sides.
        self.unpaired_amounts: list[str] = []  # The fields that hold a total, and that the server lacks.
        held = trees_in(chunk.take(range(min(len(chunk), _SAMPLE))), self._server.source.layout)
        pairing, trees, found = self._paired(held, chunk, is_document=False)
        batch = next(filter(None, map(Shipment.batch, self._load.shipments)), None)
        is_document = batch is None and pairing.is_journal
        if batch and batch.format in ("xml", "json") and re.search(rb"\w", batch.header):
            whole = self._paired(held, chunk, is_document=True)
            if is_document := whole[0].shared > pairing.shared:
                pairing, trees, found = whole
        self.pairing, columns = pairing, self._declared.column_of
        is_table = chunk.format not in ("xml", "json", "jsonl", "values")
        pairing.lacks_fields |= is_table or bool(trees and not pairing.shared)
        # A release that kept no request leaves only the record from which its template made one.
        self.has_only_sources = declared.has_own_text and any(
            each.write.fingerprints and each.write.count == 1 and not each.body()
            for each in load.shipments[:20]
        )
        pairing.lacks_fields |= self.has_only_sources
        is_converted = any((each.spelling.format == "xml") != (chunk.format == "xml") for each in found)
        if is_converted or is_table or not pairing.shared:
            pairing.pair_columns({path: columns(pairing.ours + path) for path in pairing.sent_paths})
        self.has_only_keys = pairing.lacks_fields and pairing.shared <= 1 < len(pairing.sent_paths)
        if any(each.spelling.format == "xml" for each in found):
            pairing.schema = self._declared.schema_of(pairing.ours)
        self.is_document = is_document
        self._find_amounts(trees, found)
        self._own = self._find_key(chunk, held, trees, found)

    def amounts_in(self, tree: Any, side: int) -> dict[str, Decimal]:
        """Each total's amount in a record that was sent (0) or is the server's (1)."""
        return {name: exact_sum(_numbers_at(tree, paths[side])) for name, paths in self.amounts.items()}

    def sent_keys(self, contents: Contents) -> Sequence[str]:
        if self._own is not None and contents.spelling is not PURGED:
            return [key_at(tree, self._own) for tree in contents.spelling.trees(contents.contents, self._own)]
        if not contents.keys:
            cause = "The load is purged and had no `key`, so none of its records can be compared any more."
            raise FlowError(cause, code="purged")
        return contents.keys

    def server_keys(self, chunk: Chunk, trees: list[Any]) -> list[str]:
        """A record that lacks its key has the empty one."""
        if self.key is None:
            if len(self.key_path) == 1 and set(map(type, trees)) == {dict}:
                values = [tree.get(self.key_path[0]) for tree in trees]
                if set(map(type, values)) <= {str, int}:
                    return key_texts(values)
            return [key_at(tree, self.key_path) for tree in trees]
        values = self.key.evaluate_chunk(chunk, self._server.scope, self._load.loop)
        if set(map(type, values)) != {str}:
            errors = [value for value in values if isinstance(value, EvaluationError)]
            for error in errors:
                if not isinstance(error, MissingValue) or (len(errors) == len(values) and chunk.first == 1):
                    raise InputError(
                        f"the key cannot be read from the server's records: {error}", code="no_key"
                    )
            values = ["" if isinstance(value, EvaluationError) else value for value in values]
        return key_texts(values)

    def _sample(self, is_document: bool) -> tuple[list[Any], list[Contents]]:
        kept = (each for each in self._load.shipments if not each.run.purged)
        trees: list[Any] = []
        found = []
        for shipment in islice(kept, 20):
            found.append(contents := contents_in(shipment, is_document))
            trees += contents.spelling.trees(contents.contents[:_SAMPLE])
            if len(trees) >= _SAMPLE or (is_document and shipment.write.count > _SAMPLE):
                break
        return trees, found

    def _paired(
        self, held: list[Any], chunk: Chunk, is_document: bool
    ) -> tuple[Pairing, list[Any], list[Contents]]:
        trees, found = self._sample(is_document)
        is_xml = any(each.spelling.format == "xml" for each in found)
        marked = (each.spelling.namespaces + each.contents[0][:2000] for each in found)
        is_workday = any(NAMESPACE.encode() in start for start in marked) or not found
        sides = Sides(trees, held, is_xml, chunk.format == "xml", is_workday)
        pairing = Pairing(sides, self._asked.fields, self._asked.ignored)
        pairing.is_all_json = chunk.format in ("json", "jsonl") and all(
            e.spelling.format == "json" for e in found
        )
        return pairing, trees, found

    def _find_amounts(self, trees: list[Any], found: list[Contents]) -> None:
        """Find the field that holds each total's amounts, so that the server's can be added up too."""
        pairing = self.pairing
        for name in found[0].amounts if found else ():
            per_write = (each.amounts.get(name, []) for each in found)
            is_whole = len(found[0].contents) < len(found[0].amounts[name])
            amounts = [
                amount for each in per_write for amount in (each if is_whole else each[:_SAMPLE]) if amount
            ]
            # A journal's debits, credits and control total all come to the same, so the name decides.
            stem = name.lower().rstrip("s")
            paths = sorted(pairing.sent_paths, key=lambda path: (stem not in shown(path[-1:]).lower(), path))
            holding = []
            for path in (
                path for path in paths if amounts and self._holds(trees, pairing.ours + path, amounts)
            ):
                if places := pairing.places_of(path):
                    self.amounts[name] = pairing.ours + path, places[0]
                    pairing.amounts.add(path)
                    break
                holding.append(shown(path))
            else:
                self.unpaired_amounts += holding[:1]

    @staticmethod
    def _holds(trees: list[Any], path: FieldPath, amounts: list[Decimal]) -> bool:
        """Whether the amounts are the field's values, or its sums over each record's parts."""
        values = [_numbers_at(tree, path) for tree in trees]
        return amounts in (list(chain.from_iterable(values)), list(filter(None, map(exact_sum, values))))

    def _find_key(
        self, chunk: Chunk, held: list[Any], trees: list[Any], found: list[Contents]
    ) -> FieldPath | None:
        """Settle where the server's records have their key. Give where ours do, if the load has none."""
        pairing = self.pairing
        paths = sorted(pairing.sent_paths, key=lambda path: (len(path), path))
        keys = [key for each in found for key in each.keys[:_SAMPLE]]
        holding = (path for path in paths if [key_at(tree, pairing.ours + path) for tree in trees] == keys)
        own: FieldPath | None = None
        if pairing.is_journal and JOURNAL_ID in paths and not self.key:
            own, (reference, id_type) = pairing.ours + JOURNAL_ID, JOURNAL_FIELDS[JOURNAL_ID]
            holders = (path[: path.index(reference)] for path in pairing.every_held if reference in path)
            self.key_path = (*min(holders, key=len, default=()), reference, id_type)
        elif found and not keys:
            own = self._own_key(chunk, held, paths)
        elif self.key:  # The field that carried the key has matched already, whatever the server calls it.
            pairing.pass_over([path for path in holding if keys and not pairing.places_of(path)])
        else:
            places = [place for path in holding for place in pairing.places_of(path)]
            self.key_path = next(iter(places), ())
            if not places:
                self._guess_key(chunk, held)

        return own

    def _own_key(self, chunk: Chunk, held: list[Any], paths: list[FieldPath]) -> FieldPath:
        """For a load with no key: the field that was sent, and that --key reads on the server."""
        if self.key:
            keys = self.server_keys(chunk, [])[:_SAMPLE]
            for path in paths:
                if any(
                    [key_at(tree, place) for tree in held] == keys for place in self.pairing.places_of(path)
                ):
                    return self.pairing.ours + path
        fix = "Give --key a field that was sent and that identifies a record, such as --key item.id."
        raise FlowError(
            f"The load has no `key` by which to find its records on the server. {fix}", code="no_key"
        )

    def _guess_key(self, chunk: Chunk, held: list[Any]) -> None:
        """The loop's own expression may fit the server's records. Else one of their ids may be the key."""
        if key := self._declared.key:
            values = key.evaluate_chunk(chunk, self._server.scope, self._load.loop)
            if not all(isinstance(value, EvaluationError) for value in values):
                self.key = key
                return
        is_document = self.is_document
        ours = {
            key for each in islice(self._load.shipments, 1000) for key in contents_in(each, is_document).keys
        }
        ids = sorted(
            (path for path in self.pairing.every_held if path and path[-1].startswith("ID[")), key=len
        )
        for path in ids:
            if len(path) <= 3 and not ours.isdisjoint(key_at(tree, path) for tree in held):
                self.key_path = path
                return
        names = ", ".join(sorted({shown(path) for path in paths_in(held, self.pairing.theirs)})[:8])
        cause = (
            "the read-back has no key in common with the load, since no field of it is known to hold the key."
        )
        fix = f"Name that with --key, as in --key item.id. Some fields: {names or 'none'}."
        raise InputError(f"{cause} {fix}", self._server.source.name, code="no_common_key")
