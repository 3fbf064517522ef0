"""HTTP and SOAP. A connector makes one attempt and classifies it; the engine claims, retries and records."""

from orchestrate.connectors.connection import SETTING, Connection, OAuth, Setting
from orchestrate.connectors.http.client import Client
from orchestrate.connectors.lookup import Lookup
from orchestrate.connectors.messages import Attempt, Fetch, Reply, Request, Verdict
from orchestrate.connectors.pacing import Clock, Pacer
from orchestrate.connectors.paging import Paging
from orchestrate.connectors.redaction import Redactor, redact_url
from orchestrate.connectors.results import Results
from orchestrate.connectors.retry import Retry
from orchestrate.connectors.soap.envelopes import Fault, SoapCall
from orchestrate.connectors.soap.request import soap_request
from orchestrate.connectors.soap.wsdl import Wsdl
from orchestrate.connectors.urls import with_query
from orchestrate.connectors.workday.conventions import gateway_url, is_read, is_validate_only, receipt_of
from orchestrate.connectors.workday.import_outcomes import judge_import, shape_of
from orchestrate.connectors.workday.imports import ImportMessage, ImportResult, read_import

__all__ = [
    "SETTING",
    "Attempt",
    "Client",
    "Clock",
    "Connection",
    "Fault",
    "Fetch",
    "ImportMessage",
    "ImportResult",
    "Lookup",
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
    "gateway_url",
    "is_read",
    "is_validate_only",
    "judge_import",
    "read_import",
    "receipt_of",
    "redact_url",
    "shape_of",
    "soap_request",
    "with_query",
]
