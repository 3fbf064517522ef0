"""OAuth 2: access tokens from a refresh token, from client credentials or from a signed JWT."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl, quote_plus, urlencode

from orchestrate.connectors.auth import AUTHS, SECRET, SETTING, AccessToken, Login, Setting, basic
from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.vendors import VENDORS
from orchestrate.data import open_private
from orchestrate.errors import FlowError
from orchestrate.options import PATH, TEXT, Options, choice, named, option

_JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_JWT_SECONDS = 180
_ALGORITHMS = ("rs256", "rs384", "rs512", "ps256", "ps384", "ps512", "es256", "es384", "es512")
_OF_A_JWT = ("private_key", "private_key_file", "subject", "issuer", "audience", "key_id", "algorithm")


class OAuth(Options, Login):
    """Sign-in by OAuth: by a refresh token, by a JWT if there is a private key, or by the client's secret."""

    token_url: Setting | None = option(
        SETTING, "The token endpoint. For a Workday tenant it follows from the connection's URL.", None
    )
    client_id: Setting = option(SETTING, "The API client's id.")
    client_secret: Setting | None = option(SECRET, "The API client's secret. A JWT needs none.", None)
    refresh_token: Setting | None = option(SECRET, "The refresh token.", None)
    grant: str | None = option(
        choice("refresh_token", "client_credentials", "jwt_bearer"),
        "The grant, which otherwise follows from the credentials that are given.",
        None,
    )
    client_auth: str = option(
        choice("basic", "body"), "Whether the client's id and secret go in a header or in the form.", "basic"
    )
    scope: Setting | None = option(SETTING, "The scopes to ask for, separated by blanks.", None)
    parameters: dict[str, Setting] = option(
        named(SETTING), "Further fields of the token request, such as `resource` or `audience`.", {}
    )
    private_key: Setting | None = option(SECRET, "The unencrypted PEM key that signs the JWT.", None)
    private_key_file: Path | None = option(PATH, "Instead of `private_key`: a file that holds it.", None)
    subject: Setting | None = option(SETTING, "The user whom the JWT acts for, if not the client.", None)
    issuer: Setting | None = option(SETTING, "The JWT's issuer, if not `client_id`.", None)
    audience: Setting | None = option(SETTING, "The JWT's audience, if not the token endpoint.", None)
    key_id: str | None = option(TEXT, "The id under which the server knows the key.", None)
    algorithm: str = option(choice(*_ALGORITHMS), "How the JWT is signed.", "rs256")

    fix = "Check the oauth token_url, client_id and credentials."

    def called(self) -> str:
        return "oauth"

    @property
    def _grant(self) -> str:
        has_a_key = self.private_key or self.private_key_file
        implied = "refresh_token" if self.refresh_token else "jwt_bearer" if has_a_key else ""
        return self.grant or implied or "client_credentials"

    def mistakes(self) -> Iterator[str]:
        grant = self._grant
        if grant == "jwt_bearer":
            yield from self.one_of("private_key", "private_key_file")
            if not all(map(find_spec, ("jwt", "cryptography"))):
                yield 'signing a JWT needs the jwt extra: pip install "orchestrate-bulk[jwt]".'
        elif not self.client_secret:
            yield f"give client_secret, which the {grant} grant needs."
        if grant == "refresh_token" and not self.refresh_token:
            yield "give refresh_token, or choose another grant."
        unused = {"refresh_token": _OF_A_JWT, "jwt_bearer": ("refresh_token",)}
        for name in unused.get(grant, ("refresh_token", *_OF_A_JWT)):
            if name in self.given:
                yield f"the {grant} grant does not use {name}. Remove it, or choose another grant."
        if "client_auth" in self.given and not self.client_secret:
            yield "give client_secret, or leave out client_auth."

    def login(self, url: str, earlier: AccessToken | None) -> Request:
        endpoint, client = self._endpoint(url), self.client_id.value().strip()
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        form = {"grant_type": self._grant}
        if self._grant == "refresh_token":
            form["refresh_token"] = self._current_refresh_token()
        elif self._grant == "jwt_bearer":
            form = {"grant_type": _JWT_GRANT, "assertion": self._jwt(endpoint)}
        if self.client_secret and self.client_auth == "body":
            form |= {"client_id": client, "client_secret": self.client_secret.value().strip()}
        elif self.client_secret:  # RFC 6749, 2.3.1: each half is form-encoded first.
            secret = quote_plus(self.client_secret.value().strip())
            headers["Authorization"] = f"Basic {basic(quote_plus(client), secret)}"
        more = {"scope": self.scope, **self.parameters}
        form |= {name: setting.value().strip() for name, setting in more.items() if setting}
        return Request("POST", endpoint, headers, urlencode(form).encode())

    def secrets_in(self, login: Request) -> list[str]:
        form = parse_qsl(login.body.decode())
        proofs = [value for name, value in form if name in ("refresh_token", "assertion")]
        return [*super().secrets_in(login), *proofs]

    def token_in(self, reply: Reply, earlier: AccessToken | None) -> AccessToken:
        token = _granted(reply)
        if self.refresh_token and token.renewal not in ("", self._current_refresh_token()):
            self._keep(token.renewal)
        return token

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A server that rotates refresh tokens takes each once, so two runs must not use the same one."""
        with ExitStack() as stack:
            if self.refresh_token:
                from filelock import FileLock

                with suppress(OSError):  # Where nothing can be kept, `_keep` says so if the need arises.
                    self._kept.parent.mkdir(0o700, parents=True, exist_ok=True)
                    stack.enter_context(FileLock(self._kept.with_suffix(".lock"), mode=0o600))
            yield

    def _endpoint(self, url: str) -> str:
        known = [self.token_url.value()] if self.token_url else [each.token_url(url) for each in VENDORS]
        if not (endpoint := next(filter(None, known), None)):
            raise FlowError("give oauth a token_url: the connection's url implies none.", self.place)
        return endpoint.strip()

    def _jwt(self, endpoint: str) -> str:
        import jwt

        now = int(time.time())
        claims = {
            "iss": (self.issuer or self.client_id).value().strip(),
            "sub": (self.subject or self.client_id).value().strip(),
            "aud": self.audience.value().strip() if self.audience else endpoint,
            "iat": now,
            "exp": now + _JWT_SECONDS,
            "jti": os.urandom(16).hex(),
        }
        key, algorithm = self._key(), self.algorithm.upper()
        try:
            signer = jwt.get_algorithm_by_name(algorithm)
            # PyJWT 3 takes no bare PEM, and its own `Key` is too new to ask for.
            as_jwk = jwt.PyJWK(signer.to_jwk(signer.prepare_key(key), as_dict=True), algorithm)
            return jwt.encode(claims, as_jwk, algorithm, {"kid": self.key_id} if self.key_id else None)
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):  # Their words may quote the key.
            cause = f"oauth's key cannot sign with {algorithm}."
            raise FlowError(f"{cause} Give an unencrypted private key in PEM form.", self.place) from None

    def _key(self) -> bytes:
        if self.private_key_file is None:
            assert self.private_key
            return self.private_key.value().replace("\\n", "\n").encode()  # As .env files write it.
        try:
            return self.private_key_file.read_bytes()
        except OSError as error:
            cause = f"oauth's private_key_file {self.private_key_file} cannot be read: {error.strerror}."
            raise FlowError(cause, self.place) from None

    @property
    def _kept(self) -> Path:
        """The file for what has replaced the flow's refresh token. A new one in the flow starts afresh."""
        import platformdirs

        assert self.refresh_token
        folder = os.environ.get("ORCHESTRATE_TOKENS") or platformdirs.user_state_path("orchestrate-tokens")
        origin = f"{self.client_id.value().strip()}\0{self.refresh_token.value().strip()}"
        return Path(folder).expanduser() / sha256(origin.encode()).hexdigest()

    def _current_refresh_token(self) -> str:
        assert self.refresh_token
        try:
            return self._kept.read_text("utf-8")
        except (FileNotFoundError, NotADirectoryError):
            return self.refresh_token.value().strip()
        except OSError as error:
            cause = f"the kept refresh token {self._kept} cannot be read: {error.strerror}."
            raise FlowError(f"{cause} Set ORCHESTRATE_TOKENS to a folder of your own.", self.place) from None

    def _keep(self, refresh_token: str) -> None:
        draft = self._kept.with_suffix(".new")
        try:
            with open_private(draft) as file:
                file.write(refresh_token.encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._kept)
        except OSError as error:
            raise ValueError(
                f"The server replaced the refresh token, and the new one cannot be kept in {draft.parent}: "
                f"{error.strerror}. Set ORCHESTRATE_TOKENS to a folder that you can write to, "
                "and get another refresh token."
            ) from None


def _granted(reply: Reply) -> AccessToken:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        grant = json.loads(reply.body)
        if re.fullmatch(r"[!-~]+", value := grant["access_token"]):
            seconds = float(grant.get("expires_in") or "inf")
            return AccessToken(value, seconds, str(grant.get("refresh_token") or ""))
    raise ValueError("The reply holds no usable access_token.")


AUTHS["oauth"] = OAuth
