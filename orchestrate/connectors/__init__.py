"""HTTP and SOAP. A connector makes one attempt and classifies it; the engine claims, retries and records."""

from orchestrate.connectors.connection import SETTING, Connection, OAuth, Setting
from orchestrate.connectors.http.client import Client
from orchestrate.connectors.messages import Attempt, Fetch, Reply, Request, Verdict
from orchestrate.connectors.pacing import Clock, Pacer
from orchestrate.connectors.paging import Paging
from orchestrate.connectors.redaction import Redactor, redact_url
from orchestrate.connectors.results import Results
from orchestrate.connectors.retry import Retry
from orchestrate.connectors.soap.envelopes import Fault, SoapCall
from orchestrate.connectors.soap.wsdl import Wsdl
from orchestrate.connectors.urls import with_query

__all__ = [
    "SETTING",
    "Attempt",
    "Client",
    "Clock",
    "Connection",
    "Fault",
    "Fetch",
    "OAuth",
    "Pacer",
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
