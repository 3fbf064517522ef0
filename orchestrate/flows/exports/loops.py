"""The three kinds of loop, and the folds that aggregate their passes or make their batches."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from orchestrate.data import format_of
from orchestrate.expressions import BATCH_FIELDS, Expression
from orchestrate.expressions.escaping import UTF8_DECLARATION
from orchestrate.expressions.evaluation import Invocation
from orchestrate.expressions.parser import literal
from orchestrate.flows.exports.bodies import csv_format, row
from orchestrate.flows.exports.envelope import Part, chosen
from orchestrate.flows.exports.fixed_formats import FixedFormat
from orchestrate.flows.exports.names import Barred, as_template, hole, is_interpolation, verbatim
from orchestrate.flows.exports.tenant import Need
from orchestrate.flows.exports.translation import Data, Translation, present, translates

_BREAKS = {"BATCH_FORMATION_MODE_AT": "break_at", "BATCH_FORMATION_MODE_AFTER": "break_after"}
_REFUSALS = {"SKIPRECORD": "skip", "ERROR": "error", "COMPLETEWITHERROR": "error"}
_MISSING = {**_REFUSALS, "ALTERNATEPROCESSING": "keep"}
_MULTIPLE = {**_REFUSALS, "USEFIRST": "first", "USELAST": "last", "USEALL": "each"}
_OF_RESIDUALS = (
    r"\s*\.\s*(\w+JoinedWith|\w+SkippedRecords|unused\w+Keys|(missing|multiple)Matches|noJoinOnRecords)\b"
)
_OF_A_BATCH = {  # A loop's outputs, where each of its items is a batch.
    "item": "",
    "itemNumber": ".number",
    "index": ".index",
    "isFirst": ".number.equals(1)",
    "isLast": ".isLast",
}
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
    return present(value=translation.expression(rule, "value"), descending=descending or None)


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
        senders = len(translation.senders)
        steps = [] if group and group.is_disabled else translation.steps(group or node)
        sends = len(translation.senders) > senders
        return present(
            skip_invalid=(sends and translation.has_setting("skip_invalid")) or None,
            expect={"at_least": 1} if aggregate and aggregate.get("failOnEmptyStream", bool, False) else None,
            steps=steps,
            on_failure="stop_on_error" if steps else None,
            on_pass_error=translation.handler(group),
            stop_when=_stop_condition(translation, node),
            aggregate=_aggregations(translation, name, aggregate) if aggregate else None,
        )


def _batching_of(items: str) -> Data | None:
    """An iterator that gives so many matches at a time, as a batch loop's options. Each match is a record."""
    call = Expression(items).tree
    if not (isinstance(call, Invocation) and call.name == ".iterator" and len(call.arguments) in (2, 4)):
        return None
    path, size, *frame = (argument.source for argument in call.arguments)
    written = re.fullmatch(rf"(.*\.iterator\(\s*{re.escape(path)})\s*,.*", items, re.DOTALL)
    if not written or call.source != items:
        return None
    fold = {"format": "json"}
    if frame:
        header, footer = map(as_template, frame)
        if not footer.lstrip().startswith("</"):  # It may lack a root, which a batch cannot.
            return None
        fold = {"format": "xml", "header": header, "item": hole("item"), "separator": "", "footer": footer}
    return {"items": f"{written[1]})", "size": size, "fold": fold}


@translates("Loop")
def loop(translation: Translation, node: Part, may_batch: bool = True) -> Data:
    name, items = node.get("name", str), translation.expression(node, "inputData")
    translation.infer("a loop aggregates its passes in input order, and itemNumber starts at 1")
    with translation.names.seeing({(name, "item"): "item"}):
        selection = _selection(translation, node)
    if may_batch and not selection and (batching := _batching_of(items)):
        batch = f"data.{name}.batch"
        with translation.names.seeing({(name, output): batch + ours for output, ours in _OF_A_BATCH.items()}):
            return {"batch_loop": name, **batching, **_passes(translation, node)}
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
            step |= {"fold": _batch_fold(translation, fold)}
    rules = strategy.parts("groups") if strategy else []
    keys = {(name, rule.get("nameProp", str)): f"data.{name}.{_key_name(rule)}" for rule in rules}
    batch = name, fold.get("nameProp", str, "batch")
    translation.batch_names = {batch: f"data.{name}.batch"}
    try:
        with names.seeing({**outer, **keys, batch: "batch", (name, "item"): _NO_ITEM}):
            return step | _passes(translation, node)
    finally:
        translation.batch_names = outer


def _match_rule(node: Part, field: str, meanings: dict[str, str]) -> str:
    rule = node.get(field, object)
    word = str(rule)
    if isinstance(rule, Part):
        word = rule.get("matchType", str, rule.tag)
    return chosen(word.upper().replace("_", ""), meanings, f"rule for {field}")


