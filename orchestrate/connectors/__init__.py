"""HTTP and SOAP. A connector makes one attempt and classifies it; the engine claims, retries and records."""

from orchestrate.connectors.auth import AUTHS, AccessToken, Auth, Login
from orchestrate.connectors.connection import Connection
from orchestrate.connectors.http.client import Client
from orchestrate.connectors.messages import Attempt, Fetch, Reply, Request, Verdict
from orchestrate.connectors.pacing import Clock, Pacer, Retry
from orchestrate.connectors.paging import PAGERS, Page, Pager, Paging
from orchestrate.connectors.redaction import Redactor, redact_url
from orchestrate.connectors.results import Results
from orchestrate.connectors.settings import SECRET, SETTING, Setting
from orchestrate.connectors.soap.envelopes import Fault, SoapCall
from orchestrate.connectors.soap.wsdl import Wsdl
from orchestrate.connectors.urls import with_query
from orchestrate.connectors.vendors import VENDORS

__all__ = [
    "AUTHS",
    "PAGERS",
    "SECRET",
    "SETTING",
    "VENDORS",
    "AccessToken",
    "Attempt",
    "Auth",
    "Client",
    "Clock",
    "Connection",
    "Fault",
    "Fetch",
    "Login",
    "Pacer",
    "Page",
    "Pager",
    "Paging",
    "Redactor",
    "Reply",
    "Request",
    "Results",
    "Retry",
    "Setting",
    "SoapCall",
    "Verdict",
    "Wsdl",
    "redact_url",
    "with_query",
]
