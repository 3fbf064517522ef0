"""The tenant: its data, and which request goes where."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from orchestrate.connectors.soap.envelopes import XML_TYPE, opening_of
from orchestrate.connectors.workday.conventions import RECEIPT, VERSION
from orchestrate.sandbox import soap
from orchestrate.sandbox.api import Api, posted_records
from orchestrate.sandbox.applicants import ApplicantRules
from orchestrate.sandbox.auth import Authenticator
from orchestrate.sandbox.bulk import BulkJobs
from orchestrate.sandbox.imports import Imports
from orchestrate.sandbox.journals import JournalRules
from orchestrate.sandbox.reads import Listing, get_references
from orchestrate.sandbox.replies import Mould
from orchestrate.sandbox.reports import Reports
from orchestrate.sandbox.services import ServedOperation, Services
from orchestrate.sandbox.settings import Settings, Trouble
from orchestrate.sandbox.store import RecordStore
from orchestrate.sandbox.wire import TENANT_PATH, ErrorReply, Incoming, Outgoing, json_answer, refusal
from orchestrate.sandbox.workers import InventedWorkers
from orchestrate.sandbox.writes import RecordShape, Submission, put_reference

Handler = Callable[..., Outgoing]
RULES = {"Applicant": ApplicantRules(), "Accounting_Journal": JournalRules()}


class Tenant:
    def __init__(self, settings: Settings) -> None:
        self.authenticator = Authenticator(settings)
        self.services = Services([settings.wsdl] if isinstance(settings.wsdl, str | Path) else settings.wsdl)
        self.store = RecordStore(settings.references)
        self.api = Api()
        self.reports = Reports()
        self.reports.add(settings.reports or {})
        self._settings = settings
        self._imports = Imports()
        self._trouble = Trouble(settings)
        self._lock = threading.Lock()
        workers = self._workers = InventedWorkers(settings.workers)
        service: dict[str, Handler] = {"GET": self._describe, "POST": self._soap}
        wql = self._signed_in(workers.query)
        bulk, ingest = BulkJobs(self.api.collections), rf"/services/data/{VERSION}/jobs/ingest"
        self._routes: dict[str, dict[str, Handler]] = {
            "/ccx/oauth2/sandbox/token": {"POST": self.authenticator.issue_token},
            "/ccx/api/wql/v1/sandbox/data|/wql/v1/data": {"GET": wql, "POST": wql},
            "/ccx/api/v1/sandbox/workers": {"GET": self._signed_in(workers.rest)},
            "/ccx/service/customreport2/sandbox/([^/]+/[^/]+)": {"GET": self._report},
            "/api/([^/]+)": {"GET": self.api.page, "POST": self._post},
            "/api/([^/]+)/([^/]+)": {"GET": lambda _, name, wanted: self.api.one(name, wanted)},
            "/refresh": {"POST": self._refreshed},
            ingest: {"POST": bulk.create},
            rf"{ingest}/(\w+)": {"GET": bulk.describe, "PATCH": bulk.close},
            rf"{ingest}/(\w+)/batches": {"PUT": bulk.upload},
            rf"{ingest}/(\w+)/(successfulResults|failedResults|unprocessedrecords)": {"GET": bulk.results},
            rf"/soap/{VERSION}/(\w+)": service,
            rf"{TENANT_PATH}/(\w+)(?:/{VERSION})?": service,
        }

    @contextmanager
    def up_to_date(self) -> Iterator[None]:
        """Lock the data, with every import that is due finished."""
        with self._lock:
            self._imports.catch_up()
            yield

    def answer(self, call: Incoming) -> Outgoing:
        is_read = call.method in ("GET", "HEAD")
        for pattern, handlers in self._routes.items():
            # Every path is served below the tenant's URL too, so that one base URL reaches them all.
            if found := re.fullmatch(f"(?:{TENANT_PATH})?(?:{pattern})/?", call.path):
                if call.method not in handlers:
                    advice, allowed = f"Use {' or '.join(handlers)} here.", {"Allow": ", ".join(handlers)}
                    raise refusal(405, advice, allowed) if is_read else _no_such_write(call, advice)
                return handlers[call.method](call, *map(unquote, found.groups()))
        if call.method == "POST" and opening_of(call.body).version:
            return self._soap(call, "")  # A service that is not Workday's may be at any path.
        if not is_read:
            raise _no_such_write(call, "It stores JSON that is posted to /api/NAME.")
        raise refusal(
            404, f"Nothing is served at {call.path}. Try {TENANT_PATH}/Recruiting?wsdl or /api/orders."
        )

    def refresh(self) -> None:
        with self._lock:
            self._imports = Imports()
            self.store.empty()
            self.api.refresh()

    def _refreshed(self, call: Incoming) -> Outgoing:
        self.refresh()
        return json_answer({"refreshed": True})

    def _signed_in(self, handler: Callable[[Incoming], Outgoing]) -> Handler:
        def guarded(call: Incoming) -> Outgoing:
            self.authenticator.require(call)
            return handler(call)

        return guarded

    def _report(self, call: Incoming, path: str) -> Outgoing:
        self.authenticator.require(call)
        is_invented = path.endswith("/Workers") and path not in self.reports
        return self._workers.report(call) if is_invented else self.reports.answer(call, path)

    def _post(self, call: Incoming, name: str) -> Outgoing:
        records = posted_records(call.json())
        self._trouble.before_write(call)
        with self._lock:
            return self.api.store(name, records)

    def _describe(self, call: Incoming, service: str) -> Outgoing:
        if not (found := self.services.named(service)):
            raise refusal(404, f"No service {service}. The services are {', '.join(self.services.names)}.")
        if "wsdl" not in map(str.lower, call.query):
            raise refusal(405, "POST a SOAP request, or add ?wsdl.", {"Allow": "POST"})
        return Outgoing(found[0].document(f"{call.origin}{TENANT_PATH}/{service}/v45.0"), XML_TYPE)

    def _soap(self, call: Incoming, service: str) -> Outgoing:
        envelope = soap.Envelope(call.body)
        call.operation, call.payload, request = envelope.operation, envelope.payload, envelope.request
        is_workdays = str(request.tag).startswith(soap.WD)
        if is_workdays and not self.authenticator.admits(call, envelope.login()):
            raise soap.fault("Client.authenticationError", "invalid username or password")
        if (operation := self.services.operation(service, str(request.tag))) is None:
            lacking = f"the sandbox has no {envelope.operation}{f' in {service}' if service else ''}."
            fix = (
                "Name its WSDL file in the flow, or under `wsdl` in an export's tenant file, "
                "or give it to `sandbox --wsdl`."
            )
            raise _not_served(f"{lacking} {fix}")
        operation.service.validate(request)
        if re.match("[Gg]et(?![a-z])", operation.name):
            with self.up_to_date():
                return soap.answer(self._read(operation, request))
        self._trouble.before_write(call)
        with self.up_to_date():
            reply = self._write(operation, envelope, soap.is_true(call.headers.get("X-Validate-Only")))
        if reply is None and not is_workdays:
            return Outgoing(b"", XML_TYPE, 202)
        return soap.answer_1_2(reply) if envelope.is_1_2 and reply is not None else soap.answer(reply)

    def _read(self, operation: ServedOperation, request: soap.Element) -> soap.Element:
        match operation.name:
            case "Get_Import_Processes":
                return self._imports.get_processes(request)
            case "Get_Import_Process_Messages":
                return self._imports.get_messages(request)
            case "Get_References":
                return get_references(self.store, request)
            case "Get_Workers" if not self.store.of_kind("Worker"):
                return self._workers.get(request, self.store.of_kind("Hire_Employee"))
        if (listing := Listing.of(operation.reply, self.store, RULES)) is None:
            raise _not_served(f"the sandbox cannot answer {operation.name}, as its reply lists no records.")
        return listing.get(request)

    def _write(
        self, operation: ServedOperation, envelope: soap.Envelope, validate_only: bool
    ) -> soap.Element | None:
        submission = Submission(self.store, RecordShape(operation.request), RULES, envelope)
        if operation.service.replies[operation.element] == RECEIPT:
            load = partial(submission.as_import, validate_only)
            return self._imports.start(operation.name, load, validate_only, self._settings.import_time)
        records = submission.as_call(validate_only)
        if operation.name == "Put_Reference" and not validate_only:
            put_reference(self.store, envelope.request)
        return Mould(operation.reply).receipt(records, self.store.new_wid()) if operation.reply else None


def _no_such_write(call: Incoming, advice: str) -> ErrorReply:
    """Forbid it, since a 404 or a 405 would say that the records are wrong."""
    return refusal(403, f"The sandbox has no {call.method} {call.path}. {advice}")


def _not_served(reason: str) -> ErrorReply:
    """Refuse as Workday refuses a task to a user. A client fault would say that the records are wrong."""
    return soap.processing_fault(f"The task submitted is not authorized: {reason}")
