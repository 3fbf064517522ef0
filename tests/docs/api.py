"""The reference page of the Python API.

A class shows only the members that are listed here. A name with no text after it shows its docstring.
"""

import inspect
import re

from docs.markdown import link, summary, table

import orchestrate
from orchestrate import testing
from orchestrate.batching.pipeline import Batches
from orchestrate.data import ReadOptions
from orchestrate.engine.run.runner import RunOptions
from orchestrate.engine.step import Step
from orchestrate.errors import Problem
from orchestrate.ledger.entries import LogEntry, RunEntry
from orchestrate.ledger.evidence import RecordEvidence
from orchestrate.ledger.listing import BatchSummary
from orchestrate.ledger.summary import LoopSummary

MEMBERS = {
    "Batch": """
        number: Its place among the loop's batches, from 1.
        index: The same, from 0.
        total: How many batches there are, or None while that is not known.
        is_last: Whether no batch follows.
        count: How many records it holds.
        items
        first
        keys
        key: Its value for each `group_by` rule, or None.
        numbers: Each record's number in the source, from 1.
        lines: Each record's line in its file, or 0.
        sum: The exact total of the loop's `sum`, or None.
        totals: The exact total of each of the loop's `totals`, by name.
        body: The folded bytes: the header, the records and the footer.
        header: The bytes before the records.
        payload: The bytes of the records, with their separators.
        footer: The bytes after the records.
        size: The body's length in bytes.
        format: The body's format, such as `json`.
        document: The body as a [Document](#document).
        to_dicts
        to_frame
        to_json
    """,
    "Document": """
        from_file: A document that stays on disk. It takes a path, an open file or bytes.
        name: Its file name or title.
        path: Its file, or None if it is in memory.
        format: Its format, such as `xml`, `json` or `csv`.
        media_type: The content type of that format.
        extension: The file ending of that format, with its dot.
        labels: The labels that it has among a run's documents.
        size: Its length in bytes.
        content: Its bytes.
        text: Its content, decoded.
        blocks: Its bytes, a piece at a time.
        tree
        get: A field of XML or JSON, or else the default. `document[name]` raises instead.
        records: Its records, at an XPath or a JSONPath. With `exact`, a JSONPath gives only what it matches.
        trailer_rows
        with_options: The same content, with other [options for reading](#options-for-reading).
        digest: The SHA-256 of its content, in hexadecimal.
    """,
    "Observer": """
        started
        reading
        working
        stopping
        logged: A log step wrote this [log line](#log-line).
        raised
    """,
    "RecordResult": """
        outcome: `accepted`, `rejected`, `unknown`, or `try_again` to have it sent again.
        message: The reason, if it was not accepted.
        id: The id that the server gave it.
        warning: What the server remarked about a record that it accepted.
    """,
    "Reconciliation": """
        run: The run's id.
        matched: How many records the server holds as they were sent.
        missing: How many were delivered, and are not on the server.
        different: How many differ in a field, or are there twice.
        extra: How many records the server has that no run delivered.
        counts: Every figure that [`--json` prints](../reconcile.md#the-result), as attributes.
        exit_code
        findings
        settle
        write_reload
        write_workbook
    """,
    "Run": """
        id: The run's id.
        details: Its [details](#run-details).
        summary: Its [Summary](#summary) as of now.
        records: Each [record's outcome](#record-outcome), or only those of an outcome, or one by key.
        frame
        write_records
        batch: What is stored of one batch, as `orchestrate show --batch N --json` prints it.
        logs: Its [log lines](#log-line), in the order of the flow.
        settle
        cancel
        answer: Record an `approval` or a `signal` for the step of this name. The run acts on it when resumed.
        purge
    """,
    "Sandbox": """
        url: Its address, up to and including the tenant.
        origin: Its scheme, host and port.
        token_url: Its OAuth token endpoint.
        username: The user that it accepts.
        password: That user's password.
        applicants: The applicants that it has stored.
        journals: The journals that it has stored.
        collections
        repeated_ids
        expire_tokens: Make every access token that it has given out invalid.
    """,
    "Summary": """
        run: The run's id, or None if it could not start.
        status: `succeeded`, `failed`, `invalid`, `unknown` or `paused`.
        exit_code: What the command line exits with for that status.
        flow: The flow's name.
        mode: `live`, `sandbox` or `plan`.
        environment: The environment that it ran against, if any.
        targets: Each `host` and `tenant` that it wrote to, or that a plan would.
        loops: The [counts](#loop-counts) of each loop, once for each time that it ran.
        loop
        requests: How many attempts at writes it made.
        outputs: The flow's outputs, by name.
        errors: The [problems](#problem) that kept it from succeeding.
        warnings: Other [problems](#problem).
        notes: What the flow's filters and conditions left out. A plan has these among its warnings.
        exception: The first exception that a Python step raised, with its traceback.
        documents: Each stored document, with its `title`, `path`, `bytes` and `labels`.
        reject_files: The paths of the files of records to correct.
        pauses: Each approval or signal that it waits for, with its `kind`, `name` and `message`.
        raise_for_status
        frame
        to_json
    """,
    "FlowTester": """
        plan
        run
        resume
        retry
        requests
        last_run
        clock: Its [FakeClock](#fakeclock).
        home: The folder of its temporary ledger.
        out: The folder of stored documents and a plan's requests.
    """,
    "FakeClock": """
        time: The present, in seconds since 1970.
        sleep: Let this many seconds pass, at once.
    """,
    "SeenRequest": """
        method: Its method, in capitals.
        path: Its path, without the query.
        query: Its query parameters, decoded.
        headers: Its headers, by their names in lower case.
        operation: For SOAP, the payload's root without `_Request`.
        body: Its bytes. For SOAP, those that the envelope holds.
        json
    """,
    "Batches": """
        tally: The counts `read`, `filtered`, `dropped`, `invalid`, `batched` and `batches`, and `warnings`.
        set_aside: What `skip_invalid` left out, each with its `number`, `line`, `record` and `reason`.
    """,
    "Loop counts": """
        name: The loop's name.
        address: Its place in the run, such as `Load/3/Lines`.
        read: Records read: the next four together.
        filtered: Records that were left out on purpose, as by `filter`.
        dropped: Records that a join or a break left out.
        invalid: Records that were set aside.
        batched: Records in batches: the next four together.
        accepted: Records that the server took.
        rejected: Records that it refused.
        unknown: Records that may or may not have arrived.
        not_sent: Records that never left.
        sum: The exact total of the loop's `sum`, or None.
        batches: The [counts of each batch](#batch-counts).
    """,
    "Batch counts": """
        number: Its place in the loop, from 1.
        count: How many records it holds.
        bytes: The length of its body.
        key: Its value for each `group_by` rule, or None.
        sum: The exact total of the loop's `sum`, or None.
        outcome: The outcome that all its records share, or `partial`.
    """,
    "Problem": """
        code: A word that stays the same between versions, such as `rejected`.
        message: The place, the cause and the fix.
    """,
    "Record outcome": """
        loop: The address of its loop.
        record: Its number in the source, from 1.
        key: Its key, if the loop declares one.
        source: The file that it came from.
        line: Its line there.
        batch: The number of its batch.
        outcome: `accepted`, `rejected`, `unknown`, `not_sent`, `filtered`, `dropped` or `invalid`.
        message: The reason for that.
        known_by: How that is known, such as `reply` or `lookup`.
        time: When that became known.
        server_id: The id that the server gave it. For a skipped record, the last that the register has.
        warning: What the server remarked about it.
        import_id: The id of the import or job that took it.
        destination: Where it went.
        request_hash: The SHA-256 of the request that held it.
    """,
    "Run details": """
        id: The run's id.
        name: The name that it was given, if any.
        flow: The flow's name.
        mode: `live`, `sandbox` or `plan`.
        environment: The environment that it ran against, if any.
        status: As in its summary, or `running`.
        user: Who started it.
        started: When, in seconds since 1970.
        ended: When it last ended, or None.
        destinations: Each connection's URL.
        files: The SHA-256 of each of its flow files and sources, by path.
    """,
    "Log line": """
        address: The place of its step in the run.
        time: When it was written, in seconds since 1970.
        level: `debug`, `info`, `warning` or `error`.
        message: Its text.
    """,
}
RETURNED = {
    "Batches": (
        Batches,
        "What `batches` gives: an iterator of batches. Its counts are whole after the last.",
    ),
    "Loop counts": (LoopSummary, "One of a summary's `loops`."),
    "Batch counts": (BatchSummary, "One of a loop's `batches`."),
    "Problem": (Problem, "An error or a warning."),
    "Record outcome": (RecordEvidence, "What `Run.records` gives for each record."),
    "Run details": (RunEntry, "What `runs` lists, and `Run.details` gives."),
    "Log line": (LogEntry, "What a log step wrote."),
}
INTRODUCTIONS = {
    "Batch": "Records that travel together.",
    "Document": "`Document(content, format)` holds XML, JSON, CSV or other content. It is parsed on demand.",
    "Flow": "`Flow(name, steps=[...])` takes the options of [a flow file](steps.md#a-flow-file).",
    "Sandbox": "An imitation tenant for the length of a `with` block. See [its keywords](../sandbox.md).",
    "Run": '`Run(id)` is a stored run; "last" is the newest. A child\'s id gives its part of its parent.',
}
RUN_OPTIONS = {
    "observer": f"An {link('Observer')} to tell how the run is going.",
    "clock": f"What tells the time and waits, such as a {link('FakeClock')}.",
}
SET_IN_INIT = {"Run": {"id"}, "Reconciliation": {"run", "matched", "missing", "different", "extra", "counts"}}


