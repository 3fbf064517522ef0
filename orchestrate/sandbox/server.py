"""The sandbox as Python sees it: start it, point a flow at it, look at what arrived."""

from copy import deepcopy
from typing import Any, Self

from orchestrate.errors import FlowError, did_you_mean
from orchestrate.options import Options
from orchestrate.sandbox.applicants import Applicant
from orchestrate.sandbox.journals import AccountingJournal
from orchestrate.sandbox.listener import HOST, Listener
from orchestrate.sandbox.services import wsdls_named_in
from orchestrate.sandbox.settings import Settings
from orchestrate.sandbox.soap import Element, processing_fault
from orchestrate.sandbox.store import StoredRecord
from orchestrate.sandbox.tenant import Tenant
from orchestrate.sandbox.wire import TENANT_PATH, ErrorReply, Incoming, Outgoing, Received
from orchestrate.sandbox.writes import id_paths


class Sandbox:
    """An imitation tenant on 127.0.0.1, which serves for the length of a `with` block.

    Port 0 takes a free port. The keywords are the fields of `Settings`.
    """

    def __init__(self, port: int = 0, **settings: Any) -> None:
        self.port = port
        self.settings = Settings(**settings)
        self.requests: list[Received] = []
        self._tenant = Tenant(self.settings)

    def __enter__(self) -> Self:
        try:
            self._listener = Listener(self.port, self.settings, self._answer).__enter__()
        except (OSError, OverflowError) as error:
            cause = f"cannot listen on port {self.port} ({error}). Choose another, or 0 for any free port."
            raise FlowError(cause, "sandbox") from None
        self.port = self._listener.port
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.__exit__()

    @property
    def origin(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def url(self) -> str:
        """Up to and including the tenant."""
        return self.origin + TENANT_PATH

    @property
    def token_url(self) -> str:
        return f"{self.origin}/ccx/oauth2/sandbox/token"

    @property
    def username(self) -> str:
        return self.settings.username

    @property
    def password(self) -> str:
        return self.settings.password

    @property
    def applicants(self) -> list[Applicant]:
        return [Applicant.of(record) for record in self._stored("Applicant")]

    @property
    def journals(self) -> list[AccountingJournal]:
        return [AccountingJournal.of(record) for record in self._stored("Accounting_Journal")]

    @property
    def repeated_ids(self) -> list[str]:
        """The ids refused as already in use. A record sent twice shows here, as it is never stored twice."""
        with self._tenant.up_to_date():
            return list(self._tenant.store.repeated)

    @property
    def collections(self) -> dict[str, list[Any]]:
        """The records under /api/, by collection."""
        return self._tenant.api.collections

    @property
    def services(self) -> list[str]:
        return self._tenant.services.names

    def serve(self, flow: Options) -> None:
        """Serve the WSDL files that a flow and its children name too, and what its tenant file gives."""
        more = getattr(flow, "for_a_sandbox", {})
        self._tenant.services.add(more.get("wsdl", ()))
        self._tenant.reports.add(more.get("reports", {}))
        self._tenant.services.add(wsdls_named_in(flow))

    def records(self, kind: str) -> dict[str, Element]:
        """Give a copy of each record's data by its id. The kind of `Location_Data` is "Location"."""
        return {record.id: record.data for record in self._stored(kind)}

    def put(self, kind: str, id: str, data: Element) -> None:
        """Add or replace a record, with no checks. The id goes into its data too."""
        data = deepcopy(data)
        fields = (found for path in id_paths(kind) for found in data.iterfind(_in_any_namespace(path)))
        if (field := next(fields, None)) is not None:
            field.text = id
        with self._tenant.up_to_date():
            store = self._tenant.store
            old, like = store.of_kind(kind).get(id), next(iter(store.of_kind(kind).values()), None)
            wid = old.wid if old else store.new_wid()
            store.put(StoredRecord.of(kind, id, like.id_type if like else f"{kind}_ID", wid, data))

    def change(self, kind: str, id: str, path: str, text: str) -> None:
        """Set the text of a record's first element at a path, such as "Name" or "Location_Reference/ID"."""
        with self._tenant.up_to_date():
            data = (record := self._record(kind, id)).data
            if (field := data.find(f".//{_in_any_namespace(path)}")) is None:
                raise FlowError(f'the {kind} "{id}" has no {path}.', "sandbox")
            field.text = text
            self._tenant.store.put(StoredRecord.of(kind, id, record.id_type, record.wid, data))

    def delete(self, kind: str, id: str) -> None:
        with self._tenant.up_to_date():
            self._tenant.store.delete(self._record(kind, id))

    def refresh(self) -> None:
        """Drop all that was sent, as a tenant's refresh does. The listed references stay."""
        self._tenant.refresh()

    def _stored(self, kind: str) -> list[StoredRecord]:
        with self._tenant.up_to_date():
            return list(self._tenant.store.of_kind(kind).values())

    def _record(self, kind: str, id: str) -> StoredRecord:
        store = self._tenant.store
        if (record := store.of_kind(kind).get(id)) is None:
            hint = "" if kind in store.kinds else did_you_mean(kind, store.kinds)
            raise FlowError(f'it holds no {kind} "{id}".{hint}', "sandbox")
        return record

    def expire_tokens(self) -> None:
        self._tenant.authenticator.token_deadlines.clear()

    def _answer(self, call: Incoming) -> Outgoing:
        try:
            answer = self._tenant.answer(call)
        except ErrorReply as refusal:
            answer = refusal.answer
        except Exception as error:  # Our own bug: the client is told, and the server goes on.
            answer = processing_fault(f"The sandbox failed with {error!a}.").answer
        if self.settings.keep_requests:
            self.requests.append(call.received(answer.status))
        return answer


def _in_any_namespace(path: str) -> str:
    return "/".join(f"{{*}}{step}" for step in path.split("/"))
