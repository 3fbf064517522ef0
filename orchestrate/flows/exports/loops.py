"""The three kinds of loop."""

from __future__ import annotations

import re

from orchestrate.batching.batch import BATCH_FIELDS
from orchestrate.flows.exports.envelope import Part, chosen
from orchestrate.flows.exports.folds import aggregations, batch_fold
from orchestrate.flows.exports.names import Barred
from orchestrate.flows.exports.translation import Data, Translation, present, translates

_BREAKS = {"BATCH_FORMATION_MODE_AT": "break_at", "BATCH_FORMATION_MODE_AFTER": "break_after"}
_REFUSALS = {"SKIPRECORD": "skip", "ERROR": "error", "COMPLETEWITHERROR": "error"}
_MISSING = {**_REFUSALS, "ALTERNATEPROCESSING": "keep"}
_MULTIPLE = {**_REFUSALS, "USEFIRST": "first", "USELAST": "last", "USEALL": "each"}
_ABOUT_ORDER = re.compile("scending|direction|order|revers", re.IGNORECASE)
_NO_ITEM = Barred("does not exist once the items are in batches. Read the batch instead.")
_NO_SIDE = Barred("cannot be part of this key: a key that reads another data set is not supported.")


def locale_of(translation: Translation, holder: Part, field: str) -> str | None:
    locale = holder.optional(field, Part)
    if locale is None:
        return None
    if (name := translation.known_value(translation.expression(locale, "value"))) is None:
        raise ValueError("its locale is known only when it runs, which is not supported.")
    return str(name)


def _ordering(translation: Translation, rule: Part) -> Data:
    descending = rule.get("descending", bool, not rule.get("ascending", bool, True))
    ordering = present(value=translation.expression(rule, "value"), descending=descending or None)
    for field in filter(_ABOUT_ORDER.search, rule.unread()):
        raise ValueError(
            f'{rule.tag} has a field "{field}" that is not known here, and may change the order.'
        )
    translation.warn_of_unread(rule)
    return ordering


def _selection(translation: Translation, node: Part) -> Data:
    if node.parts("sorts"):
        translation.infer("a sort is stable, and orders text by the flow's locale")
    return present(
        filter=translation.condition(node, "filter"),
        sort_by=[_ordering(translation, rule) for rule in node.parts("sorts")],
        locale=locale_of(translation, node, "locale"),
    )


def _stop_condition(translation: Translation, node: Part) -> str | None:
    stop = node.enabled("earlyStopCondition") or node.enabled("breakCondition")
    if stop is None:
        return None
    translation.infer("an early stop is tested after the body, and that pass is kept")
    return translation.expression(stop, stop.expression_field() or "condition")


def _passes(translation: Translation, node: Part) -> Data:
    """The body, and what follows each pass. The oldest exports have no group around the body."""
    name, group = node.get("name", str), node.optional("group", Part)
    translation.names.outputs[name] = {"did.Stop.Early": "didStopEarly"}
    group_name = group.get("name", str, "") if group else ""
    outcomes = {(group_name, output): f"data.{name}.{output}" for output in ("isSuccess", "processingError")}
    aggregate = node.enabled("aggregateNode")
    with translation.names.seeing(outcomes):
        steps = [] if group and group.is_disabled else translation.steps(group or node)
        return present(
            expect={"at_least": 1} if aggregate and aggregate.get("failOnEmptyStream", bool, False) else None,
            steps=steps,
            on_failure="stop_on_error" if steps else None,
            on_pass_error=translation.handler(group),
            stop_when=_stop_condition(translation, node),
            aggregate=aggregations(translation, name, aggregate) if aggregate else None,
        )


@translates("Loop")
def loop(translation: Translation, node: Part) -> Data:
    name, items = node.get("name", str), translation.expression(node, "inputData")
    translation.infer("a loop aggregates its passes in input order, and itemNumber starts at 1")
    with translation.names.seeing({(name, "item"): "item"}):
        selection = _selection(translation, node)
    return {"loop": name, "items": items, **selection, **_passes(translation, node)}


def _by_size(translation: Translation, strategy: Part) -> Data:
    return {"size": translation.expression(strategy, "size")}


