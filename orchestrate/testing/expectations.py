"""What a test expects, and how what observed differs from it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrate.data import to_text
from orchestrate.errors import Problem, counted
from orchestrate.flows.checking.visible import nearest
from orchestrate.ledger.summary import EXIT_CODES, LoopSummary, Summary
from orchestrate.options import NUMBER, TEXT, Options, choice, many, named, nested, option, whole
from orchestrate.outcomes import COLUMNS
from orchestrate.steps.template import as_document
from orchestrate.testing.comparing import CONTENT, Content, Expected, below, difference, shown
from orchestrate.testing.server import RequestPattern, SeenRequest

_FOLLOW_ON = "stopped"  # Implied by any other error: that one left batches unstarted.


class Observed(NamedTuple):
    summary: Summary
    requests: Sequence[SeenRequest]
    logs: Sequence[str]


class Counts(Expected):
    """The counts expected of one execution of a loop."""

    read = option(whole(0), "Records read.", None)
    filtered = option(whole(0), "Records that the filter left out.", None)
    dropped = option(whole(0), "Records dropped.", None)
    invalid = option(whole(0), "Records set aside.", None)
    batched = option(whole(0), "Records in batches.", None)
    accepted = option(whole(0), "Records accepted.", None)
    rejected = option(whole(0), "Records rejected.", None)
    unknown = option(whole(0), "Records whose outcome is unknown.", None)
    not_sent = option(whole(0), "Records not sent.", None)
    sum = option(NUMBER, "The control total.", None)
    batches = option(whole(0), "How many batches.", None)
    sizes = option(many(whole(0)), "Each batch's count.", None)
    keys = option(many(many(TEXT)), "Each batch's key: a value, or a list with one for each rule.", None)
    sums = option(many(NUMBER), "Each batch's control total.", None)
    outcomes = option(
        many(choice("accepted", "rejected", "unknown", "not_sent", "partial")), "Each batch's outcome.", None
    )

    def failures(self, loop: LoopSummary) -> Iterator[str]:
        actual = {name: getattr(loop, name) for name in (*COLUMNS, "sum")} | {
            "batches": len(loop.batches),
            "sizes": [batch.count for batch in loop.batches],
            "keys": [[to_text(key) for key in batch.key or ()] for batch in loop.batches],
            "sums": [batch.sum for batch in loop.batches],
            "outcomes": [batch.outcome for batch in loop.batches],
        }
        for name, value in actual.items():
            yield from self.compare(name, value, f"loop {loop.address}")


class ExpectedProblem(Options):
    """A warning or an error that a test expects."""

    shorthand = "code"

    code = option(TEXT, "Its code, as `--json` gives it.")
    contains = option(TEXT, "Text in its message.", "")

    def fits(self, problem: Problem) -> bool:
        return problem.code == self.code and self.contains in problem.message


class Expectations(Expected):
    """What a test must come to. What is left out is not checked, except the status."""

    shorthand = "status"

    status = option(choice(*EXIT_CODES), "How the run ends.", "succeeded")
    loops = option(named(many(nested(Counts))), "By name or address; a list for one that runs again.", {})
    request_count = option(whole(0), "How many requests arrive, reads and retries included.", None)
    requests = option(many(nested(RequestPattern)), "Every request, in the order of arrival.", None)
    some_requests = option(
        many(nested(RequestPattern)), "Requests that arrive, in any order, among others.", []
    )
    documents = option(named(nested(Content)), "Stored documents, and a plan's requests, by title.", {})
    rejects = option(nested(Content), "The reject file.", None)
    outputs = option(named(CONTENT), "The flow's outputs.", {})
    logs = option(many(TEXT), "Texts that the log's lines hold, in this order.", [])
    warnings = option(
        many(nested(ExpectedProblem)), "The warnings, and any notes. Another warning fails the test.", None
    )
    errors = option(
        many(nested(ExpectedProblem)), "The errors. Any other but `stopped` fails the test.", None
    )

    def called(self) -> str:
        return "expect"

    def failures(self, observed: Observed) -> Iterator[str]:
        summary = observed.summary
        for failure in self.compare("status", summary.status):
            reasons = summary.errors or summary.warnings
            yield below(failure, _listed(reasons)) if reasons else failure
            if summary.status == "invalid":  # Nothing ran, so all else would differ too.
                return
        yield from self._loops(summary.loops)
        yield from self._requests(observed.requests)
        yield from self._documents(summary)
        yield from self._outputs(summary.outputs)
        yield from self._logs(observed.logs)
        named = {warning.code for warning in self.warnings or ()}
        notes = [note for note in summary.notes if note.code in named]
        yield from self._problems("warnings", summary.warnings + notes)
        yield from self._problems("errors", summary.errors)

    def _absent(self, option_name: str, name: str, known: Collection[str]) -> str:
        return self.failure(option_name, option_name, f'there is no "{name}".{nearest(name, known)}')

    def _loops(self, loops: Sequence[LoopSummary]) -> Iterator[str]:
        for name, expected in self.loops.items():
            actual = [loop for loop in loops if name in (loop.name, loop.address)]
            if expected and not actual:
                yield self._absent("loops", name, {loop.name for loop in loops})
            elif len(actual) != len(expected):
                detail = f"expected {counted(len(expected), 'execution')}, got {len(actual):,}."
                fix = f"List each, or name one by its address, such as {actual[0].address}."
                yield self.failure("loops", f"loop {name}", f"{detail} {fix}")
            else:
                for counts, loop in zip(expected, actual, strict=True):
                    yield from counts.failures(loop)

    def _requests(self, seen: Sequence[SeenRequest]) -> Iterator[str]:
        arrived = "\n".join(map(str, seen[:20]))
        for failure in self.compare("request_count", len(seen)):
            yield below(failure, arrived)
        if self.requests is not None and len(self.requests) != len(seen):
            heading = f"expected {len(self.requests):,}, got {len(seen):,}."
            yield self.failure("requests", "requests", below(heading, arrived))
        elif self.requests is not None:
            for number, (expected, request) in enumerate(zip(self.requests, seen, strict=True), 1):
                yield from expected.failures(request, f"request {number}")
        for expected in self.some_requests:
            differences = [list(expected.failures(request, str(request))) for request in seen]
            if all(differences):
                differences.sort(key=len)
                fewest = "\n".join(differences[0]) if differences else ""
                yield expected.failure("", "some_requests", below("none fits. The nearest:", fewest))

    def _documents(self, summary: Summary) -> Iterator[str]:
        stored = {document.title: document.path for document in summary.documents}
        stored |= {Path(document.path).name: document.path for document in summary.documents}
        for title, expected in self.documents.items():
            if title in stored:
                yield from expected.content_failures(Path(stored[title]).read_bytes(), f"document {title}")
            else:
                yield self._absent("documents", title, stored)
        if self.rejects is not None:
            rejects = b"".join(Path(path).read_bytes() for path in summary.reject_files)
            yield from self.rejects.content_failures(rejects, "rejects")

    def _outputs(self, outputs: Mapping[str, Any]) -> Iterator[str]:
        for name, expected in self.outputs.items():
            if name not in outputs:
                yield self._absent("outputs", name, outputs)
            elif changes := difference(expected, _content_of(outputs[name])):
                yield self.failure("outputs", f"output {name}", below("it differs.", changes))

    def _logs(self, lines: Sequence[str]) -> Iterator[str]:
        remaining = iter(lines)
        for text in self.logs:
            if not any(text in line for line in remaining):
                heading = f'expected a further line with "{text}", got:'
                yield self.failure("logs", "logs", below(heading, "\n".join(lines[:20])))
                return

    def _problems(self, name: str, actual: Sequence[Problem]) -> Iterator[str]:
        expected: list[ExpectedProblem] | None = getattr(self, name)
        if expected is None:
            return
        codes = {code for message in expected for code in (message.code, _FOLLOW_ON)}
        if not (
            all(problem.code in codes for problem in actual)
            and all(any(map(message.fits, actual)) for message in expected)
        ):
            wanted = ", ".join(f"{m.code} {m.contains and shown(m.contains)}".strip() for m in expected)
            yield self.failure(name, name, below(f"expected {wanted or 'none'}, got:", _listed(actual)))


def _content_of(output: Any) -> bytes:
    if output is None:
        return b"null"
    return as_document(output).content


def _listed(problems: Sequence[Problem]) -> str:
    return "\n".join(f"{problem.code}: {problem.message}" for problem in problems)
