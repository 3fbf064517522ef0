"""The files that `init` writes: a draft's flows, templates and test, or a sample."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.urls import is_absolute
from orchestrate.data import format_of
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.scaffold.draft import Draft
from orchestrate.scaffold.matching import where
from orchestrate.scaffold.profile import literal
from orchestrate.scaffold.words import words

FLOW, TEST = "flow.yaml", "flow.test.yaml"
_CHILD, _WSDL = "send-batch.yaml", "service.wsdl"
_TEMPLATES = {"header": "header.xml", "item": "record.xml", "footer": "footer.xml"}
_USUAL_SIZE = 1000
_EXAMPLES = {
    "boolean": "false",
    "date": "2027-01-31",
    "dateTime": "2027-01-31T00:00:00Z",
    "time": "00:00:00",
    "base64Binary": "AA==",
}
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
    parts = {"header": draft.markup.header, "item": draft.markup.item, "footer": draft.markup.footer}
    fold, templates = {}, {}
    for part, text in parts.items():
        if part == "item" or "\n" in text:
            fold[part], templates[_TEMPLATES[part]] = f"{{file: {_TEMPLATES[part]}}}", text
        else:
            fold[part] = _scalar(text)
    texts = {
        FLOW: "\n".join(_flow(draft, fold, folder)),
        _CHILD: "\n".join(_child(draft, wsdl)),
        **templates,
        TEST: "\n".join(_test(draft)),
    }
    return {name: f"{text}\n".encode() for name, text in texts.items()} | saved


def _scalar(text: object) -> str:
    written = str(text).lower() if isinstance(text, bool) else str(text)
    is_plain = re.fullmatch(r"[\w<./][ -~]*(?<![ :])", written) and not re.search(r": | #|^null$", written)
    return written if is_plain else literal(written)


def _relative(path: Path, folder: Path) -> str:
    """Give the path from the folder, or the absolute path if they share no parent."""
    path, folder = path.absolute().parent.resolve() / path.name, folder.resolve()
    is_near = path.parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


def _flow(draft: Draft, fold: Mapping[str, str], folder: Path) -> Iterator[str]:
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
    yield "    fold:"
    yield from (f"      {part}: {value}" for part, value in fold.items())
    yield "    on_failure: continue  # One bad record should not hold up the other batches."
    yield f"    steps:\n      - trigger: Send\n        flow: {_CHILD}\n        document: batch"
    if draft.is_import:
        yield "      - await_import: Result\n        handle: data.Send.handle"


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
        yield from (f"      {name}: {_scalar(value)}" for name, value in reading.items())
    if draft.shape.kind == "list":
        most = draft.shape.record.most
        yield f"  size: {{type: number, default: {min(most, _USUAL_SIZE) if most > 1 else _USUAL_SIZE}}}"
    if draft.markup.submit:
        yield "  submit: {type: boolean, default: false}  # If false, each document is saved as a draft."
    if draft.markup.inputs:
        yield "  # The request needs these, and no column gives them. Add a default, or pass --input."
    for name, slot in draft.markup.inputs.items():
        yield f"  {name}:\n    description: {_scalar(where(slot).removeprefix('.../'))}"


def _connection_name(draft: Draft) -> str:
    return "workday" if draft.is_workday else "service"


def _connection(draft: Draft) -> Iterator[str]:
    name, off = _connection_name(draft), "" if draft.is_workday else "# "
    yield f"  {name}:\n    url: {{env: {name.upper()}_URL}}"
    for setting in ("username", "password"):
        yield f"    {off}{setting}: {{env: {name.upper()}_{setting.upper()}}}"


def _cutting(draft: Draft) -> Iterator[str]:
    kind, record, key = draft.shape
    if key:
        yield f"    {'group_by' if kind == 'lines' else 'key'}: {_scalar(f'item{key.accessor}')}"
    if key and kind != "lines":
        yield from _on_delivered_keys(draft)
    elif key and (line := draft.line_number):
        both = f's"${{item{key.accessor}}}/${{item{line.accessor}}}"'
        yield f"    key: {_scalar(both)}"
    if kind != "lines":
        yield f"    size: {'inputs.size' if kind == 'list' else '1'}"
    outside = (column for slot, column in draft.markup.columns.items() if not record.holds(slot))
    of_header = [column for column in outside if kind != "lines" or column is not key]
    if balance := draft.balance:
        yield "    totals:"
        yield from (f"      {name}: {_scalar(amount)}" for name, amount in balance.items())
    if balance or of_header:
        yield "    expect:"
    if balance:
        yield "      each_batch: batch.totals.debits == batch.totals.credits"
    if of_header:
        yield "      same_in_batch:  # The header is read from the first record."
        yield from dict.fromkeys(f"        - {_scalar(f'item{column.accessor}')}" for column in of_header)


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
    if draft.shape.kind != "lines":
        yield f"    lookup: {draft.lookup}"
    elif draft.line_number:
        yield f"    {by_document}"
    else:
        yield '    # For that, give the loop a key such as s"${item.journal}/${item.line}", and add:'
        yield f"    # {by_document}"


def _test(draft: Draft) -> Iterator[str]:
    yield f"flow: {FLOW}"
    if draft.markup.inputs:
        yield "inputs:  # Made up, to fit the schema."
        yield from (f"  {name}: {_scalar(example(slot))}" for name, slot in draft.markup.inputs.items())
    yield """\
tests:
  - name: every record fits the WSDL
    mode: plan
    expect:
      loops:
        Load: {invalid: 0, dropped: 0, filtered: 0}

  - name: a request that the server refuses fails the run
    replies:
      - fault: Invalid ID value
    expect:
      status: failed
      loops:
        Load: {accepted: 0, unknown: 0, not_sent: 0}"""


def example(slot: SchemaNode) -> str:
    """Make up a value of the slot's type, for the flow's test."""
    return slot.values[0] if slot.values else _EXAMPLES.get(slot.base or "", "1")


def write_new(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files into the folder, unless any of them exists."""
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        cause = f"it already holds {', '.join(taken)}. Name another folder: nothing is overwritten."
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