def call(name, function):
    """Without annotations, which editors show."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")]
    written = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    written = re.sub(r"<class '(?:\w+\.)*(\w+)'>", r"\1", written)
    return f"`{name}{written}`"


def members(title, owner):
    own = (name for name, member in vars(owner).items() if inspect.isfunction(member) and name[0] != "_")
    for line in MEMBERS[title].strip().splitlines() if title in MEMBERS else own:
        name, _, meaning = line.strip().partition(": ")
        is_a_field = name in {*inspect.get_annotations(owner), *SET_IN_INIT.get(title, ())}
        member = (
            None if is_a_field or (owner, name) == (orchestrate.Document, "format") else getattr(owner, name)
        )
        yield [call(name, member) if inspect.isfunction(member) else f"`{name}`", meaning or summary(member)]


def section(title, owner, introduction=""):
    yield f"### {title}"
    yield introduction or INTRODUCTIONS.get(title) or inspect.cleandoc(owner.__doc__)
    yield table(["Member", "Meaning"], list(members(title, owner)))


def api():
    public = {name: getattr(orchestrate, name) for name in orchestrate.__all__}
    classes = {name: thing for name, thing in public.items() if inspect.isclass(thing)}
    kinds = {name: thing for name, thing in classes.items() if issubclass(thing, Step)}
    errors = {name: thing for name, thing in classes.items() if issubclass(thing, BaseException)}
    yield "# Python API"
    yield "[The Python API](../python.md) shows these at work, and [Extend it](../extending.md) adds to them."
    yield "## Functions"
    yield "These and the classes below are imported from `orchestrate`."
    functions = [[call(name, thing), summary(thing)] for name, thing in public.items() if name not in classes]
    yield table(["Function", "Meaning"], functions)
    yield "## Options for reading"
    yield "`read` and `Document` take these as keywords."
    yield table(["Keyword", "Meaning"], [[f"`{n}`", help] for n, (_, help) in ReadOptions.offered().items()])
    yield "## Options of a run"
    yield "`plan`, `run`, `resume` and `retry` take these as keywords."
    declared = re.findall(r"^    (\w+): [^#\n]*(?:# (.*))?", inspect.getsource(RunOptions), re.MULTILINE)
    yield table(
        ["Keyword", "Meaning"], [[f"`{n}`", meaning or RUN_OPTIONS.get(n, "")] for n, meaning in declared]
    )
    yield "## Steps"
    yield 'A step takes its name and its options, as in `BatchLoop("Load", items=rows, size=100)`.'
    yield table(["Step", "Does"], [[f"[`{n}`](steps.md#{k.keyword})", summary(k)] for n, k in kinds.items()])
    yield "## Classes"
    for name, owner in classes.items():
        if name not in kinds and name not in errors:
            yield from section(name, owner)
    yield "## What they give"
    for title, (owner, introduction) in RETURNED.items():
        yield from section(title, owner, introduction)
    yield "## Exceptions"
    yield table(["Exception", "Meaning"], [[f"`{name}`", summary(error)] for name, error in errors.items()])
    yield "## Testing"
    yield f"From `orchestrate.testing`, start with {call('FlowTester', testing.FlowTester)}."
    for name in ("FlowTester", "FakeClock", "SeenRequest"):
        yield from section(name, getattr(testing, name))
