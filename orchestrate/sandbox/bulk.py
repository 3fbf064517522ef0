"""Ingest jobs in the shape of Salesforce's Bulk API 2.0: create one, upload CSV, close it, read its lists."""

import csv
import io
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from orchestrate.data.tables.source import csv as long_csv
from orchestrate.sandbox.wire import Incoming, Outgoing, json_answer, refusal

Row = dict[str, str]


@dataclass
class _Ingest:
    id: str
    object: str
    state: str = "Open"
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    stored: list[Row] = field(default_factory=list)
    failed: list[Row] = field(default_factory=list)

    def described(self) -> Outgoing:
        counts = {
            "numberRecordsProcessed": len(self.stored + self.failed),
            "numberRecordsFailed": len(self.failed),
        }
        return json_answer({"id": self.id, "object": self.object, "state": self.state, **counts})


class BulkJobs:
    """A closed job adds its rows to the collection named after its object. A blank LastName fails a row."""

    def __init__(self, collections: dict[str, list[Any]]) -> None:
        self._collections = collections
        self._jobs: dict[str, _Ingest] = {}
        self._numbers = count(1)

    def create(self, call: Incoming) -> Outgoing:
        if not isinstance(asked := call.json(), dict) or not asked.get("object"):
            raise refusal(400, "Name the job's object.")
        job = _Ingest(f"750{next(self._numbers):015}", str(asked["object"]))
        return self._jobs.setdefault(job.id, job).described()

    def upload(self, call: Incoming, id_: str) -> Outgoing:
        job, call.payload = self._job(id_, "Open"), call.body
        rows = filter(None, long_csv.reader(io.StringIO(call.body.decode(errors="replace"), newline="")))
        job.columns = next(rows, [])
        job.rows += (dict(zip(job.columns, cells, strict=False)) for cells in rows)
        return Outgoing(b"", "text/plain", 201)

    def close(self, call: Incoming, id_: str) -> Outgoing:
        job = self._job(id_, "Open")
        if call.json() != {"state": "UploadComplete"}:
            raise refusal(400, "The only state to set here is UploadComplete.")
        collection = self._collections.setdefault(job.object, [])
        for row in job.rows:
            if row.get("LastName") == "":
                job.failed.append({"sf__Error": "REQUIRED_FIELD_MISSING:LastName has no value", **row})
            else:
                collection.append(row)
                job.stored.append({"sf__Id": f"003{len(collection):015}", "sf__Created": "true", **row})
        job.state = "JobComplete"
        return job.described()

    def describe(self, call: Incoming, id_: str) -> Outgoing:
        return self._job(id_).described()

    def results(self, call: Incoming, id_: str, name: str) -> Outgoing:
        job, output = self._job(id_, "JobComplete"), io.StringIO()
        added, rows = {
            "successfulResults": (["sf__Id", "sf__Created"], job.stored),
            "failedResults": (["sf__Id", "sf__Error"], job.failed),
        }.get(name, ([], []))
        writer = csv.DictWriter(output, added + job.columns, extrasaction="ignore", quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(reversed(rows))  # Salesforce promises no order.
        return Outgoing(output.getvalue().encode(), "text/csv")

    def _job(self, id_: str, state: str = "") -> _Ingest:
        if (job := self._jobs.get(id_)) is None:
            raise refusal(404, "There is no such job.")
        if state not in ("", job.state):
            raise refusal(400, f"The job is {job.state}, not {state}.")
        return job
