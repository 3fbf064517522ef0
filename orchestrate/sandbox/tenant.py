"""The tenant: its data, and which request goes where."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import unquote

from orchestrate.sandbox import soap, wsdl
from orchestrate.sandbox.api import Api, posted_records
from orchestrate.sandbox.applicants import Applicants
from orchestrate.sandbox.auth import Authenticator
from orchestrate.sandbox.bulk import BulkJobs
from orchestrate.sandbox.imports import Imports
from orchestrate.sandbox.journals import Journals
from orchestrate.sandbox.settings import Settings, Trouble
from orchestrate.sandbox.wire import TENANT_PATH, Incoming, Outgoing, refusal
from orchestrate.sandbox.workers import Workers

Handler = Callable[..., Outgoing]
VERSION = r"v\d+(?:\.\d+)?"


class Tenant:
    def __init__(self, settings: Settings) -> None:
        self.authenticator = Authenticator(settings)
        self.applicants = Applicants()
        self.journals = Journals()
        self.api = Api()
        self._settings = settings
        self._imports = Imports()
        self._trouble = Trouble(settings)
        self._lock = threading.Lock()
        workers = Workers(settings.workers)
        self._loaders = {
            "Import_Applicant": self.applicants.load,
            "Import_Accounting_Journal": self.journals.load,
        }
        self._readers = {
            "Get_Applicants": self.applicants.get,
            "Get_Journals": self.journals.get,
            "Get_Workers": workers.get,
            "Get_Import_Processes": self._imports.get_processes,
            "Get_Import_Process_Messages": self._imports.get_messages,
        }
        service: dict[str, Handler] = {"GET": self._describe, "POST": self._soap}
        wql = self._signed_in(workers.query)
        bulk, ingest = BulkJobs(self.api.collections), rf"/services/data/{VERSION}/jobs/ingest"
        self._routes: dict[str, dict[str, Handler]] = {
            "/ccx/oauth2/sandbox/token": {"POST": self.authenticator.issue_token},
            "/ccx/api/wql/v1/sandbox/data|/wql/v1/data": {"GET": wql, "POST": wql},
            "/ccx/api/v1/sandbox/workers": {"GET": self._signed_in(workers.rest)},
            "/ccx/service/customreport2/sandbox/[^/]+/Workers": {"GET": self._signed_in(workers.report)},
            "/api/([^/]+)": {"GET": self.api.page, "POST": self._post},
            "/api/([^/]+)/([^/]+)": {"GET": lambda _, name, wanted: self.api.one(name, wanted)},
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
        for pattern, handlers in self._routes.items():
            # Every path is served below the tenant's URL too, so that one base URL reaches them all.
            if found := re.fullmatch(f"(?:{TENANT_PATH})?(?:{pattern})/?", call.path):
                if call.method not in handlers:
                    raise refusal(405, f"Use {' or '.join(handlers)} here.", {"Allow": ", ".join(handlers)})
                return handlers[call.method](call, *map(unquote, found.groups()))
        raise refusal(
            404, f"Nothing is served at {call.path}. Try {TENANT_PATH}/Recruiting?wsdl or /api/orders."
        )

    def _signed_in(self, handler: Callable[[Incoming], Outgoing]) -> Handler:
        def guarded(call: Incoming) -> Outgoing:
            self.authenticator.require(call)
            return handler(call)

        return guarded

    def _post(self, call: Incoming, name: str) -> Outgoing:
        records = posted_records(call.json())
        self._trouble.before_write(call)
        with self._lock:
            return self.api.store(name, records)

    def _describe(self, call: Incoming, service: str) -> Outgoing:
        _operations(service)
        if "wsdl" not in map(str.lower, call.query):
            raise refusal(405, "POST a SOAP request, or add ?wsdl.", {"Allow": "POST"})
        return Outgoing(wsdl.wsdl(service, f"{call.origin}{TENANT_PATH}/{service}/v45.0"), soap.XML_TYPE)

    def _soap(self, call: Incoming, service: str) -> Outgoing:
        operations = _operations(service)
        envelope = soap.Envelope(call.body)
        call.operation, call.payload = envelope.operation, envelope.payload
        if not self.authenticator.admits(call, envelope.login()):
            raise soap.fault("Client.authenticationError", "invalid username or password")
        if envelope.operation not in operations:
            raise soap.invalid(f"{service} has no {envelope.operation}. It has {', '.join(operations)}.")
        wsdl.validate(service, envelope.request)
        if envelope.operation in self._loaders:
            return soap.answer(self._import(call, envelope))
        with self.up_to_date():
            return soap.answer(self._readers[envelope.operation](envelope.request))

    def _import(self, call: Incoming, envelope: soap.Envelope) -> soap.Element:
        self._trouble.before_write(call)
        validate_only = soap.is_true(call.headers.get("X-Validate-Only"))
        load = partial(self._loaders[envelope.operation], envelope.request, validate_only)
        with self.up_to_date():
            return self._imports.start(envelope.operation, load, validate_only, self._settings.import_time)


def _operations(service: str) -> list[str]:
    if service not in wsdl.services():
        raise refusal(404, f"No service {service}. The services are {', '.join(wsdl.services())}.")
    return wsdl.services()[service]
