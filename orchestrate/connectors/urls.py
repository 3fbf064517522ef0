"""Checking, comparing and extending URLs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import quote, unquote_plus, urlencode, urlsplit

from orchestrate.connectors.redaction import redact_url
from orchestrate.errors import FlowError

DEFAULT_PORTS = {"http": 80, "https": 443}


def is_absolute(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


@lru_cache(maxsize=256)  # One request asks many times.
def origin_of(url: str) -> tuple[str, str, int]:
    """Scheme, host and port. A URL that cannot be called is a FlowError."""
    if "@" in url.partition("//")[2].partition("/")[0].partition("?")[0]:
        raise FlowError(
            f"the URL {_shown(url)} holds a user name or a password, which would end up in logs. "
            "Take them out, and give them as the connection's username and password."
        )
    try:
        parts = urlsplit(url)
        # Parsers disagree on where a host ends at a backslash, and so on who gets the credentials.
        if parts.scheme in DEFAULT_PORTS and parts.hostname and "\\" not in parts.netloc:
            return parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    raise FlowError(f'"{_shown(url)}" is not a URL that can be called. Write it as https://host/path.')


def _shown(url: str) -> str:
    """A password that holds / or # does not look like one, so all that precedes an @ goes."""
    return redact_url(url).rpartition("@")[2]


def checked_url(url: str) -> str:
    origin_of(url := url.strip())
    return url


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def with_query(url: str, parameters: Mapping[str, object]) -> str:
    """The URL with these parameters set. The others stay exactly as they were written."""
    if not parameters:
        return url
    parts = urlsplit(url)
    pairs = [pair for pair in parts.query.split("&") if pair]
    kept = [pair for pair in pairs if unquote_plus(pair.partition("=")[0]) not in parameters]
    return parts._replace(query="&".join([*kept, urlencode(parameters, quote_via=quote)])).geturl()


def without_wsdl(url: str) -> str:
    """A service's address, from that of its WSDL. Else the repeat guard takes them for two destinations."""
    address, mark, query = url.partition("?")
    kept = [pair for pair in query.split("&") if pair.partition("=")[0].lower() not in ("wsdl", "singlewsdl")]
    return f"{address}{mark}{'&'.join(kept)}" if kept else address


def below(base: str, path: str) -> str:
    """`path` under the path of `base`, with the query parameters of both."""
    parts = urlsplit(base)
    path, _, query = path.partition("?")
    joined = f"{parts.path.rstrip('/')}/{path.lstrip('/')}" if path else parts.path
    return parts._replace(path=joined, query="&".join(filter(None, [parts.query, query]))).geturl()
