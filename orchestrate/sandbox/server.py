"""The sandbox as Python sees it: start it, point a flow at it, look at what arrived."""

from typing import Any, Self

from orchestrate.errors import FlowError
from orchestrate.sandbox.applicants import Applicant
from orchestrate.sandbox.journals import AccountingJournal
from orchestrate.sandbox.listener import HOST, Listener
from orchestrate.sandbox.settings import Settings
from orchestrate.sandbox.soap import processing_fault
from orchestrate.sandbox.tenant import Tenant
from orchestrate.sandbox.wire import TENANT_PATH, ErrorReply, Incoming, Outgoing, Received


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
        with self._tenant.up_to_date():
            return list(self._tenant.applicants.by_wid.values())

    @property
    def journals(self) -> list[AccountingJournal]:
        with self._tenant.up_to_date():
            return list(self._tenant.journals.by_wid.values())

    @property
    def repeated_ids(self) -> list[str]:
        """The ids refused as already in use. A record sent twice shows here, as it is never stored twice."""
        with self._tenant.up_to_date():
            return self._tenant.applicants.repeated + self._tenant.journals.repeated

    @property
    def collections(self) -> dict[str, list[Any]]:
        """The records under /api/, by collection."""
        return self._tenant.api.collections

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
