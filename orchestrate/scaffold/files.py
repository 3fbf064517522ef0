"""The files that `init` writes: a draft's flows, mapping table and test, or a sample."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrate.connectors.urls import is_absolute
from orchestrate.data import csv_line, format_of, inert
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.expressions.parser import literal
from orchestrate.mapping.table import HEADINGS
from orchestrate.scaffold.draft import Draft
from orchestrate.scaffold.read_back import read_back_of
from orchestrate.scaffold.words import words

FLOW, TABLE, TEST = "flow.yaml", "mapping.csv", "flow.test.yaml"
_CHILD, _WSDL = "send-batch.yaml", "service.wsdl"
_USUAL_SIZE = 1000
_TEST = f"""\
flow: {FLOW}
tests:
  - name: every record fits the WSDL
    mode: plan
    expect:
      loops:
        Load: {{invalid: 0, dropped: 0, filtered: 0}}

  - name: a request that the server refuses fails the run
    replies:
      - fault: Invalid ID value
    expect:
      status: failed
      loops:
        Load: {{accepted: 0, unknown: 0, not_sent: 0}}"""
_PACKAGE = Path(__file__).parent.parent
_SAMPLES = (_PACKAGE / "samples", _PACKAGE.parent / "samples")  # In a wheel, and in a checkout.


def flow_name(operation: str) -> str:
    return "-".join(words(operation))


def files_of(draft: Draft, wsdl_location: str, folder: Path) -> dict[str, bytes]:
    """Give the files of a draft. A fetched WSDL is among them if it is one document."""
    saved = {}
    if not is_absolute(wsdl_location):
        wsdl = _relative(Path(wsdl_location), folder)
    elif len(draft.wsdl.documents) == 1:
        wsdl, saved = _WSDL, {_WSDL: draft.wsdl.documents[0]}
    elif draft.wsdl.name == wsdl_location:
        wsdl = wsdl_location
    else:
        cause = (
            "this URL holds a secret, which a flow must not. Save the WSDL and its imports; give the file."
        )
        raise FlowError(cause, draft.wsdl.name)
    lines = (csv_line(map(inert, row)) for row in (HEADINGS, *draft.table.rows))
    texts = {
        FLOW: "\n".join(_flow(draft, wsdl, folder)),
        _CHILD: "\n".join(_child(draft, wsdl)),
        TABLE: "\ufeff" + "\n".join(lines),  # Without the mark, Excel does not read CSV as UTF-8.
        TEST: _TEST,
    }
    return {name: f"{text}\n".encode() for name, text in texts.items()} | saved


def _scalar(text: object) -> str:
    written = str(text).lower() if isinstance(text, bool) else str(text)
    is_plain = re.fullmatch(r"[\w<./][ -~]*(?<![ :])", written) and not re.search(r": | #|^null$", written)
    return written if is_plain else literal(written)


def _option(value: object) -> str:
    return f"[{', '.join(map(literal, value))}]" if isinstance(value, list | tuple) else _scalar(value)


def _relative(path: Path, folder: Path) -> str:
    """Give the path from the folder, or the absolute path if they share no parent."""
    path, folder = path.absolute().parent.resolve() / path.name, folder.resolve()
    is_near = path.parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def _flow(draft: Draft, wsdl: str, folder: Path) -> Iterator[str]:
    yield f"name: {_scalar(flow_name(draft.operation))}"
    yield f"description: {_scalar(f'Load records through {draft.operation}.')}"
    yield "\ninputs:"
    yield from _inputs(draft, folder)
    yield "\nconnections:"
    yield from _connection(draft)
    yield "\nsteps:\n  - batch_loop: Load"
    path = literal(draft.items) if draft.items else ""
    yield f"    items: {_scalar(f'inputs.source.iterator({path})')}"
    yield from _cutting(draft)
    yield f"    mapping:\n      table: {TABLE}\n      wsdl: {_scalar(wsdl)}"
    yield f"      operation: {_scalar(draft.operation)}"
    yield "    on_failure: continue  # One bad record should not hold up the other batches."
    yield f"    steps:\n      - trigger: Send\n        flow: {_CHILD}\n        document: batch"
    if draft.is_import:
        yield "      - await_import: Result\n        handle: data.Send.handle"
    yield from read_back_of(draft.wsdl, draft.operation, _connection_name(draft))


def _inputs(draft: Draft, folder: Path) -> Iterator[str]:
    data = draft.data
    assert data.path is not None
    yield f"  source:\n    type: file\n    default: {_scalar(_relative(data.path, folder))}"
    defaults = data.options._field_defaults
    reading = {name: value for name, value in data.options._asdict().items() if value != defaults[name]}
    if data.format != format_of(data.name):
        reading["format"] = data.format
    if reading:
        yield "    read:"
        yield from (f"      {name}: {_option(value)}" for name, value in reading.items())
    if draft.shape.kind == "list":
        most = draft.shape.record.most
        yield f"  size: {{type: number, default: {min(most, _USUAL_SIZE) if most > 1 else _USUAL_SIZE}}}"


def _connection_name(draft: Draft) -> str:
    return "workday" if draft.is_workday else "service"


def _connection(draft: Draft) -> Iterator[str]:
    name, off = _connection_name(draft), "" if draft.is_workday else "# "
    yield f"  {name}:\n    url: {{env: {name.upper()}_URL}}"
    for setting in ("username", "password"):
        yield f"    {off}{setting}: {{env: {name.upper()}_{setting.upper()}}}"


def _cutting(draft: Draft) -> Iterator[str]:
    kind, _, group = draft.shape
    if kind == "lines" and group:
        yield f"    group_by: {_scalar(f'item{group.accessor}')}"
    values = [f"item{column.accessor}" for column in draft.key]
    joined = 's"' + "/".join(f"${{{value}}}" for value in values) + '"'
    yield f"    key: {_scalar(joined if values[1:] else values[0])}"
    if kind != "lines":
        yield from _on_delivered_keys(draft)
    if kind == "list":
        yield "    size: inputs.size"
    if balance := draft.balance:
        yield "    totals:"
        yield from (f"      {name}: {_scalar(amount)}" for name, amount in balance.items())
        if kind == "lines":
            yield "    expect:  # If any journal does not balance, none is sent."
            yield "      each_batch: batch.totals.debits == batch.totals.credits"
        else:
            yield f"    valid_if: {_scalar(' == '.join(balance.values()))}"


def _on_delivered_keys(draft: Draft) -> Iterator[str]:
    """Set `skip_delivered` if the operation only creates. Otherwise the user must choose."""
    if draft.only_creates:
        yield "    skip_delivered: true  # A later run sends only the keys that no earlier run has delivered."
        return
    yield "    # A key that an earlier run has delivered stops the run, unless you choose one of these:"
    yield "    # skip_delivered: true    # Send only the other records."
    yield "    # resend_delivered: true  # Send it again, as an update."


def _child(draft: Draft, wsdl: str) -> Iterator[str]:
    yield "name: send-batch\ndescription: Check one batch against the WSDL, and post it."
    yield f"\nsteps:\n  - soap: Post\n    connection: {_connection_name(draft)}"
    if draft.is_workday and draft.wsdl.ports:
        yield f"    service: {_scalar(draft.wsdl.ports[0])}"
    yield f"    wsdl: {_scalar(wsdl)}\n    operation: {_scalar(draft.operation)}\n    body: document"
    if draft.lookup:
        yield from _lookup(draft)
    if draft.is_import:
        yield "\noutputs:\n  handle: data.Post.handle"


def _lookup(draft: Draft) -> Iterator[str]:
    yield "    # If a reply is lost, `orchestrate resume` can ask Workday what it has."
    by_document = f'lookup: {{workday: {draft.lookup}, id: key.substringBeforeLast("/")}}'
    yield f"    {by_document}" if draft.shape.kind == "lines" else f"    lookup: {draft.lookup}"


def write_new(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files into the folder, unless any of them exists."""
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        cause = f"it already holds {', '.join(taken)}. Name another: nothing is overwritten."
        raise FlowError(cause, folder, code="exists")
    if folder.exists() and not folder.is_dir():
        raise FlowError("this is a file. Name a folder.", folder, code="exists")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(content)


def sample_files(name: str) -> dict[str, bytes]:
    samples = next(folder for folder in _SAMPLES if folder.is_dir())
    names = sorted(folder.name for folder in samples.iterdir() if folder.is_dir())
    if name not in names:
        hint = f"{did_you_mean(name, names)} The samples are: {', '.join(names)}."
        raise FlowError(f'there is no sample "{name}".{hint}')
    sample = samples / name
    files = sorted(path for path in sample.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {file.relative_to(sample).as_posix(): file.read_bytes() for file in files}
