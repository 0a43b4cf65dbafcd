"""Credentials at work: fetching OAuth tokens, keeping them until they expire, and masking every secret."""

import asyncio
import json
import math
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, urlencode

from regleta_openapi.domain.http import HEADER_VALUE, CallError, Response
from regleta_openapi.domain.operations import FORM
from regleta_openapi.domain.requests import Request
from regleta_openapi.domain.security import Client, Configured, Login, basic

# Hiding a shorter value, such as a version number, would garble the message and keep no secret.
_SHORTEST_SECRET = 4
# A shorter one is too likely to stand in real data by chance.
_SHORTEST_IN_DATA = 12
_REMEMBERED_TOKENS = 100
_RENEWAL_MARGIN = 30
_LONGEST_REFUSAL = 500


class Secrets:
    """An API may quote the credential that it was sent, whole or without its scheme."""

    def __init__(self, headers: Mapping[str, str], credentials: Configured) -> None:
        self._headers = [
            piece
            for value in headers.values()
            for piece in (value, value.rpartition(" ")[2], *(p.partition("=")[2] for p in value.split(";")))
        ]
        self._credentials = [piece for given in credentials.values() for piece in _pieces(given)]
        self.tokens: deque[str] = deque(maxlen=_REMEMBERED_TOKENS)

    def redact(self, text: str, *, headers: bool = True) -> str:
        """Without `headers`, whose values may be as ordinary as a version's date, it garbles less."""
        secrets = [*(self._headers if headers else ()), *self._credentials, *self.tokens]
        for form in _spellings(secrets, _SHORTEST_SECRET):
            text = text.replace(form, "***")
        return text

    def redact_data(self, content: bytes) -> bytes:
        """The gateway masks the config's secrets, but knows neither a fetched token nor an encoded login."""
        for form in _spellings([*self._credentials, *self.tokens], _SHORTEST_IN_DATA):
            content = content.replace(form.encode(), b"***")
        return content


def _pieces(given: str | Login | Client) -> list[str]:
    if isinstance(given, Client):
        return [given.secret, _client_header(given).removeprefix("Basic ")]
    if isinstance(given, Login):
        # Some APIs take their key as the user's name, with no password.
        return [
            given.password or given.username,
            basic(given.username, given.password).removeprefix("Basic "),
        ]
    return [given, given.rpartition(" ")[2], *(_pieces(Login(*given.split(":", 1))) if ":" in given else ())]


def _spellings(secrets: Iterable[str], shortest: int) -> list[str]:
    forms = set()
    for secret in secrets:
        if len(secret) >= shortest:
            in_json = json.dumps(secret)[1:-1]
            forms |= {
                secret,
                in_json,
                in_json.replace("/", r"\/"),
                quote(secret, safe=""),
                quote_plus(secret),
            }
    return sorted(forms, key=len, reverse=True)


class _Token(NamedTuple):
    header: str
    renew_at: float


class Tokens:
    """OAuth's client credentials grant. There is one token for each client and set of scopes."""

    def __init__(self, send: Callable[[Request], Awaitable[Response]], secrets: Secrets) -> None:
        self._send = send
        self._secrets = secrets
        self._tokens: dict[Client, _Token] = {}
        self._locks: defaultdict[Client, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def header(self, client: Client, refused: str | None = None) -> str:
        """A value for Authorization. Calls that need a new token at once share one request for it."""
        async with self._locks[client]:
            token = self._tokens.get(client)
            if token is None or token.header == refused or time.monotonic() >= token.renew_at:
                token = self._tokens[client] = await self._fetch(client)
            return token.header

    async def _fetch(self, client: Client) -> _Token:
        started = time.monotonic()
        response = await self._ask(client, {"Authorization": _client_header(client)}, {})
        if response.status in (400, 401, 403):
            # RFC 6749 has every server take Basic, but some read only the form.
            response = await self._ask(client, {}, {"client_id": client.id, "client_secret": client.secret})
        if not response.ok:
            refusal = self._secrets.redact(f"{response.status_line} {response.text}")[:_LONGEST_REFUSAL]
            raise CallError(f"The token endpoint refused the mount's `credentials`: {refusal}")
        grant: Any = None
        with suppress(ValueError, RecursionError):
            grant = json.loads(response.text)
        token = grant.get("access_token") if isinstance(grant, dict) else None
        if not isinstance(token, str) or not HEADER_VALUE.fullmatch(token) or not (token := token.strip()):
            raise CallError("The token endpoint's answer has no usable access_token. Check token_url.")
        if token not in self._secrets.tokens:
            self._secrets.tokens.append(token)
        lifetime = math.inf
        with suppress(TypeError, ValueError, OverflowError):
            lifetime = float(grant.get("expires_in"))
        return _Token(f"Bearer {token}", started + lifetime - min(_RENEWAL_MARGIN, lifetime / 2))

    async def _ask(self, client: Client, headers: dict[str, str], login: dict[str, str]) -> Response:
        optional = {"scope": " ".join(client.scopes or ()), "audience": client.audience}
        form = {"grant_type": "client_credentials", **{k: v for k, v in optional.items() if v}, **login}
        headers = {"Accept": "application/json", "Content-Type": FORM, **headers}
        return await self._send(Request("POST", client.token_url or "", headers, urlencode(form).encode()))


def _client_header(client: Client) -> str:
    return basic(quote_plus(client.id), quote_plus(client.secret))