def _by_condition(translation: Translation, strategy: Part) -> Data:
    where = chosen(strategy.get("batchFormationMode", str), _BREAKS, "batch formation mode")
    keeps = strategy.get("keepLeadingItems", bool, False)
    return {where: translation.expression(strategy, "condition"), "drop_leading": not keeps}


def _key_name(rule: Part) -> str:
    name = rule.get("nameProp", str)
    return f"{name}_" if name in BATCH_FIELDS else name


def _by_group(translation: Translation, strategy: Part) -> Data:
    translation.infer("groups come in the order of their keys, and items keep theirs inside a group")
    rules = [{"name": _key_name(rule), **_ordering(translation, rule)} for rule in strategy.parts("groups")]
    return {"group_by": rules, "distinct_keys": True}


_STRATEGIES = {
    "SizeBasedBatchStrategy": _by_size,
    "CustomBatchStrategy": _by_condition,
    "GroupBatchStrategy": _by_group,
}


@translates("BatchLoop")
def batch_loop(translation: Translation, node: Part) -> Data:
    name, fold = node.get("name", str), node.get("foldValue", Part)
    translation.infer("a batch loop filters, cuts, sorts and folds in that order, and makes no empty batch")
    step: Data = {"batch_loop": name, "items": translation.expression(node, "inputData")}
    strategy, names, outer = node.optional("batchStrategy", Part), translation.names, translation.batch_names
    with names.seeing({**outer, (name, "item"): "item"}):
        step |= _selection(translation, node)
        with translation.noting():
            step |= chosen(strategy.tag, _STRATEGIES, "strategy")(translation, strategy) if strategy else {}
        with translation.noting():
            step |= {"fold": batch_fold(translation, fold)}
    rules = strategy.parts("groups") if strategy else []
    keys = {(name, rule.get("nameProp", str)): f"data.{name}.{_key_name(rule)}" for rule in rules}
    batch = name, fold.get("nameProp", str, "batch")
    translation.batch_names = {batch: f"data.{name}.batch"}
    try:
        with names.seeing({**outer, **keys, batch: "batch", (name, "item"): _NO_ITEM}):
            return step | _passes(translation, node)
    finally:
        translation.batch_names = outer


def _match_rule(translation: Translation, node: Part, field: str, meanings: dict[str, str]) -> str:
    rule = node.get(field, object)
    word = str(rule)
    if isinstance(rule, Part):
        word = rule.get("matchType", str, rule.tag)
        translation.warn_of_unread(rule)
    return chosen(word.upper().replace("_", ""), meanings, f"rule for {field}")


@translates("JoinLoop")
def join_loop(translation: Translation, node: Part) -> Data:
    name, primary, names = node.get("name", str), node.get("outputName", str), translation.names
    rules = {
        "missing": _match_rule(translation, node, "missingMatch", _MISSING),
        "multiple": _match_rule(translation, node, "multipleMatches", _MULTIPLE),
    }
    if rules["multiple"] == "each":
        translation.infer("Use All makes one pass for each match")
    joined = [(join, side) for join in node.parts("joins") for side in join.parts("from")]
    records = [(name, primary), *((name, side.get("outputName", str)) for _, side in joined)]
    sides = {}
    for (join, side), record in zip(joined, records[1:], strict=True):
        with names.seeing(dict.fromkeys(records, _NO_SIDE)):
            items = translation.expression(side, "iterator")
            with names.seeing({record: "item"}):
                key = translation.expression(side, "key")
            with names.seeing({records[0]: "item"}):
                primary_key = translation.expression(join, "key")
        sides[record[1]] = {"items": items, "key": key, "primary_key": primary_key, **rules}
    step = {"loop": name, "items": translation.expression(node, "iterator")}
    with names.seeing({record: f"data.{name}.item.{record[1]}" for record in records}):
        values = {
            (name, value.get("outputName", str)): f"({translation.expression(value, 'value')})"
            for _, side in joined
            for value in side.parts("values")
        }
        with names.seeing(values):
            return step | {"join": {"primary": primary, "sides": sides}} | _passes(translation, node)