def _match_log(translation: Translation, node: Part, field: str, otherwise: str) -> str | None:
    """The message for a record that a rule applies to. Its field's name is not known, so any will do."""
    rule = node.fields.get(field)
    log = rule.optional("log", Part) if isinstance(rule, Part) else None
    if log is None:
        return None
    translation.infer("a join's log message is a warning for each record that its rule applies to")
    if message := log.expression_field():
        return translation.text(log, message)
    return translation.template(log, "message") or f"A record has {otherwise}."


def _reads_residuals(translation: Translation, node: Part) -> bool:
    """The name of that output is not known, so it is told by the word, or by a function that reads it."""
    name, aggregate = node.get("name", str), node.enabled("aggregateNode")
    folds = {fold.fields.get("nameProp") for fold in aggregate.parts("foldValues")} if aggregate else set()
    read = translation.outputs_read() - folds - {node.get("outputName", str)}
    called_on = translation.outputs_read(followed_by=_OF_RESIDUALS)
    renamed = {output: "residuals" for output in read if "residual" in output.lower() or output in called_on}
    translation.names.outputs[name] |= renamed
    return bool(renamed)


@translates("JoinLoop")
def join_loop(translation: Translation, node: Part) -> Data:
    name, primary, names = node.get("name", str), node.get("outputName", str), translation.names
    rules = {
        "missing": _match_rule(node, "missingMatch", _MISSING),
        "multiple": _match_rule(node, "multipleMatches", _MULTIPLE),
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
            passes = _passes(translation, node)
            more = present(
                residuals=_reads_residuals(translation, node) or None,
                log_missing=_match_log(translation, node, "missingMatch", "no match"),
                log_multiple=_match_log(translation, node, "multipleMatches", "several matches"),
            )
    return step | {"join": {"primary": primary, "sides": sides, **more}} | passes


FoldTranslator = Callable[[Translation, Part], Data]


def _plain(kind: str, translation: Translation, part: Part, also: str = "") -> Data:
    value = translation.expression(part, "value" if "value" in part.fields else "data")
    return {kind: value} | ({also: translation.expression(part, also)} if also else {})


def _xml_frame(translation: Translation, part: Part) -> Data:
    declaration = UTF8_DECLARATION if part.get("includeXmlDeclaration", bool, False) else ""
    return present(
        header=declaration + translation.template(part, "headerText"),
        separator=verbatim(part.get("separator", str, "")) or None,
        footer=translation.template(part, "footerText"),
    )


def _selected(translation: Translation, part: Part, value: str) -> str | None:
    """The text of the nodes that an XML fold's path picks, if it has one."""
    if not (path := part.get("xpath", str, "").strip()):
        return None
    translation.infer("an XML fold's XPath selects nodes from each fragment")
    prefixes = part.map("namespaces")
    translation.namespaces |= {prefix: prefixes.get(prefix, str) for prefix in prefixes.fields}
    return f"({value}).iterator({literal(path)}).mkString({literal(part.get('separator', str, ''))})"


def _xml(translation: Translation, part: Part) -> Data:
    value, frame = translation.expression(part, "data"), _xml_frame(translation, part)
    selected = _selected(translation, part, value)
    if not selected and frame["footer"].strip() and "xmlns" not in frame["header"]:
        return {"xml": value, **frame}
    # Fragments take on the header's namespaces, and the whole may lack a root, so they are joined as text.
    return {
        "text": selected or f"({value}).removeXmlDeclaration()",
        "format": "xml",
        "separator": "",
        **frame,
    }


def after_header(part: Part) -> str:
    """A text fold's separator. A template's last backslash would take a plain line break away."""
    separator = part.get("lineSeparator", str, "\n")
    return hole(literal(separator)) if part.get("header", str, "").endswith("\\") else verbatim(separator)


def _text_frame(translation: Translation, part: Part) -> Data:
    translation.infer("a text fold puts its separator after its header and between items")
    header = translation.template(part, "header")
    return present(
        header=header + after_header(part) if header else None,
        separator=verbatim(part.get("lineSeparator", str, "\n")),
        footer=translation.template(part, "footer") or None,
    )


def _text(translation: Translation, part: Part) -> Data:
    format = format_of(part.get("contentType", str, "text/plain"))
    return present(
        text=translation.expression(part, "data"),
        format=None if format == "text" else format,
        **_text_frame(translation, part),
    )


def _exactness(translation: Translation) -> Data:
    return present(exact=translation.has_setting("exact") or None)


def _csv(translation: Translation, part: Part) -> Data:
    csv_format(translation, "_DEFAULT_CSV_FORMAT")
    return {"csv": translation.expression(part, "data"), "header_row": False} | _exactness(translation)


def _formatted_csv(translation: Translation, part: Part) -> Data:
    format = csv_format(translation, part.get("csvFormatRef", str))
    return {
        "csv": row(translation, part.map("values"), format.columns),
        "header_row": format.header,
        "separator": format.separator,
        "quote": format.quote,
        **_exactness(translation),
    } | present(escape=format.escape)


def _fixed_width(translation: Translation, part: Part) -> Data:
    """By the pattern of a formatted CSV fold."""
    key = part.get(next((name for name in part.fields if name.endswith("ormatRef")), "formatRef"), str)
    if key not in translation.fixed_formats:
        raise ValueError(f'it refers to "{key}", which is not among the export\'s fixed-width formats.')
    translation.need(Need("fixed_width_formats", key), fails_without=True)
    format = FixedFormat(translation, key)
    cells = row(translation, part.map("values"), format.names).items()
    values = ", ".join(f"{literal(name)}, {value}" for name, value in cells)
    line = f"map.stringMap({values}).fixedWidthLine(resource.fixedWidthFormat({literal(key)}))"
    header = verbatim(f"{format.heading}\n") if format.has_header else None
    return present(text=f'{line} + "\\n"', header=header, separator="")


_LISTED = ("String", "Number", "Boolean", "BigDecimal", "Date", "LocalTime", "LocalDateTime", "ZonedDateTime")
_AGGREGATIONS: dict[str, FoldTranslator] = {
    "XmlFoldValue": _xml,
    "TextFoldValue": _text,
    "JsonFoldValue": partial(_plain, "json"),
    "CsvFoldValue": _csv,
    "FormattedCsvFoldValue": _formatted_csv,
    **dict.fromkeys(("FixedWidthFoldValue", "FormattedFixedWidthFoldValue"), _fixed_width),
    "CountFoldValue": lambda *_: {"count": True},
    "SumFoldValue": partial(_plain, "sum"),
    **dict.fromkeys(("MinFoldValue", "MinimumFoldValue"), partial(_plain, "min")),
    **dict.fromkeys(("MaxFoldValue", "MaximumFoldValue"), partial(_plain, "max")),
    "ZipArchiveFoldValue": partial(_plain, "zip", also="path"),
    **{f"{kind}FoldValue": partial(_plain, "list") for kind in _LISTED},
    **{f"{kind}MapFoldValue": partial(_plain, "map", also="key") for kind in _LISTED},
}


def _aggregations(translation: Translation, loop: str, aggregate: Part) -> Data:
    found = {}
    for part in aggregate.parts("foldValues"):
        name = part.get("nameProp", str)
        found[name] = {"count": True}  # It stands in for a wrong fold, as later steps may read it.
        with translation.noting():
            rule = chosen(part.tag, _AGGREGATIONS, "fold")(translation, part)
            found[name] = rule | present(when=translation.condition(part))
            if rule.get("header_row") is False:
                outputs = translation.names.outputs.setdefault(loop, {})
                outputs[name] = f'{name}.withOption("header", false)'
    return found


def _record(translation: Translation, part: Part, conversion: str) -> Data:
    """A template is filled in for a chunk of records at a time, so interpolated text becomes one."""
    value = translation.expression(part, "data")
    if value == "item":
        return {}
    text = value.removesuffix(conversion)
    return {"item": as_template(text)} if is_interpolation(text) else {"value": value}


def _xml_batch(translation: Translation, part: Part) -> Data:
    selected = _selected(translation, part, translation.expression(part, "data"))
    record = {"item": hole(selected)} if selected else _record(translation, part, ".asXML()")
    frame = _xml_frame(translation, part)
    if not record and re.search(r"xmlns\s*=", frame["header"]):
        record = {"item": hole("item")}  # As in an aggregate, fragments take on the header's namespace.
    return {"format": "xml", **record, **frame}


def _csv_batch(translation: Translation, part: Part) -> Data:
    return {"format": "csv", "value": translation.expression(part, "data")}


def _text_batch(translation: Translation, part: Part) -> Data:
    part.dismiss("contentType")  # A request states its own, and the functions that read a batch relabel it.
    return {"format": "text", **_record(translation, part, ".asTEXT()"), **_text_frame(translation, part)}


def _json_batch(translation: Translation, part: Part) -> Data:
    return {"format": "json", **_record(translation, part, ".asJSON()")}


_BATCH_FOLDS: dict[str, FoldTranslator] = {
    "XmlFoldValue": _xml_batch,
    "CsvFoldValue": _csv_batch,
    "TextFoldValue": _text_batch,
    "JsonFoldValue": _json_batch,
    **{f"{kind}FoldValue": _json_batch for kind in _LISTED},
}


def _batch_fold(translation: Translation, part: Part) -> Data:
    if translation.condition(part):
        raise ValueError("a condition on a batch's own fold is not supported. Use the loop's filter.")
    return chosen(part.tag, _BATCH_FOLDS, "batch fold")(translation, part)
