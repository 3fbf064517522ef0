"""HTTP and SOAP. A connector makes one attempt and classifies it; the engine claims, retries and records."""

# ruff: noqa: F401
# mypy: implicit-reexport

from orchestrate.connectors.auth import AUTHS, SECRET, SETTING, AccessToken, Auth, Login, Setting
from orchestrate.connectors.connection import Connection
from orchestrate.connectors.http.client import Client
from orchestrate.connectors.messages import Attempt, Fetch, Reply, Request, Verdict
from orchestrate.connectors.pacing import Clock, Pacer, Retry
from orchestrate.connectors.paging import PAGERS, Page, Pager, Paging
from orchestrate.connectors.redaction import (
    Redactor,
    holds_placeholder,
    is_like_a_token,
    names_a_credential,
    redact_url,
)
from orchestrate.connectors.results import Results
from orchestrate.connectors.soap.envelopes import SoapCall
from orchestrate.connectors.soap.wsdl import Wsdl
from orchestrate.connectors.urls import with_query
from orchestrate.connectors.vendors import VENDORS, Target, target_of
