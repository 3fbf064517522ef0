"""Signing in by a call that gives a session."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from orchestrate.connectors.auth import AUTHS, SECRET, SETTING, AccessToken, Login, Setting, basic
from orchestrate.connectors.messages import Reply, Request, header_in
from orchestrate.connectors.reply_reader import REPLY_PATH, ReplyReader
from orchestrate.connectors.soap.envelopes import XML_TYPE, bare, enveloped, opening_of
from orchestrate.connectors.urls import below, checked_url, is_absolute, with_query
from orchestrate.data import evident_format
from orchestrate.errors import InputError
from orchestrate.expressions import Scope, TextTemplate
from orchestrate.options import DURATION, TEMPLATE, TEXT, Kind, Options, choice, many, named, opened, option

_COOKIE = "cookie:"
_LONGEST_NOTICE = 2000  # Bytes. A longer reply is data.
_NAME_OF_A_CODE = "(?i:code|errors?|fault|status|state|reason|message|msg|result)"
_FORM = "application/x-www-form-urlencoded"
_CONTENT_TYPES = {"json": "application/json", "xml": XML_TYPE, "form": _FORM}


def _token_path(value: object) -> str:
    path = TEXT.convert(value).strip()
    return path if path.startswith(_COOKIE) else REPLY_PATH.convert(value)


TOKEN_PATH = Kind("JSONPath, XPath, header:NAME or cookie:NAME", REPLY_PATH.schema, _token_path)


class LoginCall(Options, Login):
    """Sign-in by a call that gives a session. It is made again whenever the session has ended."""

    url: Setting = option(SETTING, "Where to log in: a path under the connection's URL, or a full URL.")
    method: str = option(choice("post", "put", "get"), "The login's method.", "post")
    username: Setting | None = option(SETTING, "The user, which templates read as `username`.", None)
    password: Setting | None = option(
        SECRET, "The password, as `password`. If no template reads it, it is sent by Basic.", None
    )
    secrets: dict[str, Setting] = option(named(SECRET), "Further secrets, which templates read by name.", {})
    text: TextTemplate | None = option(
        TEMPLATE, "The login's body: JSON, XML, a SOAP envelope, or a form such as `u={{username}}`.", None
    )
    headers: dict[str, TextTemplate] = option(named(TEMPLATE), "The login's headers.", {})
    token: str = option(TOKEN_PATH, "Where the login's reply has the session's token.")
    send_headers: dict[str, TextTemplate] = option(
        named(TEMPLATE),
        "Headers that carry `token` on each call. With no `send_` option it goes as a bearer token, "
        "or as the cookie that it came in.",
        {},
    )
    send_query: dict[str, TextTemplate] = option(named(TEMPLATE), "Query parameters that carry it.", {})
    send_soap_header: TextTemplate | None = option(TEMPLATE, "A SOAP header entry that carries it.", None)
    expired: list[str] = option(
        many(TEXT),
        "Besides 401, what shows that the session has ended and the call did nothing: a status, or "
        "a code in a fault or a 4xx reply, such as `INVALID_SESSION_ID`.",
        [],
    )
    expired_at: str | None = option(REPLY_PATH, "Where a reply of any status gives that code.", None)
    lasts: float | None = option(DURATION, "Log in again after this long, without waiting for a 401.", None)

    fix = "Check the login's url and credentials, and the path in its token."

    def called(self) -> str:
        return "login"

    @property
    def _settings(self) -> dict[str, Setting]:
        given = {"username": self.username, "password": self.password, **self.secrets}
        return {name: setting for name, setting in given.items() if setting}

    @property
    def _names_read(self) -> set[str]:
        return _names_in(self.text, self.headers)

    @property
    def _sends_basic(self) -> bool:
        return bool(self.username and self.password) and "password" not in self._names_read

    def mistakes(self) -> Iterator[str]:
        for name in sorted(self._names_read - self._settings.keys()):
            yield f'a template reads "{name}". Give it as username, as password or under secrets.'
        used = self._names_read | ({"username", "password"} if self._sends_basic else set())
        for name in sorted(self._settings.keys() - used):
            yield f'no template reads "{name}". Write {{{{{name}}}}} in text or headers, or remove it.'
        sending = [self.send_headers, self.send_query, self.send_soap_header]
        if any(sending) and _names_in(*sending) != {"token"}:
            yield "the send_ options must read {{token}}, and can read nothing else."
        if self.expired_at and not self.expired:
            yield "give expired, the codes to look for at expired_at."
        if self.text and self.method == "get":
            yield "a GET has no body. Remove text, or choose another method."

    def login(self, url: str, earlier: AccessToken | None) -> Request:
        values = {name: setting.value() for name, setting in self._settings.items()}
        scope, path = Scope(values), self.url.value().strip()
        request = Request(self.method, checked_url(path) if is_absolute(path) else below(url, path))
        headers = _rendered(self.headers, scope, "header")
        if self._sends_basic:
            headers["Authorization"] = f"Basic {basic(values['username'], values['password'])}"
        if self.text:
            format = evident_format(str(self.text.source), is_template=True) or "form"
            request = replace(request, body=self.text.render(scope, format).strip().encode())
            if not (opening_of(request.body).version or header_in(headers, "Content-Type")):
                headers["Content-Type"] = _CONTENT_TYPES[format]
        return request.with_headers(headers)

    def token_in(self, reply: Reply, earlier: AccessToken | None) -> AccessToken:
        if self._cookie:
            pattern = rf"(?:^|,)\s*{re.escape(self._cookie)}=([^;,]*)"
            value = next(reversed(re.findall(pattern, reply.header("Set-Cookie") or "")), None)
        else:
            value = _text_at(reply, self.token)
        if not (value and value.isprintable()):
            raise ValueError(f"The login's reply has no token at {self.token}.")
        return AccessToken(value, self.lasts or math.inf)

    @property
    def _cookie(self) -> str:
        return self.token.removeprefix(_COOKIE).strip() if self.token.startswith(_COOKIE) else ""

    def is_expired(self, reply: Reply) -> bool:
        statuses = {code for code in self.expired if re.fullmatch(r"[345]\d\d", code)}
        if self.expired_at:
            return _text_at(reply, self.expired_at) in self.expired
        if str(reply.status) in statuses:
            return True
        # Never the body of a success: it may echo a record that was stored.
        said = str(reply.fault or "") or (reply.body.decode("latin-1") if 400 <= reply.status < 500 else "")
        return any(re.search(rf"(?<!\w){re.escape(code)}(?!\w)", said) for code in {*self.expired} - statuses)

    def doubt_about(self, request: Request, reply: Reply) -> str:
        """Why a success may really say that the session has ended: it is short, and states such a code."""
        if self.expired_at or len(reply.body) > _LONGEST_NOTICE:
            return ""
        said, sent = reply.body.decode("latin-1"), request.body.decode("latin-1")
        for code in self.expired:  # A number could as well be a record's id.
            is_stated = re.search(rf"{_NAME_OF_A_CODE}\W{{1,8}}{re.escape(code)}(?!\w)", said)
            if is_stated and not code.isdigit() and code not in sent:
                cause = f"HTTP {reply.status}, but the reply holds {code}, as when the session has ended."
                return f"{cause} Give the path of that code in the login's expired_at."
        return ""

    def sign(self, request: Request, token: AccessToken | None) -> Request:
        assert token
        if not (self.send_headers or self.send_query or self.send_soap_header):
            cookie = {"Cookie": f"{self._cookie}={token.value}"}
            return request.with_headers(cookie) if self._cookie else super().sign(request, token)
        scope = Scope({"token": token.value})
        if self.send_soap_header and request.soap:
            entry = bare(self.send_soap_header.render(scope, "xml").encode())
            request = replace(request, body=enveloped(request.body, request.soap._replace(header=entry)))
        request = replace(request, url=with_query(request.url, _rendered(self.send_query, scope, "text")))
        return request.with_headers(_rendered(self.send_headers, scope, "header"))


def _names_in(*options: object) -> set[str]:
    templates = (each for each in opened(list(options)) if isinstance(each, TextTemplate))
    return {path[0] for template in templates for path in template.usage.paths}


def _rendered(templates: Mapping[str, TextTemplate], scope: Scope, format: str) -> dict[str, str]:
    return {name: template.render(scope, format) for name, template in templates.items()}


def _text_at(reply: Reply, path: str) -> str | None:
    with suppress(InputError):  # A reply in another format has nothing there.
        return ReplyReader(reply, {}).text(path)
    return None


AUTHS["login"] = LoginCall
